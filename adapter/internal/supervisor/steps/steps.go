// Package steps runs a job's steps for one attempt: group after group, each step under srun.
package steps

import (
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
	// Launch runs a step that is launch train, and returns nil if that succeeds.
	Launch(ctx context.Context, step plan.Step, session shell.Session, stdout, stderr io.Writer) *Result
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
}

// Run returns when no step is running any more. Ending ctx kills them all.
func Run(ctx context.Context, attempt Attempt) Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempt.Values = attempt.Session.Values(attempt.Values)
	r := &runner{Attempt: attempt, events: make(chan event)}
	groups, err := r.prepare()
	if err != nil {
		return Result{Ending: record.Ending{Reason: record.BadConfig, ExitCode: new(exit.Usage), Message: err.Error()}}
	}
	for _, group := range groups {
		// Beside a server, a step waits for it too.
		for _, background := range []bool{true, false} {
			for _, p := range group {
				if p.Background == background && r.goesOn(ctx) {
					r.start(ctx, p)
				}
			}
			r.await(ctx, nil, func() bool { return r.failed != nil || r.none(r.holdsUp) })
		}
	}
	if r.failed != nil && !r.failed.Background {
		r.await(ctx, time.After(serverLag), func() bool { return r.failed.Background || r.none(isLiveServer) })
	}
	if r.interrupted && !r.none(isLive) {
		graceEnd := time.Now().Add(r.Grace)
		// The steps may have heard of the interruption a moment before the supervisor.
		select {
		case <-r.Stopping:
			r.SignalBackground()
		case <-time.After(min(r.Grace, 2*time.Second)):
		case <-ctx.Done():
		}
		r.await(ctx, time.After(time.Until(graceEnd)), func() bool { return r.none(isLive) })
	}
	r.closing = true
	r.stopAll(ctx)
	r.await(ctx, nil, func() bool { return r.none(isLive) })
	return r.result()
}

// prepare finds every fault of the configuration before the first step starts.
func (r *runner) prepare() ([][]*process, error) {
	groups, err := place(pending(r.Steps, r.Done), r.Nodes, roomsOf(r.Nodes, r.getenv))
	if err != nil {
		return nil, err
	}
	processes := make([][]*process, len(groups))
	for i, group := range groups {
		for _, step := range group {
			p := &process{placed: step}
			if p.argv, err = r.program(step.Step); err == nil {
				p.srun.Options, err = r.Values.Argv(p.srun.Options)
			}
			if err != nil {
				return nil, fmt.Errorf("step %s: %w", p.Name, err)
			}
			if p.Background {
				r.Session = r.Session.With(nodesVariable(p.Name) + "=" + strings.Join(p.srun.Nodes, ","))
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

func (r *runner) holdsUp(p *process) bool {
	return !p.ended && (!p.Background || !p.ready && !r.interrupted)
}

func (r *runner) start(ctx context.Context, p *process) {
	r.started = append(r.started, p)
	send := func(e event) {
		select {
		case r.events <- e:
		case <-ctx.Done():
		}
	}
	var own context.Context
	own, p.kill = context.WithCancel(ctx)
	// srun exits 0 when its only node dies, and with the highest code when several tasks fail.
	var first, last *Result
	p.output = &transcript{noticed: func(notice allocation.Notice) {
		switch failure := failureIn(notice, p.Tasks()); {
		case failure == nil || first != nil || plan.Launches(p.Command):
		case p.Tasks() == 1 && failure.Reason == record.WorkerFailed:
			last = failure // it may be from an srun of the program's own, and srun's exit code will tell
		default:
			first = failure
			go send(event{process: p, result: failure})
		}
	}}
	if p.company {
		p.output.prefix = "[" + p.Name + "] "
	}
	p.ready = p.Ready == nil
	r.notef("starting step %s on %s", p.Name, strings.Join(p.srun.Nodes, ","))
	go func() {
		defer p.kill()
		result := r.watchReady(own, p, send)
		if result == nil {
			result = r.execute(own, p)
		}
		if first != nil {
			result = first
		} else if result != nil && last != nil {
			result = last
		}
		ready := result == nil && p.probe != nil && p.probe.await(own, true, 0) == nil
		r.events <- event{p, ready, true, result}
	}()
}

// watchReady starts asking whether a step is ready. It fails if the answer could not be trusted.
func (r *runner) watchReady(ctx context.Context, p *process, send func(event)) *Result {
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
	if p.probe, err = newProbe(*p.Ready, r.Session, r.Values, node); err != nil {
		return failure(record.BadConfig, exit.Usage, "cannot be asked whether it is ready: %v", err)
	}
	if p.probe.own && p.probe.await(ctx, false, portPatience) != nil {
		return failure(record.WorkerFailed, 1, "was not started, since another program already answers at %s; use another port, or one for each point of a sweep", p.probe.target)
	}
	go func() {
		if err := p.probe.await(ctx, true, p.Ready.Timeout); err == nil {
			send(event{process: p, isReady: true})
		} else if ctx.Err() == nil {
			send(event{process: p, result: failure(record.WorkerFailed, 1, "was not ready after %v (%s: %v)", p.Ready.Timeout, p.probe.target, err)})
		}
	}()
	return nil
}

// await handles events until done, or until the deadline.
func (r *runner) await(ctx context.Context, deadline <-chan time.Time, done func() bool) {
	for stopping := r.Stopping; !done(); {
		select {
		case e := <-r.events:
			r.handle(ctx, e)
		case <-stopping:
			stopping, r.interrupted = nil, r.interrupted || r.failed == nil && !r.closing
		case <-deadline:
			return
		}
	}
}

func (r *runner) handle(ctx context.Context, e event) {
	p, failure := e.process, e.result
	if p.ended {
		return
	}
	p.ended = e.hasEnded
	if e.isReady && !p.ready {
		p.ready = true
		r.notef("step %s is ready", p.Name)
	}
	if r.closing || r.interrupted || p.failure != nil || !p.ended && failure == nil {
		return
	}
	if r.failed == nil && (r.isStopping() || ctx.Err() != nil || r.WasStopped()) {
		r.interrupted = true
		return
	}
	switch {
	case failure == nil && !p.Background:
		r.RecordSuccess(p.Name)
		return
	case failure == nil && p.ready:
		r.notef("background step %s has ended with exit code 0", p.Name)
		if p.Ready != nil && p.Ready.File == "" {
			r.gone = append(r.gone, p)
		}
		return
	case failure == nil:
		failure = &Result{Ending: record.Ending{Reason: record.WorkerFailed, ExitCode: new(1), Message: "ended with exit code 0"}, Node: p.srun.Nodes[0]}
	}
	if p.failure = failure; r.failed == nil || p.Background && !r.failed.Background {
		r.failed = p
	}
}

func (r *runner) result() Result {
	p := r.failed
	switch {
	case p == nil && r.interrupted:
		return Result{Ending: record.Ending{Reason: record.Interrupted, ExitCode: new(75), Message: "the steps were stopped"}}
	case p == nil:
		return Result{Ending: record.Ending{Reason: record.Succeeded, ExitCode: new(0), Message: "all steps succeeded"}, NotFromTraining: true}
	}
	result := *p.failure
	result.Step, result.NotFromTraining = p.Name, !plan.Launches(p.Command)
	switch {
	case plan.Launches(p.Command):
		result.Message = "step " + p.Name + ": " + result.Message
	case p.Background:
		result.Message = "background step " + p.Name + " " + result.Message
	default:
		result.Message = "step " + p.Name + " " + result.Message
	}
	if !p.ready && result.Node != "" {
		result.Message += " before it was ready"
	}
	lines, _ := p.output.last()
	result.LastLines = append([]string{}, lines...) // not nil, which would stand for the job's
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
