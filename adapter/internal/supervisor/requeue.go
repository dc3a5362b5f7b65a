package supervisor

import (
	"errors"
	"fmt"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// requeueDelay is how soon a job that has requeued itself may start again. Slurm leaves that time alone if it has not
// come when the nodes are free, and otherwise holds the job back for two minutes.
const requeueDelay = 10 * time.Second

// errCancelled says that a job was not requeued because it had been cancelled.
var errCancelled = errors.New("the job has been cancelled")

// requeue is the other way to a next job, for when the site refuses a standby. The job is requeueable for as long as it
// has none, so that Slurm itself brings it back after a preemption or a lost node. Otherwise it requeues itself as it
// leaves.
type requeue struct {
	// allowed says that the job may be requeueable now.
	allowed bool
	// busy says that a call is under way. failed says that the last one failed, and holds until the standby's next try.
	busy, failed bool
	// rushed says that Slurm had begun to end the job, so that it was requeued without waiting for its teardown.
	rushed bool
	// seen says that Slurm has shown the job as requeued. Its standby must then go on waiting for it.
	seen bool
}

// requeueOrder says how a job comes back.
type requeueOrder struct {
	// after names the jobs that it waits for, and avoid the nodes that it stays off.
	after, avoid []string
	delay        time.Duration
	// onlyIfEnding leaves a job alone that Slurm is not ending after all.
	onlyIfEnding bool
	// shrunk has its memory restored.
	shrunk bool
}

// comesBack reports whether the job is to be its own successor.
func (l *loop) comesBack() bool {
	return l.requeue.allowed && l.standby.id == "" && l.standby.err != nil && !l.standby.dropped
}

func (l *loop) tendRequeue() {
	r, s := &l.requeue, &l.standby
	needed := s.wanted && s.id == ""
	undecided := l.phase <= fencing && !s.wanted || needed && s.err == nil
	switch {
	case r.busy || l.phase == leaving:
	case l.comesBack() && !r.rushed && l.killedSoon():
		r.busy, r.rushed = true, true
		order := l.requeueOrder()
		order.onlyIfEnding, order.delay = true, l.own.KillWait+requeueDelay
		l.background(func(w *world) event.Event {
			_ = w.slurm.Requeue(w.ctx, order) // it is tried again as the job leaves
			return event.RequeueSet{Allowed: true}
		})
	case needed != r.allowed && !undecided && !r.failed && !l.isEnding():
		r.busy = true
		l.background(func(w *world) event.Event {
			return event.RequeueSet{Allowed: needed, Err: w.slurm.AllowRequeue(w.ctx, needed)}
		})
	}
}

// killedSoon reports that Slurm has begun to end the job, and has not requeued it.
func (l *loop) killedSoon() bool {
	jobEnding := l.shutdown.order != nil && l.shutdown.order.JobEnding
	return jobEnding && l.job.Ending != nil && !l.requeue.seen && !l.fence.superseded
}

// noteRequeueAndProlog takes note of a requeue in Slurm's answer, and weighs a failed Prolog against what the job has run.
func (l *loop) noteRequeueAndProlog(answer *recovery.Answer) {
	l.requeue.seen = l.requeue.seen || recovery.Requeued(l.own.Restarts, answer.Job)
	answer.Prolog = recovery.EndedByProlog(&l.job, answer.Job)
}

func (l *loop) requeueSet(e event.RequeueSet) {
	if l.requeue.busy, l.requeue.failed = false, e.Err != nil; e.Err == nil {
		l.requeue.allowed = e.Allowed
	}
	if recorded := l.job.Standby; recorded != nil {
		l.recordStandby(*recorded)
	}
}

func (l *loop) requeueOrder() requeueOrder {
	avoid := append(recovery.BadNodes(l.history()...), l.job.DeadSpares...)
	return requeueOrder{after: l.standby.after, avoid: avoid, delay: requeueDelay, shrunk: l.job.Shrunk}
}

// secureSuccessor queues the standby, or else makes the job requeueable. It returns nil if either has worked.
func (l *loop) secureSuccessor() error {
	refusal := l.queueStandbyNow()
	if refusal == nil {
		return nil
	}
	l.await(func() bool { return !l.requeue.busy })
	if l.requeue.allowed {
		return nil
	}
	l.requeue.busy = true
	err := callWorld(l, func(w *world) error { return w.slurm.AllowRequeue(w.ctx, true) })
	if l.requeueSet(event.RequeueSet{Allowed: true, Err: err}); err != nil {
		return fmt.Errorf("%w; nor could this one be requeued: %w", refusal, err)
	}
	return nil
}

// settleRequeue follows the job's last record, since Slurm kills a job that it requeues. It requeues a job that is its
// own successor, and keeps one whose unit has ended from starting again.
func (l *loop) settleRequeue() {
	l.await(func() bool { return !l.requeue.busy })
	ending, requeued := l.job.Ending, l.requeue.seen
	heldForProlog := requeued && ending != nil && ending.Cause == record.PrologFailed
	switch {
	case l.fence.superseded:
	case l.final == nil && (l.comesBack() || heldForProlog):
		l.requeueNow()
	case l.final != nil && (l.requeue.allowed || requeued):
		// If this fails the job may start again, and then finds that the unit has ended.
		l.do(func(w *world) {
			_ = w.slurm.AllowRequeue(w.ctx, false)
			if job, _ := w.slurm.Job(w.ctx, w.own.ID); recovery.Requeued(w.own.Restarts, job) && !job.Running() {
				_ = w.slurm.Cancel(w.ctx, w.own.ID, true)
			}
		})
	}
}

// requeueNow requeues the job. If it cannot, the unit ends.
func (l *loop) requeueNow() {
	order := l.requeueOrder()
	l.logf("Slurm job %s goes back into the queue", l.job.SlurmJob)
	err := l.whenReachable(func() error {
		return callWorld(l, func(w *world) error { return w.slurm.Requeue(w.ctx, order) })
	})
	switch {
	case err == nil || l.standby.id != "":
		return
	case errors.Is(err, errCancelled):
		l.final = recovery.Describe(record.Cancelled, l.job.SlurmJob, time.Now())
	default:
		why := fmt.Sprintf("the next Slurm job could not be queued (%v), nor this one requeued (%v); run 'dispatch retry %s'",
			l.standby.err, err, l.runID)
		l.final = recovery.Decision{Cause: *l.job.Ending, Why: why}.Final()
	}
	l.job.Final = l.final
	l.commit(commitPatience)
}

// replaceOwnStandby cancels the standby that this Slurm job queued before it was requeued. That one still waits for it,
// and has the ticket for the turn that it has just taken. If the user has cancelled it, no other takes its place.
func (l *loop) replaceOwnStandby() {
	if len(l.earlier) == 0 || l.job.Turn.Number == 1 {
		return
	}
	before := l.earlier[len(l.earlier)-1]
	if before.SlurmJob != l.job.SlurmJob || before.Standby == nil || before.Standby.Job == "" {
		return
	}
	id := before.Standby.Job
	report, err := callErr(l, func(w *world) (*slurm.Job, error) { return w.slurm.LastReport(w.ctx, id) })
	switch {
	case err != nil: // if it is left, it finds its turn taken
	case wasCancelled(report):
		l.standby.id = id
		l.recordStandby(record.Standby{Job: id})
	case report.Pending():
		l.do(func(w *world) { _ = w.slurm.Cancel(w.ctx, id, false) })
	}
}
