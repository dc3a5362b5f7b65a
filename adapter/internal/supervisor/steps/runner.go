package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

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
	// waitingClient is the step that failed while the server to blame was being started again, or nil.
	waitingClient *process
	hasRoles      bool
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

// await handles events until done, or until the deadline.
func (r *runner) await(ctx context.Context, deadline <-chan time.Time, done func() bool) {
	for stopping, killed := r.Stopping, ctx.Done(); !done(); {
		select {
		case e := <-r.events:
			r.handle(ctx, e)
		case <-stopping:
			stopping = nil
			r.interrupt()
		case <-killed:
			killed = nil
			r.interrupt()
			r.killServices()
		case <-deadline:
			return
		}
	}
}

// interrupt takes note of an order to stop, unless the steps were ending anyway.
func (r *runner) interrupt() {
	if r.failed == nil && !r.closing {
		r.interrupted = true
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

// send hands the runner an event, unless the step has been killed.
func (r *runner) send(e event) {
	select {
	case r.events <- e:
	case <-e.ctx.Done():
	}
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

// goesOn reports whether more steps may start. It takes note of an order to stop that await has yet to see.
func (r *runner) goesOn(ctx context.Context) bool {
	r.interrupted = r.interrupted || r.isStopping() || ctx.Err() != nil
	return r.failed == nil && !r.interrupted
}

func (r *runner) none(is func(*process) bool) bool { return !slices.ContainsFunc(r.started, is) }

// A server is a background step, and a client any other.

func isLive(p *process) bool { return !p.ended }

func isLiveServer(p *process) bool { return p.Background && !p.ended }

func isLiveClient(p *process) bool { return !p.Background && !p.ended }

func isNotReady(p *process) bool { return p.Background && !p.ended && !p.ready }
