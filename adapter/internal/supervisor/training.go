package supervisor

import (
	"cmp"
	"time"

	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/progress"
)

// trained records how far the attempt has come, and stops it if its loss stays NaN and the job file says so.
func (l *loop) trained(e event.Trained) {
	if !l.isCurrent(e.Attempt) {
		return
	}
	recorded, policy, now := l.lastAttempt(), l.work.Recovery, e.Status
	if recovery.EndsForNaN(policy, recorded.Training) {
		return // the record keeps the grounds on which it was stopped
	}
	before := cmp.Or(recorded.Training, &progress.Status{})
	recorded.Training = now
	diverged, slowed := now.Diverged != nil && before.Diverged == nil, now.Slow != nil && before.Slow == nil
	switch {
	case recovery.EndsForNaN(policy, now):
		l.stopAttempt(recovery.StopOrder{}, time.Now()) // with no grace, since the weights are not worth saving
	case diverged:
		l.logf("warning: %s", recovery.NaNWarning(now))
	case slowed:
		l.logf("warning: %s", recovery.SlowWarning(now))
	}
	// A new attempt is watched closely. Later, the record's heartbeat is often enough.
	first, young := before.Advanced.IsZero() && !now.Advanced.IsZero(), time.Since(now.Began) < time.Minute
	if diverged || slowed || first || young && time.Since(l.job.Updated) >= 3*time.Second {
		l.save()
	}
}
