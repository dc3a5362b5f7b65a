package task

import (
	"context"
	"io"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/launcher/link"
)

// stepTask is a job's steps. It implements [steps.Host] too.
type stepTask struct {
	watched
	groups [][]plan.Step
	// stopping is closed by Save, which first sets signalSteps, and the order for the launchers of services.
	stopping    chan struct{}
	order       link.Order
	signalSteps bool
	// mayBlockSteps is set by Run.
	mayBlockSteps bool
	ensemble      *ensemble // nil in a job without roles
}

func newSteps(b *base, groups [][]plan.Step) *stepTask {
	t := &stepTask{watched: newWatched(b), groups: groups, stopping: make(chan struct{})}
	if plan.HasRoles(groups) {
		t.ensemble = newEnsemble(groups, b.attempt.DoneSteps)
	}
	return t
}

func (t *stepTask) Run() recovery.Exit {
	resume, failure := t.saves.begin()
	if failure != nil {
		return recovery.Exit{Code: *failure.ExitCode, Failure: failure}
	}
	keeper, err := t.Services.open(t.groups, t.Log)
	if err != nil {
		return recovery.Exit{Failure: record.Misconfigured(err)}
	}
	resumeArgs := map[string][]string{}
	for _, step := range plan.ResumingSteps(t.groups) {
		resumeArgs[step] = resume.args
	}
	result := steps.Run(t.ctx, steps.Attempt{
		Steps: t.groups, Done: t.attempt.DoneSteps, Args: t.Work.Args, ResumeArgs: resumeArgs, Session: t.Session.With(resume.env...), Values: t.Values,
		Job: t.ID, Nodes: t.attempt.Brief.Nodes, Dir: t.dir, Stdout: t.relay.Stdout, Stderr: t.relay.Stderr,
		Signal: t.Work.Signal.Name, Grace: t.Work.Signal.Grace, Wrap: t.Wrapping.Argv, Srun: t.Wrapping.Srun,
		FatalExitCodes: t.Work.Recovery.FatalExitCodes, Keeper: keeper, Stopping: t.stopping, Host: t,
	})
	t.mayBlockSteps = result.MayBlockSteps
	if result.Reason == record.Succeeded {
		return recovery.Exit{NotFromTraining: true}
	}
	return recovery.Exit{
		Code: *result.ExitCode, Failure: &result.Ending, Step: result.Step, Node: result.Node, Rank: result.Rank,
		NotFromTraining: result.NotFromTraining,
	}
}

// LastOutput includes that of the services, which may be all that there is while a model loads.
func (t *stepTask) LastOutput() time.Time {
	own, services := t.watched.LastOutput(), t.Services.lastOutput()
	if services.After(own) {
		return services
	}
	return own
}

func (t *stepTask) Confirm(reported bool) recovery.Remains {
	remains := t.watched.Confirm(reported)
	remains.MayBlockSteps = t.mayBlockSteps
	return remains
}

// Save leaves the background steps for later, since a server must be there while its clients save.
func (t *stepTask) Save(stop Stop) {
	t.saves.stop()
	t.signalSteps, t.order = t.stepsNeedSignal(stop), link.Order{Grace: stop.Grace, Delivered: stop.JobEnding}
	close(t.stopping)
	t.signalBatchStep(stop)
	// While a launcher runs, an srun that is no step of the job file may be its agents', and is its to signal.
	t.signal(func(step plan.Step) bool { return !step.Background }, !stop.Training)
}

func (t *stepTask) SignalBackground() {
	t.Services.order(t.order)
	t.signal(func(step plan.Step) bool { return step.Background }, false)
}

// signal sends the save signal to the picked steps, and with others to every srun that is no step of the job file.
func (t *stepTask) signal(picked func(plan.Step) bool, others bool) {
	var client slurm.Client
	all := slices.Concat(t.groups...)
	// Both calls fail where there is no step.
	switch {
	case !t.signalSteps:
	case others && !slices.ContainsFunc(all, func(step plan.Step) bool { return !picked(step) }):
		_ = client.SignalSteps(t.ctx, t.ID, t.Work.Signal.Name)
	default:
		_ = client.SignalNamed(t.ctx, t.ID, t.Work.Signal.Name, func(name string) bool {
			i := slices.IndexFunc(all, func(step plan.Step) bool {
				return step.Name == name && (!plan.Launches(step.Command) || step.IsService())
			})
			// The srun of a service's agents has the step's name, and is its launcher's to signal.
			return i < 0 && others || i >= 0 && picked(all[i]) && !plan.Launches(all[i].Command)
		})
	}
}

func (t *stepTask) WasStopped() bool { return t.ask(event.WasStopped, "") }

func (t *stepTask) RecordSuccess(step string) { t.ask(event.RecordSuccess, step) }

func (t *stepTask) KillTraining() { t.ask(event.KillTraining, "") }

func (t *stepTask) ask(request event.StepRequest, step string) bool {
	answer := make(chan bool, 1)
	t.Post(event.StepsAsked{Request: request, Step: step, Answer: answer})
	return <-answer
}

func (t *stepTask) Launch(ctx context.Context, step plan.Step, share allocation.Step, session shell.Session, stdout, stderr io.Writer) *steps.Result {
	run := func(ctx context.Context, session shell.Session) *steps.Result {
		return t.runLaunchStep(ctx, step, session, stdout, stderr)
	}
	switch {
	case t.ensemble == nil:
		return run(ctx, session)
	case step.IsService():
		return t.launchService(ctx, t.baseFor(step, share, session), step.Name, run)
	}
	return t.launchRole(ctx, t.baseFor(step, share, session), step.Name, run)
}

func (t *stepTask) runLaunchStep(ctx context.Context, step plan.Step, session shell.Session, stdout, stderr io.Writer) *steps.Result {
	args := t.Work.Args
	if argv := step.Command.Argv; len(argv) > 0 && len(args) > 0 && !slices.Contains(argv, "--") {
		args = slices.Concat([]string{"--"}, args)
	}
	script, err := t.program(ctx, session, step.Name, step.Command, args, false)
	if err != nil {
		return &steps.Result{Ending: *record.Misconfigured(err)}
	}
	script.Stdout, script.Stderr, script.WaitDelay = stdout, stderr, time.Second
	if code := shell.ExitCode(script.Run()); code != 0 {
		return &steps.Result{Ending: *recovery.ProgramFailed("the command", code)}
	}
	return nil
}
