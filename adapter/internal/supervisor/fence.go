package supervisor

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
)

// fenceTick is how often a lease is renewed and checked.
func fenceTick(lease time.Duration) time.Duration { return lease / 8 }

// leaseMargin is how long after a lease has run out its holder's processes are taken to be dead.
func leaseMargin(lease time.Duration) time.Duration { return min(lease/4, 2*time.Second) }

// fence stops this job's work when another may be taking over. Slurm cannot signal a node that it has
// lost, and starts the standby all the same.
//
// A successor claims its turn and waits a lease before it starts anything. So this job may go on as long
// as, within the last lease, either the file system has shown no such claim or the controller has called
// the job running. An outage of only one of the two therefore stops nothing.
func (s *supervisor) fence(ctx context.Context) {
	lease := s.work.Recovery.Lease
	tick := fenceTick(lease)
	var looked atomic.Pointer[time.Time]
	looked.Store(new(time.Now()))
	stop := func(message string) {
		s.monitor.end(ending(record.NodeLost, exit.Interrupted, "the batch node of Slurm job %s %s", s.id, message))
		s.monitor.interrupt(interruption{ending: true})
	}
	go func() {
		for ticker := time.Tick(tick); ctx.Err() == nil; <-ticker {
			began := time.Now()
			turns, err := s.run.Turns(s.key)
			if slices.ContainsFunc(turns, func(turn record.Turn) bool { return turn.Compare(s.turn) > 0 }) {
				stop("was written off, and the next job has taken over")
				return
			}
			if err == nil && slices.Contains(turns, s.turn) {
				looked.Store(&began)
			}
			s.monitor.checkMarker()
		}
	}()
	last, awake := time.Now(), time.Now()
	for ticker := time.Tick(tick); ctx.Err() == nil; last = time.Now() {
		// A job that was suspended needs a moment to ask again.
		if <-ticker; time.Since(last) > lease/2 {
			awake = time.Now().Add(-lease / 2)
		}
		s.monitor.mu.Lock()
		sure := slices.MaxFunc([]time.Time{*looked.Load(), s.monitor.answered, awake}, time.Time.Compare)
		s.monitor.mu.Unlock()
		if time.Since(*looked.Load()) > 2*tick {
			s.monitor.nudge()
		}
		if standby := s.journal.read().Standby; time.Since(sure) > lease && standby != nil && standby.Job != "" {
			stop("was cut off from both Slurm and the file system")
			return
		}
	}
}
