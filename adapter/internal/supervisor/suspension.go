package supervisor

import "time"

const (
	// stopDelay is the time between the TSTP and the STOP with which Slurm suspends a job.
	stopDelay = 2 * time.Second
	// shortestStandstill is how late the loop must wake to take it that it was not running.
	shortestStandstill = 2 * time.Second
)

// noticeStandstill keeps the time in which this process did not run, as in a suspension, from counting against the program.
// Leases forgive it by themselves.
func (l *loop) noticeStandstill() {
	due, now := l.fence.nextLook, time.Now()
	lost := now.Sub(due)
	if due.IsZero() || lost < shortestStandstill {
		return
	}
	if lost > l.work.Recovery.Lease/2 {
		l.logf("the job stood still for about %s, as it does when Slurm suspends it; the work goes on", lost.Round(time.Second))
		l.view.suspended = latest(l.view.suspended, due)
	}
	// Slurm moves the time limit by the length of a suspension. Its answer corrects this if there was none.
	l.view.askAgain = true
	if !l.job.Limit.IsZero() {
		l.job.Limit = l.job.Limit.Add(lost)
	}
	if !l.view.saveAt.IsZero() {
		l.view.saveAt = l.view.saveAt.Add(lost)
	}
	if a := l.attempt; a != nil {
		a.quietSince = now
		a.stalls.forgive(lost)
	}
}
