package task

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// In a job with roles each launch step has a socket of its own, and so a brief of its own.

// runFunc runs a launch step's command to its end.
type runFunc func(context.Context, shell.Session) *steps.Result

func (t *stepTask) RecordRole(role record.Role) {
	role.OwnFolder = hasOwnFolder(t.groups, role.Name)
	t.Post(event.RoleChanged{Role: role})
}

// hasOwnFolder reports whether a step launches beside another, whose ranks have the attempt's folder.
func hasOwnFolder(groups [][]plan.Step, name string) bool {
	for _, group := range groups {
		i := slices.IndexFunc(group, func(step plan.Step) bool { return step.Name == name })
		if i >= 0 && plan.Launches(group[i].Command) {
			return group[i].Background || slices.ContainsFunc(group[:i], trainsInForeground)
		}
	}
	return false
}

func trainsInForeground(step plan.Step) bool { return !step.Background && plan.Launches(step.Command) }

// baseFor returns the task as one launch step is to see it.
func (t *stepTask) baseFor(step plan.Step, share allocation.Step, session shell.Session) *base {
	own := *t.base
	own.Session = session
	if step.Launch != "" {
		own.Work = new(*t.Work)
		own.Work.Launch = step.Launch
	}
	if step.HasOwnShare() {
		own.attempt.Brief.Nodes, own.Wrapping.Srun = share.Nodes, slices.Concat(own.Wrapping.Srun, share.AgentOptions())
	}
	if step.IsService() {
		own.Wrapping.Srun = slices.Concat(own.Wrapping.Srun, []string{"--job-name=" + step.Name})
	}
	if hasOwnFolder(t.groups, step.Name) {
		dir := record.RoleDir(t.dir, step.Name)
		_, _ = onDisk(func() error { return os.MkdirAll(dir, 0o700) }) // the launcher warns of logs that it cannot write
		own.dir = dir
	}
	return &own
}

// serveLaunchers opens a launch step's own socket, and returns nil if that has worked.
func (b *base) serveLaunchers() *steps.Result {
	listener, err := b.listen()
	if err != nil {
		return &steps.Result{Ending: *record.Misconfigured(err)}
	}
	go b.accept(listener)
	return nil
}

// launchRole runs a launch step whose launchers take their orders from the supervisor.
func (t *stepTask) launchRole(ctx context.Context, own *base, name string, run runFunc) *steps.Result {
	own.Post = func(e event.Event) {
		switch e := e.(type) {
		case event.LauncherJoined:
			e.Call.Loose += "-" + name // two steps may run the very same command
			t.Post(e)
		case event.LauncherReported:
			t.Post(event.RoleTrained{Name: name, Training: trainingOf(e.Report.Progress)})
			t.ensemble.pass(name, e, t.Post)
		default:
			t.Post(e)
		}
	}
	own.curves = leadersCurves{own.curves, func() bool { return t.ensemble.leads(name) }}
	if failure := own.serveLaunchers(); failure != nil {
		return failure
	}
	result := run(ctx, own.Session)
	if result == nil {
		t.ensemble.succeeded(name)
	}
	return result
}

// curves takes what a launcher tells of the attempt's steps and metrics.
type curves interface {
	takeOutput(joined int)
	takeSamples([]progress.Sample)
}

// leadersCurves keeps the samples of two programs from being taken for one's.
type leadersCurves struct {
	curves
	leads func() bool
}

func (c leadersCurves) takeSamples(samples []progress.Sample) {
	if c.leads() {
		c.curves.takeSamples(samples)
	}
}

// noCurves is for a service, whose output is not the attempt's.
type noCurves struct{}

func (noCurves) takeOutput(int)                {}
func (noCurves) takeSamples([]progress.Sample) {}

func trainingOf(reported link.Progress) record.RoleTraining {
	training := record.RoleTraining{WorldSize: reported.WorldSize, SharedLogs: reported.SharedLogs, ResumedFrom: reported.ResumedFrom}
	if n := len(reported.Published); n > 0 {
		training.Published = &reported.Published[n-1]
	}
	return training
}

// ensemble chooses whose progress is the attempt's, where several launch steps run at once. The budgets and the fallback
// to an older checkpoint go by it. It is that of the first step that has yet to succeed, until one fails: then that one's.
type ensemble struct {
	// begun is when the attempt was opened.
	begun time.Time

	mutex sync.Mutex
	// unfinished lists the launch steps, those in the foreground first.
	unfinished []string
	failed     string
	// latest is the last report that was the attempt's.
	latest link.Report
}

func newEnsemble(groups [][]plan.Step, done []string) *ensemble {
	e := &ensemble{begun: time.Now()}
	for _, background := range []bool{false, true} {
		for _, step := range slices.Concat(groups...) {
			if step.Background == background && plan.Launches(step.Command) && !step.IsService() && !slices.Contains(done, step.Name) {
				e.unfinished = append(e.unfinished, step.Name)
			}
		}
	}
	return e
}

func (e *ensemble) leads(name string) bool {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return slices.Index(e.unfinished, name) == 0
}

// pass posts what the supervisor is to hear of a step's report.
func (e *ensemble) pass(name string, reported event.LauncherReported, post event.Post) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	result := reported.Report.Result
	if result != nil && result.Reason != link.Succeeded && result.Reason != link.Interrupted {
		result.Message = "step " + name + ": " + result.Message
		if e.failed == "" {
			e.failed = name
		}
	}
	switch {
	case e.failed == name, e.failed == "" && slices.Index(e.unfinished, name) == 0:
		e.latest = reported.Report
	case result == nil:
		return
	default:
		reported.Report = e.latest
		reported.Report.Result = result
	}
	post(reported)
}

func (e *ensemble) succeeded(name string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.unfinished = slices.DeleteFunc(e.unfinished, func(other string) bool { return other == name })
	if e.failed == name {
		e.failed = "" // its script has got over that
	}
}
