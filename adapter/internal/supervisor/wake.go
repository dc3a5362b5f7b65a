package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// accountingPatience is how long a standby waits for the only report on whether its unit was cancelled.
const accountingPatience = 2 * time.Minute

// history returns the jobs of this round, this one last.
func (l *loop) history() []record.Job {
	return append(record.InRound(l.earlier, l.job.Turn.Round), l.job)
}

func (l *loop) readEarlier() error {
	jobs, err := callErr(l, func(w *world) ([]record.Job, error) { return w.disk.Jobs() })
	if err == nil {
		l.earlier = slices.DeleteFunc(jobs, func(job record.Job) bool { return job.Version == 0 || job.Turn.Compare(l.job.Turn) >= 0 })
	}
	return err
}

// readPredecessor returns the record of the job whose standby this one is.
func (l *loop) readPredecessor() (predecessor *record.Job, err error) {
	err = l.retry(record.CachePatience, func() error {
		if err := l.readEarlier(); err != nil {
			return err
		}
		if len(l.earlier) == 0 || l.earlier[len(l.earlier)-1].Turn.Next() != l.job.Turn {
			return errors.New("cannot find the record of the job before this one")
		}
		predecessor = &l.earlier[len(l.earlier)-1]
		return nil
	})
	return predecessor, err
}

// concludePredecessor waits until Slurm has ended the job before this one, or has begun to, and says how it ended.
// It returns nil if that job ended the unit, or if this one is told to end first.
func (l *loop) concludePredecessor() (*record.Ending, error) {
	started := time.Now()
	for delay := 100 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		last, err := l.readPredecessor()
		if err != nil || last.Final != nil {
			return nil, err
		}
		id := last.SlurmJob
		report, err := callErr(l, func(w *world) (*slurm.Job, error) { return w.slurm.LastReport(w.ctx, id) })
		if errors.Is(err, status.ErrAccountingDown) && time.Since(started) > accountingPatience {
			err = nil
		}
		// Slurm hides a job's final state, which may be CANCELLED, while the job is COMPLETING. It can stay so
		// for minutes on a dead node, and then its supervisor, or its watcher, has said why it ended.
		over := report == nil || report.Ended() || recovery.Requeued(last.Restarts, report)
		if report != nil && report.Completing() {
			over = last.Lost != nil || last.Over() || id == l.job.SlurmJob
		}
		if err == nil && over {
			// The record is read again, since the job may have written it while Slurm was being asked.
			if last, err = l.readPredecessor(); err != nil || last.Final != nil {
				return nil, err
			}
			ending := recovery.Conclude(last, report)
			vague := ending.Reason == record.Unknown || ending.Reason == record.SupervisorLost
			if !vague || time.Since(started) > record.CachePatience || !call(l, l.disk.Cached) {
				return ending, nil
			}
		}
		if !l.pause(delay) {
			return nil, nil
		}
	}
}

// claimTurn reports whether the turn is this job's, and on record.
func (l *loop) claimTurn() (bool, error) {
	taken := false
	err := l.retry(diskPatience, func() error {
		err := call(l, l.disk.ClaimTurn)
		if taken = errors.Is(err, fs.ErrExist); taken {
			return nil
		}
		return err
	})
	if taken {
		l.logf("another Slurm job has this turn of %s, so this one does nothing", l.unitID)
		return false, nil
	}
	if err == nil {
		l.job.Start, l.job.Phase = time.Now(), "waiting"
		err = l.retry(diskPatience, func() error {
			job := l.snapshot()
			return callWorld(l, func(w *world) error { return w.disk.Write(job, true) })
		})
		if err != nil {
			_ = call(l, l.disk.ReleaseTurn) // otherwise it takes dispatch retry
		}
	}
	if err != nil {
		return false, fmt.Errorf("cannot record this job, so it runs nothing: %w; make room, then run 'dispatch retry %s'", err, l.runID)
	}
	return true, nil
}

// backupIsDue reports whether the job that this one backs up has provably been ended by the site. If that job has
// claimed the turn after all, this one's claim fails.
func (l *loop) backupIsDue() bool {
	var report *slurm.Job
	err := l.retry(accountingPatience, func() (err error) {
		report, err = callErr(l, func(w *world) (*slurm.Job, error) { return w.slurm.LastReport(w.ctx, w.backupFor) })
		return err
	})
	l.job.Replaced = recovery.EndedBeforeStart(report)
	return err == nil && l.job.Replaced != nil
}

// clearQueue cancels the other jobs that are queued for the turn that this one has claimed, and says what has
// delayed its start.
func (l *loop) clearQueue() {
	l.do(func(w *world) { w.slurm.CancelBackup(w.ctx) })
	l.replaceOwnStandby()
	firstStart := !slices.ContainsFunc(l.earlier, func(job record.Job) bool { return job.SlurmJob == l.job.SlurmJob })
	if replaced := l.job.Replaced; replaced != nil {
		l.logf("%s; its backup, Slurm job %s, takes its place", replaced.Message, l.job.SlurmJob)
		l.rememberBadNodes(replaced)
	} else if firstStart && l.job.Restarts > 0 {
		l.warnf("Slurm job %s was requeued before its script had started, as when a Prolog fails or is preempted", l.job.SlurmJob)
	}
}

// workedBefore reports whether the job before this one, in this round, took the work over.
func (l *loop) workedBefore() bool { return l.job.Before != nil && l.earlier[len(l.earlier)-1].Worked }

// predecessorLeftWork decides what the job before this one had no chance to. If the unit has ended, it sets final.
func (l *loop) predecessorLeftWork() bool {
	before := l.job.Before
	if !l.workedBefore() {
		if before != nil && before.Reason == record.Cancelled {
			l.final = before
		} else {
			l.final = l.lostDecisionToStop()
		}
		return l.final == nil
	}
	recorded := l.earlier[len(l.earlier)-1].Ending
	if before.Reason == record.NodeLost && recorded == nil {
		l.rememberBadNodes(before)
	}
	decision := l.decideForPredecessor()
	if decision.Action == recovery.Stop {
		l.final = decision.Final()
		return false
	}
	l.job.GivenUpBefore = decision.GiveUpNode
	if recorded == nil || recorded.Reason == record.Unknown {
		l.logf("%s; %s", before.Message, decision.Why)
	}
	return true
}

// lostDecisionToStop returns the unit's outcome if the last job that worked has left none, or nil. The job after that
// one has found the same, but may have died before it could say so.
func (l *loop) lostDecisionToStop() *record.Ending {
	jobs := recovery.Settle(record.InRound(l.earlier, l.job.Turn.Round))
	for len(jobs) > 0 && !jobs[len(jobs)-1].Worked {
		jobs = jobs[:len(jobs)-1]
	}
	if len(jobs) == 0 {
		return nil
	}
	if decision := recovery.Decide(l.work.Recovery, jobs); decision.Action == recovery.Stop {
		return decision.Final()
	}
	return nil
}

func (l *loop) decideForPredecessor() recovery.Decision {
	jobs := record.InRound(l.earlier, l.job.Turn.Round)
	jobs[len(jobs)-1].Ending = l.job.Before
	return recovery.Decide(l.work.Recovery, jobs)
}

// needsAreMet judges the units that this one needs. If some have not ended, the job queues its standby behind theirs.
// If the unit has ended, it sets final.
func (l *loop) needsAreMet() bool {
	if l.workedBefore() {
		return true
	}
	const longestDelay = 15 * time.Second
	for delay := 200 * time.Millisecond; ; delay = min(2*delay, longestDelay) {
		needs, err := callErr(l, func(w *world) (needs, error) { return w.slurm.Needs(w.ctx) })
		switch {
		case needs.damage != nil && delay == longestDelay:
			l.final = &record.Ending{Reason: record.Unknown, Message: needs.damage.Error(), Time: time.Now()}
		case needs.skip != nil:
			l.final, needs.skip.Time = needs.skip, time.Now()
		case err == nil && needs.waitingFor == "":
			return true
		case l.markedStopped():
		case needs.paused != "":
			l.final = &record.Ending{Reason: record.Paused, Message: "paused, since " + needs.paused + " is", Time: time.Now()}
		case err == nil && len(needs.jobs) > 0:
			l.queueBehind(needs)
		case l.pause(delay):
			continue
		default:
			l.final = l.job.Ending
		}
		return false
	}
}

// queueBehind gives the allocation up, and leaves a standby that waits for what the unit needs.
func (l *loop) queueBehind(needs needs) {
	l.standby.after = needs.jobs
	if err := l.secureSuccessor(); err != nil {
		l.final = record.Misconfigured(fmt.Errorf(
			"it woke before %s had ended, and could not queue itself again: %w; run 'dispatch retry %s' later", needs.waitingFor, err, l.runID))
		return
	}
	l.end(&record.Ending{Reason: record.Unfinished, Message: "waiting for " + needs.waitingFor, Time: time.Now()})
}

// markedStopped looks for the markers of dispatch cancel and dispatch pause. If there is one, it sets final.
func (l *loop) markedStopped() bool {
	l.lookAtDisk(diskPatience)
	if l.fence.markerSeen {
		l.final = l.job.Ending
	} else if l.steering.paused {
		l.final = recovery.Pause(time.Now())
	}
	return l.final != nil
}

// outwaitPredecessor waits until no worker of an earlier job can be alive. One that has not said that it stopped has a
// lease's time, from this job's claim, to see that claim or to find itself cut off. It reports whether it had to wait.
func (l *loop) outwaitPredecessor() bool {
	if !l.predecessorMayRun() {
		return false
	}
	lease := l.work.Recovery.Lease
	wait := watch.Outlived(lease)
	l.logf("the job before this one did not say that its workers had stopped; waiting up to %s for their lease to run out", wait.Round(time.Second))
	// A job that was cut off goes on recording meanwhile. Where that cannot be read, what was read before stands.
	for deadline := time.Now().Add(wait); l.predecessorMayRun() && time.Now().Before(deadline) && l.pause(lease/20); {
		_ = l.readEarlier()
	}
	return true
}

// predecessorMayRun looks back as far as the last job that started an attempt, since that one has waited out the others.
func (l *loop) predecessorMayRun() bool {
	for _, job := range slices.Backward(l.earlier) {
		stopped := !job.Stopped.IsZero() || job.Lost != nil && job.Lost.WorkersStopped
		if job.Worked && !stopped {
			return true
		}
		if len(job.Attempts) > 0 {
			break
		}
	}
	return false
}
