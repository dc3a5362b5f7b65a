package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const firstStandbyDelay = 15 * time.Second

var errStarted = errors.New("the job has started")

// standby is the Slurm job that follows this one. One call at a time queues or cancels it, so that a cancel finds a
// job that was being queued.
type standby struct {
	id string
	// after names the jobs that it waits for, beside this one.
	after []string
	// wanted has it queued, and tried again if Slurm refuses. dropped has it cancelled, and is final.
	wanted, dropped bool
	// busy says that a call is under way, and cancelDue that a cancel has yet to be tried.
	busy, cancelDue bool
	// err is why the last try failed. The next comes at retryAt, after twice the delay of the one before.
	err     error
	retryAt time.Time
	delay   time.Duration
	// uncertain says that a try may have queued it although Slurm has not said so.
	uncertain bool
	// keptOff says that it cannot land on the nodes that this job has lost.
	keptOff bool
	// change is the latest of the run's that it has been given.
	change int
	// retired is a standby that this one has replaced. It is cancelled once the journal is at retireAfter, or at retireBy.
	retired     string
	retireAfter int
	retireBy    time.Time
}

func (s *standby) settled() bool { return !s.busy && !s.cancelDue && s.retired == "" }

func (s *standby) mayExist() bool { return s.id != "" || s.uncertain || s.busy }

func (l *loop) tendStandby() {
	switch s := &l.standby; {
	case s.busy:
	case l.mayRetire():
		l.retireStandby()
	case s.retired != "":
	case s.cancelDue:
		s.cancelDue = false
		if s.mayExist() {
			l.cancelStandby()
		}
	case s.wanted && s.id == "" && l.phase < handingOver && l.due(s.retryAt):
		l.queueStandby()
	case l.standbyIsBehind() && l.due(s.retryAt):
		l.amendStandby()
	}
}

func (l *loop) queueStandby() {
	if l.standby.dropped || l.standby.id != "" {
		return
	}
	l.standby.busy = true
	uncertain, after, avoid := l.standby.uncertain, l.standby.after, recovery.BadNodes(l.history()...)
	l.background(func(w *world) event.Event {
		if uncertain {
			id, err := w.slurm.FindStandby(w.ctx)
			if err != nil {
				return event.StandbyQueued{Err: fmt.Errorf("%w; %w", err, slurm.ErrUncertain)}
			} else if id != "" {
				return event.StandbyQueued{Job: id}
			}
		}
		return w.slurm.QueueStandby(w.ctx, after, avoid)
	})
}

func (l *loop) standbyQueued(e event.StandbyQueued) {
	s := &l.standby
	s.busy, s.id, s.err, s.uncertain = false, e.Job, e.Err, errors.Is(e.Err, slurm.ErrUncertain)
	recorded := record.Standby{Job: e.Job, Exclude: e.Exclude}
	if e.Err != nil {
		if s.delay == 0 && s.wanted && l.phase < handingOver {
			l.logf("warning: the unit is unprotected, since its standby could not be queued: %v; the work goes on", e.Err)
		}
		s.delay = min(max(2*s.delay, firstStandbyDelay), 10*time.Minute)
		s.retryAt, recorded.Error = time.Now().Add(max(s.delay, l.pace)), e.Err.Error()
	}
	if s.change = max(e.Change, l.job.Change); e.Terms != nil {
		l.job.Terms = e.Terms
	}
	l.requeue.failed = false
	l.recordStandby(recorded)
	l.startLook() // a dispatch cancel that ran meanwhile has missed this job
}

func (l *loop) recordStandby(recorded record.Standby) {
	recorded.Requeue = l.comesBack()
	l.job.Standby = &recorded
	l.save()
}

// queueStandbyNow returns nil when the standby is queued, or has been dropped.
func (l *loop) queueStandbyNow() error {
	l.await(l.standby.settled)
	l.queueStandby()
	l.await(l.standby.settled)
	if l.standby.dropped {
		return nil
	}
	return l.standby.err
}

// dropStandby has the standby taken out of the queue. One that escapes finds the unit ended, and does nothing.
func (l *loop) dropStandby() { l.standby.dropped, l.standby.cancelDue = true, true }

func (l *loop) cancelStandby() {
	l.standby.busy = true
	id, next := l.standby.id, l.job.Turn.Next()
	evenIfStarted := l.job.Ending != nil && l.job.Ending.Reason == record.Cancelled
	l.background(func(w *world) event.Event {
		if id == "" {
			id, _ = w.slurm.FindStandby(w.ctx)
		}
		// One that has started already, as it does when Slurm has lost this node, decides for itself. It would take
		// this for the user's cancel.
		claimed := slices.Contains(w.disk.Look().Turns, next)
		return event.StandbyCancelled{Gone: id != "" && !claimed && w.slurm.Cancel(w.ctx, id, evenIfStarted) == nil}
	})
}

func (l *loop) standbyCancelled(e event.StandbyCancelled) {
	if l.standby.busy = false; e.Gone {
		l.standby.id, l.standby.uncertain = "", false
	}
}

// secureStandby makes sure that a next job exists, and keeps it off the nodes that have failed. If there can be none,
// it turns the decision into a stop.
func (l *loop) secureStandby(decision recovery.Decision) recovery.Decision {
	err := l.whenReachable(l.secureSuccessor)
	gone := err == nil && l.standbyIsGone()
	l.lookAtDisk(diskDelay)
	l.awaitReasonForTerm()
	switch {
	case l.job.Ending.Reason == record.Cancelled:
		return recovery.Decision{Cause: *l.job.Ending}
	case l.fence.superseded:
		return decision
	case err != nil:
		why := fmt.Sprintf("the next Slurm job could not be queued (%v); run 'dispatch retry %s'", err, l.runID)
		return recovery.Decision{Cause: decision.Cause, Why: why}
	case gone && l.view.forgotten:
		why := fmt.Sprintf("Slurm has forgotten this job and its standby, as when its controller loses its state; run 'dispatch retry %s'", l.runID)
		return recovery.Decision{Cause: decision.Cause, Why: why}
	case gone:
		cause := recovery.Interruption(record.Cancelled, "%s, and its standby, %s, had been cancelled", decision.Cause.Message, l.standby.id)
		return recovery.Decision{Cause: *cause}
	}
	l.keepStandbyOffBadNodes()
	return decision
}

func (l *loop) standbyIsGone() bool {
	id := l.standby.id
	if id == "" {
		return false
	}
	job, err := callErr(l, func(w *world) (*slurm.Job, error) { return w.slurm.Job(w.ctx, id) })
	if err == nil && job != nil && job.State == "CANCELLED" {
		job, _ = callErr(l, func(w *world) (*slurm.Job, error) { return w.slurm.LastReport(w.ctx, id) })
	}
	return err == nil && wasCancelled(job)
}

// wasCancelled reports whether someone has cancelled a standby. One that Slurm has forgotten has been.
func wasCancelled(report *slurm.Job) bool {
	return report == nil || report.State == "CANCELLED" && report.FailedProlog == nil
}

func (l *loop) keepStandbyOffBadNodes() {
	failed := append(recovery.BadNodes(record.Job{Attempts: l.job.Attempts, Ending: l.job.Ending}), l.job.DeadSpares...)
	if len(failed) == 0 || l.standby.id == "" {
		return
	}
	id, others := l.standby.id, recovery.BadNodes(l.history()...)
	err := callWorld(l, func(w *world) error { return w.slurm.KeepOff(w.ctx, id, failed, others) })
	l.standby.keptOff = err == nil
	if err != nil {
		l.lookAtDisk(diskDelay) // Slurm also refuses to change a job that has started
	}
	if err != nil && !l.fence.superseded {
		l.warnf("the next job may use %s again: %v", strings.Join(failed, ", "), err)
	}
}
