package supervisor

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// markerDelay is how long a cancel's marker waits for scancel. dispatch cancel calls that next, and its TERM would be
// the workers' second signal.
const markerDelay = 5 * time.Second

// fence stops this job's work when another job may be taking over. Slurm cannot signal a node that it has lost, and
// starts the standby all the same.
//
// A successor claims its turn, and then waits a lease before it starts anything. So this job may go on as long as,
// within the last lease, either the disk has shown no such claim or the controller has answered. An outage of only one
// of the two therefore stops nothing.
type fence struct {
	// lease is nil until the job takes the work over.
	lease *watch.Lease
	// started counts the looks at the disk, and finished is the latest that has returned.
	started, finished int
	nextLook          time.Time
	// lastRenewed is when the latest look or question began that has renewed the lease.
	lastRenewed time.Time
	// question is the one that the fence has put to Slurm and that is still open, or 0.
	question int

	superseded bool // a later job has claimed its turn
	markerSeen bool // dispatch cancel has marked the unit
}

func (l *loop) tendFence() {
	f, interval := &l.fence, watch.Interval(l.work.Recovery.Lease)
	if f.lease == nil || !l.due(f.nextLook) {
		return
	}
	now := time.Now()
	f.nextLook = now.Add(interval)
	l.wakeAt(f.nextLook)
	if f.finished == f.started {
		l.startLook()
	}
	// While the disk does not renew the lease, Slurm must. Any other question may be hanging with the disk.
	if now.Sub(f.lastRenewed) > 2*interval && f.question == 0 {
		f.question = l.askBy(func(w *world) (*slurm.Job, error) { return w.slurm.OwnJobInOutage(w.ctx) })
	}
	// A job that may be requeued is its own successor.
	successorMayStart := l.standby.mayExist() || l.requeue.allowed || l.requeue.busy
	if f.lease.Expired(now) && successorMayStart {
		l.fenceOff("was cut off from both Slurm and the file system")
	}
}

func (l *loop) startLook() {
	l.fence.started++
	look, began := l.fence.started, time.Now()
	l.background(func(w *world) event.Event {
		seen := w.disk.Look()
		seen.Look, seen.Began = look, began
		return seen
	})
}

// lookAtDisk waits for a new look.
func (l *loop) lookAtDisk(patience time.Duration) {
	l.startLook()
	look := l.fence.started
	l.awaitWithin(patience, func() bool { return l.fence.finished >= look })
}

func (l *loop) diskSeen(e event.DiskSeen) {
	f := &l.fence
	f.finished = max(f.finished, e.Look)
	if slices.ContainsFunc(e.Turns, func(turn record.Turn) bool { return turn.Compare(l.job.Turn) > 0 }) {
		f.superseded = true
		l.fenceOff("was written off, and the next job has taken over")
	} else if slices.Contains(e.Turns, l.job.Turn) {
		f.renew(e.Began)
	}
	if e.Cancelled != nil && !f.markerSeen {
		f.markerSeen = true
		l.end(e.Cancelled)
		l.stopAt(time.Now().Add(markerDelay), recovery.StopOrder{Grace: l.own.AfterTerm().Grace})
	}
	l.steered(e)
	l.requested(e.Requests)
}

func (f *fence) renew(from time.Time) {
	f.lastRenewed = latest(f.lastRenewed, from)
	if f.lease != nil {
		f.lease.Renew(from)
	}
}

// fenceOff ends the job with no time for a save, since the next job may be about to write the same checkpoints.
func (l *loop) fenceOff(why string) {
	l.end(recovery.Interruption(record.NodeLost, "the batch node of Slurm job %s %s", l.job.SlurmJob, why))
	l.stop(recovery.StopOrder{JobEnding: true})
}
