package supervisor

import "time"

const (
	// stopDelay is the time between the TSTP and the STOP with which Slurm suspends a job.
	stopDelay = 2 * time.Second
	// shortestPause is how late the loop must wake to take it that it was not running.
	shortestPause = 2 * time.Second
)

// noticePause keeps the time in which this process did not run, as in a suspension, from counting against the program.
// Leases forgive it by themselves.
func (l *loop) noticePause() {
	due, now := l.fence.nextLook, time.Now()
	pause := now.Sub(due)
	if due.IsZero() || pause < shortestPause {
		return
	}
	if pause > l.work.Recovery.Lease/2 {
		l.logf("the job stood still for about %s, as it does when Slurm suspends it; the work goes on", pause.Round(time.Second))
		l.view.suspended = latest(l.view.suspended, due)
	}
	// Slurm moves the time limit by the length of a suspension, so the save signal waits for its answer.
	l.view.askAgain = true
	if !l.view.saveAt.IsZero() {
		l.view.saveAt = latest(l.view.saveAt, now.Add(shortestPause))
	}
	if a := l.attempt; a != nil {
		a.quietSince = now
	}
}
