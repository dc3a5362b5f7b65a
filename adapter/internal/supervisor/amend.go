package supervisor

import (
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// A standby follows the run's changes: in place where Slurm allows that, and otherwise a new one is queued, recorded,
// and only then the old one cancelled. So the unit is never without one. A standby that is missed finds out when it
// starts.

// standbyIsBehind reports that the standby was queued before the latest change.
func (l *loop) standbyIsBehind() bool {
	s := &l.standby
	return s.id != "" && !s.dropped && s.change < l.steering.latest && l.phase < handingOver
}

func (l *loop) amendStandby() {
	l.standby.busy = true
	id, from, after, avoid := l.standby.id, l.standby.change, l.standby.after, recovery.BadNodes(l.history()...)
	l.background(func(w *world) event.Event {
		amended := w.slurm.AmendStandby(w.ctx, id, from)
		if amended.NeedsNewJob {
			amended.Replacement = w.slurm.QueueStandby(w.ctx, after, avoid)
		}
		return amended
	})
}

func (l *loop) standbyAmended(e event.StandbyAmended) {
	s, queued := &l.standby, e.Replacement
	s.busy = false
	if e.Err != nil {
		s.retryAt = time.Now().Add(firstStandbyDelay)
		return
	}
	s.change = max(e.Change, queued.Change)
	if queued.Err != nil {
		l.warnf("the standby could not be queued again with the new values, so it will do that when it starts: %v", queued.Err)
	} else if queued.Job != "" {
		l.logf("Slurm job %s replaces the standby %s, to have the new values", queued.Job, s.id)
		s.retired, s.id = s.id, queued.Job
		l.recordStandby(record.Standby{Job: queued.Job, Exclude: queued.Exclude})
		s.retireAfter, s.retireBy = l.journal.changed, time.Now().Add(commitPatience)
		l.startLook() // a dispatch cancel that ran meanwhile has missed this job
	}
}

// mayRetire reports that the standby which has been replaced can go, since the record names the new one.
func (l *loop) mayRetire() bool {
	s := &l.standby
	return s.retired != "" && (s.dropped || l.journal.settled >= s.retireAfter || l.passed(s.retireBy))
}

func (l *loop) retireStandby() {
	id := l.standby.retired
	l.standby.busy, l.standby.retired = true, ""
	l.background(func(w *world) event.Event {
		w.slurm.Retire(w.ctx, id)
		return event.StandbyCancelled{}
	})
}
