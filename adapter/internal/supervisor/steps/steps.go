// Package steps runs a job's steps for one attempt: group after group, each step under srun.
package steps

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

// Attempt is one pass over a unit's steps.
type Attempt struct {
	Steps [][]plan.Step
	// Done names the steps that succeeded in earlier attempts.
	Done []string
	Args []string
	// ResumeArgs follow Args in the steps that they are listed for.
	ResumeArgs map[string][]string
	Session    shell.Session
	Values     placeholder.Values
	// Job is this Slurm job's id as squeue prints it, and Nodes are those to use, the batch node first.
	Job   string
	Nodes []string
	// Dir takes each step's log.
	Dir            string
	Stdout, Stderr io.Writer
	// Signal is the name of the save signal, and Grace the time for a save.
	Signal string
	Grace  time.Duration
	// Wrap goes in front of each task's argv, and Srun is added to each srun. Both are for containers.
	Wrap, Srun []string

	// FatalExitCodes are never restarted after.
	FatalExitCodes []int
	// Keeper is the Slurm job's. It may be nil if no step is a service.
	Keeper *Keeper

	// Stopping is closed when the attempt is being stopped. The Host sends the save signal.
	Stopping <-chan struct{}
	Host
}

// Host is what the steps need from the attempt that they are part of.
type Host interface {
	// WasStopped is asked when a step ends, since Slurm starts a preemption by signalling the steps alone.
	WasStopped() bool
	// RecordSuccess is told of each step that need not run again.
	RecordSuccess(step string)
	// SignalBackground sends the save signal to the background steps. It is called once the others have ended.
	SignalBackground()
	// RecordRole is told of each change to a step, in a job that has roles.
	RecordRole(record.Role)
	// Launch runs a step that is launch train, and returns nil if that succeeds. share is for one that has its own.
	Launch(ctx context.Context, step plan.Step, share allocation.Step, session shell.Session, stdout, stderr io.Writer) *Result
	// KillTraining has launch train kill its workers, and returns when it has.
	KillTraining()
}

// Result is how the attempt ended. Step, Node and Rank locate its first failure.
type Result struct {
	record.Ending
	Step, Node string
	Rank       *int
	// NotFromTraining says that launch train had no part in the ending, whatever has become of it since.
	NotFromTraining bool
	// MayBlockSteps says that a step which had lost a node would keep new ones from starting on its others.
	MayBlockSteps bool
}

// Done names the steps that a unit's next attempt skips. Once all have succeeded, as before a missing
// recovery.doneFile, another attempt starts from the first.
func Done(attempts []record.Attempt) []string {
	var done []string
	for _, attempt := range attempts {
		done = append(done, attempt.DoneSteps...)
		if e := attempt.Ending; e != nil && (e.Reason == record.Succeeded || e.Reason == record.Unfinished) {
			done = nil
		}
	}
	return done
}

// serverLag is how much later than its client's failure a server's death may be reported.
const serverLag = 2 * time.Second

// event is news of one step: it is ready, has failed, or has ended.
type event struct {
	*process
	isReady, hasEnded bool
	result            *Result
}

type runner struct {
	Attempt
	events  chan event
	started []*process
	// gone are the servers that have exited 0 by themselves.
	gone []*process
	// failed is the step to blame. closing says that the steps are being stopped, so their endings mean nothing.
	failed               *process
	interrupted, closing bool
	// missedBy is the step that failed while the one to blame was being started again, or nil.
	missedBy *process
	hasRoles bool
}

// Run returns when no step is running any more, but for those that the Keeper has kept. Ending ctx kills the others.
func Run(ctx context.Context, attempt Attempt) Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempt.Values = attempt.Session.Values(attempt.Values)
	r := &runner{Attempt: attempt, events: make(chan event), hasRoles: plan.HasRoles(attempt.Steps)}
	if r.Keeper != nil {
		r.events = r.Keeper.events
	}
	groups, err := r.prepare()
	if err != nil {
		return Result{Ending: record.Ending{Reason: record.BadConfig, ExitCode: new(exit.Usage), Message: err.Error()}}
	}
	r.takeOver(ctx, slices.Concat(groups...))
	for _, group := range groups {
		// Beside a server, a step waits for it too.
		r.startAll(ctx, group, true)
		r.await(ctx, nil, func() bool { return r.failed != nil || r.interrupted || r.none(isNotReady) })
		r.startAll(ctx, group, false)
		r.await(ctx, nil, func() bool { return r.failed != nil || r.none(isLiveClient) })
	}
	if r.failed != nil && !r.failed.Background {
		r.await(ctx, time.After(serverLag), func() bool { return r.failed.Background || r.none(isLiveServer) })
	}
	if r.interrupted && !r.none(r.mustEnd) {
		r.stop(slices.DeleteFunc(slices.Clone(r.started), func(p *process) bool { return !p.waiting.Load() || r.outlives(p) })...)
		graceEnd := time.Now().Add(r.Grace)
		// The steps may have heard of the interruption a moment before the supervisor.
		select {
		case <-r.Stopping:
			r.SignalBackground()
		case <-time.After(min(r.Grace, 2*time.Second)):
		case <-ctx.Done():
		}
		r.await(ctx, time.After(time.Until(graceEnd)), func() bool { return r.none(r.mustEnd) })
	}
	r.closing = true
	r.keep()
	r.finish(ctx)
	result := r.result()
	result.MayBlockSteps = slices.ContainsFunc(slices.Concat(groups...), func(p *process) bool { return p.mayBlock() })
	return result
}

func (r *runner) startAll(ctx context.Context, group []*process, background bool) {
	for _, p := range group {
		adopted := func(other *process) bool { return other.Name == p.Name }
		if p.Background == background && r.goesOn(ctx) && r.none(adopted) {
			r.notef("starting step %s on %s", p.Name, strings.Join(p.srun.Nodes, ","))
			r.start(ctx, p, nil)
		}
	}
}

// finish stops the steps that have been started, and waits until nothing is left of them.
func (r *runner) finish(ctx context.Context) {
	r.stop(r.started...)
	r.await(ctx, nil, func() bool { return r.none(isLive) })
	r.sweep(r.started...)
}

// layOut places the steps that have yet to run. Roles are placed as if all had, so that none changes its size or its
// nodes because another has finished.
func (r *runner) layOut() ([][]*placed, error) {
	left, rooms := pending(r.Steps, r.Done), roomsOf(r.Nodes, r.getenv)
	if !r.hasRoles {
		return place(left, r.Nodes, rooms, nil)
	}
	groups, err := place(r.Steps, r.Nodes, rooms, r.Keeper.places(r.Nodes))
	due := slices.Concat(left...)
	for i, group := range groups {
		groups[i] = only(group, func(p *placed) bool {
			return slices.ContainsFunc(due, func(step plan.Step) bool { return step.Name == p.Name })
		})
	}
	return groups, err
}

// prepare finds every fault of the configuration before the first step starts.
func (r *runner) prepare() ([][]*process, error) {
	groups, err := r.layOut()
	if err != nil {
		return nil, err
	}
	addresses := addressesFor(groups)
	processes := make([][]*process, len(groups))
	for i, group := range groups {
		for _, step := range group {
			p := &process{placed: step, addresses: addresses[step.Name]}
			p.session = r.Session.With(p.addresses...).With("DISPATCH_STEP=" + p.Name)
			values := p.session.Values(r.Values)
			if p.argv, err = r.program(step.Step, values); err == nil {
				p.srun.Options, err = values.Argv(p.srun.Options)
			}
			if err != nil {
				return nil, fmt.Errorf("step %s: %w", p.Name, err)
			}
			processes[i] = append(processes[i], p)
		}
	}
	if len(r.Done) > 0 {
		r.notef("skipping what has succeeded: %s", strings.Join(r.Done, ", "))
	}
	return processes, nil
}

func (r *runner) notef(format string, args ...any) {
	fmt.Fprintf(r.Stderr, "dispatch: "+format+"\n", args...)
}

func (r *runner) isStopping() bool {
	select {
	case <-r.Stopping:
		return true
	default:
		return false
	}
}

func (r *runner) goesOn(ctx context.Context) bool {
	r.interrupted = r.interrupted || r.isStopping() || ctx.Err() != nil
	return r.failed == nil && !r.interrupted
}

func (r *runner) none(is func(*process) bool) bool { return !slices.ContainsFunc(r.started, is) }

func isLive(p *process) bool { return !p.ended }

func isLiveServer(p *process) bool { return p.Background && !p.ended }

func isLiveClient(p *process) bool { return !p.Background && !p.ended }

func isNotReady(p *process) bool { return p.Background && !p.ended && !p.ready }

// send hands the runner an event, unless the step has been killed.
func (r *runner) send(e event) {
	select {
	case r.events <- e:
	case <-e.ctx.Done():
	}
}

// start runs a step, after the wait that a restart calls for.
func (r *runner) start(ctx context.Context, p *process, wait func(context.Context)) {
	r.started = append(r.started, p)
	if p.IsService() {
		ctx, p.id = context.WithoutCancel(ctx), r.Keeper.newID(r.getenv("DISPATCH_ATTEMPT"), p.Name)
	}
	p.ctx, p.kill = context.WithCancel(ctx)
	// srun exits 0 when its only node dies, and with the highest code when several tasks fail.
	var first, last *Result
	p.output = &transcript{noticed: func(notice allocation.Notice) {
		switch failure := failureIn(notice, p.Tasks()); {
		case failure == nil || first != nil || plan.Launches(p.Command):
		case p.Tasks() == 1 && failure.Reason == record.WorkerFailed:
			last = failure // it may be from an srun of the program's own, and srun's exit code will tell
		default:
			first = failure
			go r.send(event{process: p, result: failure})
		}
	}}
	if p.company {
		p.output.prefix = "[" + p.Name + "] "
	}
	r.openLog(p)
	p.ready = p.Ready == nil && wait == nil
	p.readySince, p.role.Start, p.role.End = time.Now(), cmp.Or(p.role.Start, time.Now()), time.Time{}
	r.recordRole(p)
	p.waiting.Store(wait != nil)
	go func() {
		defer p.kill()
		if wait != nil {
			wait(p.ctx)
			p.waiting.Store(false)
		}
		result := r.watchReady(p, wait != nil)
		if result == nil {
			result = r.execute(p.ctx, p)
		}
		p.output.closeLog()
		if first != nil {
			result = first
		} else if result != nil && last != nil {
			result = last
		}
		ready := result == nil && p.probe != nil && p.probe.await(p.ctx, true, 0) == nil
		r.events <- event{p, ready, true, result}
	}()
}

// watchReady starts asking whether a step is ready. It fails if the answer could not be trusted.
func (r *runner) watchReady(p *process, restarted bool) *Result {
	if p.Ready == nil && restarted {
		r.send(event{process: p, isReady: true})
	}
	if p.Ready == nil {
		return nil
	}
	failure := func(reason record.Reason, code int, format string, args ...any) *Result {
		return &Result{Ending: record.Ending{Reason: reason, ExitCode: &code, Message: fmt.Sprintf(format, args...)}}
	}
	node := p.srun.Nodes[0]
	if node == os.Getenv("SLURMD_NODENAME") {
		node = ""
	}
	var err error
	if p.probe, err = newProbe(*p.Ready, p.session, p.session.Values(r.Values), node); err != nil {
		return failure(record.BadConfig, exit.Usage, "cannot be asked whether it is ready: %v", err)
	}
	if p.probe.own && p.probe.await(p.ctx, false, portPatience) != nil {
		return failure(record.WorkerFailed, 1, "was not started, since another program already answers at %s; use another port, or one for each point of a sweep", p.probe.target)
	}
	go r.askUntilReady(p)
	return nil
}

func (r *runner) askUntilReady(p *process) {
	if err := p.probe.await(p.ctx, true, p.Ready.Timeout); err == nil {
		r.send(event{process: p, isReady: true})
	} else if p.ctx.Err() == nil {
		failure := record.NewEnding(record.WorkerFailed, 1, "was not ready after %v (%s: %v)", p.Ready.Timeout, p.probe.target, err)
		r.send(event{process: p, result: &Result{Ending: *failure}})
	}
}

// await handles events until done, or until the deadline.
func (r *runner) await(ctx context.Context, deadline <-chan time.Time, done func() bool) {
	for stopping, killed := r.Stopping, ctx.Done(); !done(); {
		select {
		case e := <-r.events:
			r.handle(ctx, e)
		case <-stopping:
			stopping, r.interrupted = nil, r.interrupted || r.failed == nil && !r.closing
		case <-killed:
			killed, r.interrupted = nil, r.interrupted || r.failed == nil && !r.closing
			r.killServices()
		case <-deadline:
			return
		}
	}
}

func (r *runner) handle(ctx context.Context, e event) {
	p := e.process
	if p.ended {
		return
	}
	p.ended = e.hasEnded
	if e.isReady && !p.ready && p.failure == nil {
		p.ready, p.readySince = true, time.Now()
		r.notef("step %s is ready", p.Name)
	}
	if !r.closing && !r.interrupted && p.failure == nil && (p.ended || e.result != nil) {
		r.judge(ctx, e)
	}
	r.recordRole(p)
	if p.ended && p.remedy.action == restartAlone && !r.closing && r.goesOn(ctx) {
		r.restart(ctx, p)
	}
}

// judge says what it means that a step has failed or ended.
func (r *runner) judge(ctx context.Context, e event) {
	p, failure := e.process, e.result
	if r.failed == nil && (r.isStopping() || ctx.Err() != nil || r.WasStopped()) {
		r.interrupted = true
		return
	}
	listens := p.Ready != nil && p.Ready.File == ""
	// Servers exit 0 on TERM, so one that should be kept up has failed if it no longer answers.
	wentDown := p.OnFailure == plan.RestartOnFailure && listens && !e.isReady
	switch {
	case failure == nil && !p.Background:
		p.succeeded = true
		r.RecordSuccess(p.Name)
		return
	case failure == nil && p.ready && !wentDown:
		p.succeeded = true
		r.notef("background step %s has ended with exit code 0", p.Name)
		if listens {
			r.gone = append(r.gone, p)
		}
		return
	case failure == nil:
		failure = &Result{Ending: record.Ending{Reason: record.WorkerFailed, ExitCode: new(1), Message: "ended with exit code 0"}, Node: p.srun.Nodes[0]}
	}
	p.failure, p.failedUnready = failure, !p.ready
	if p.Background && r.goesOnWithout(p) {
		return
	}
	if r.failed == nil || p.Background && !r.failed.Background {
		r.failed = p
	}
	if server := r.missingServer(); r.failed == p && !p.Background && server != nil && len(failure.BadNodes) == 0 {
		r.failed, r.missedBy = server, p
	}
}

// account says how a step that has failed did so.
func (p *process) account() Result {
	result := *p.failure
	result.Step, result.NotFromTraining = p.Name, !plan.Launches(p.Command) || p.IsService()
	switch {
	case plan.Launches(p.Command):
		result.Message = "step " + p.Name + ": " + result.Message
	case p.Background:
		result.Message = "background step " + p.Name + " " + result.Message
	default:
		result.Message = "step " + p.Name + " " + result.Message
	}
	if p.failedUnready && result.Node != "" {
		result.Message += " before it was ready"
	}
	if len(result.LastLines) == 0 {
		lines, _ := p.output.last()
		result.LastLines = append([]string{}, lines...) // not nil, which would stand for the job's
	}
	return result
}

func (r *runner) result() Result {
	p := r.failed
	switch {
	case p == nil && r.interrupted:
		return Result{Ending: record.Ending{Reason: record.Interrupted, ExitCode: new(75), Message: "the steps were stopped"}}
	case p == nil:
		return Result{Ending: record.Ending{Reason: record.Succeeded, ExitCode: new(0), Message: "all steps succeeded"}, NotFromTraining: true}
	}
	result := p.account()
	if r.missedBy != nil {
		result.Message += ", and step " + r.missedBy.Name + " failed before it was back"
	} else if p.remedy.why != "" {
		result.Message += ", " + p.remedy.why
	}
	// A server that has left politely may be why its client failed.
	for _, server := range r.gone {
		if lines, _ := server.output.last(); !p.Background {
			result.Message += ", after background step " + server.Name + " had ended"
			for _, line := range lines {
				result.LastLines = append(result.LastLines, server.output.prefix+line)
			}
		}
	}
	return result
}
