package supervisor

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const (
	// firstPoll keeps a first question about the time limit out of the way of the job's start.
	firstPoll = 200 * time.Millisecond
	// pollInterval is the least time between two questions that no event has called for. Up to half as much again is
	// added, so that the points of a sweep do not ask at once.
	pollInterval = time.Minute
	// answerDelay is how long a signal waits for Slurm to say what it means. A silent controller must not cost a save.
	answerDelay = time.Second
)

// slurmView is what the supervisor has asked Slurm about its own job, and what it has been told.
type slurmView struct {
	// asked counts the questions, and returned is the latest that has been answered or has failed.
	asked, returned int
	// returnedAsked is when that one was asked, and silent says that it failed.
	returnedAsked time.Time
	silent        bool
	// askAgain says that something has happened since the open question was asked.
	askAgain bool
	nextPoll time.Time
	// continued is when CONT last came. A question from before that does not take the place of the one that it calls for.
	continued time.Time
	// limit is the job's end as Slurm last gave it, and limitCut says that it has ever been lowered.
	limit    time.Time
	limitCut bool
	// forgotten says that the controller has answered, and does not know the job.
	forgotten bool
	// preempted says that Slurm has begun to preempt the job. A cancel after that shows only in its final state.
	preempted bool
	// saveAt is when the time limit calls for the save signal, or zero.
	saveAt time.Time
	// suspended is a moment within the job's latest suspension, or zero.
	suspended time.Time
}

func (v *slurmView) asking() bool { return v.returned < v.asked }

// ask puts a question to Slurm, and returns its number.
func (l *loop) ask() int {
	return l.askBy(func(w *world) (*slurm.Job, error) { return w.slurm.Job(w.ctx, w.own.ID) })
}

func (l *loop) askBy(question func(*world) (*slurm.Job, error)) int {
	l.view.asked++
	e := event.SlurmAnswered{Question: l.view.asked, Asked: time.Now()}
	e.AfterTerm = l.shutdown.gotTerm()
	turn, guarded := l.job.Turn, len(l.job.Nodes) > 1
	l.background(func(w *world) event.Event {
		var err error
		e.Job, err = question(w)
		e.Silent = err != nil
		cancelled := recovery.OwnReason(e.Job) == record.Cancelled && !recovery.Requeued(w.own.Restarts, e.Job)
		if cancelled && guarded {
			jobs, _ := w.disk.Jobs() // without a watcher's record, the cancel stands
			if i := slices.IndexFunc(jobs, func(job record.Job) bool { return job.Turn == turn }); i >= 0 {
				e.Lost = jobs[i].Lost
			}
		}
		return e
	})
	return e.Question
}

// consult waits for a new answer, and reports whether there was one.
func (l *loop) consult() bool {
	question := l.ask()
	l.await(func() bool { return l.view.returned >= question })
	return !l.view.silent
}

func (l *loop) tendSlurm() {
	v := &l.view
	polls := l.work.Saves() || l.work.Recovery.MaxJobs > 1
	atLimit := l.job.Ending == nil && l.passed(v.saveAt)
	// The limit may have been raised, so Slurm is asked once more before the save signal.
	limitChecked := !v.returnedAsked.Before(v.saveAt)
	if !v.asking() && (v.askAgain || polls && l.passed(v.nextPoll) || atLimit && !limitChecked) {
		v.askAgain = false
		l.ask()
	}
	if atLimit && (limitChecked || l.passed(v.saveAt.Add(answerDelay))) {
		l.end(recovery.Describe(record.TimeLimit, l.job.SlurmJob, time.Now()))
		l.stop(l.own.AtLimit(l.job.Limit, time.Now()))
	}
}

// startPolling asks for the time limit at once, unless the job's environment has given it, as Slurm's does from 23.02 on.
func (l *loop) startPolling() {
	l.view.nextPoll = time.Now().Add(firstPoll)
	// Under --time-min, Slurm settles the limit only after it has started the job.
	if _, open := l.own.Options.Get("time-min"); l.atStart != nil && !open {
		l.setLimit(l.atStart)
		l.view.nextPoll = l.nextPoll()
	}
}

func (l *loop) nextPoll() time.Time {
	interval := max(pollInterval, 2*l.pace)
	return time.Now().Add(interval + l.jitter(interval/2))
}

// jitter returns a time of up to most that differs between jobs, and between the questions of one.
func (l *loop) jitter(most time.Duration) time.Duration {
	return most * time.Duration(crc32.ChecksumIEEE(fmt.Appendf(nil, "%s/%d", l.job.SlurmJob, l.view.asked))%1000) / 1000
}

func (l *loop) slurmAnswered(e event.SlurmAnswered) {
	v := &l.view
	if e.Question == l.fence.question {
		l.fence.question = 0
	}
	if e.Question > v.returned {
		v.returned, v.returnedAsked, v.silent = e.Question, e.Asked, e.Silent
		if !e.Asked.Before(v.continued) {
			v.nextPoll = l.nextPoll()
		}
	} else if e.Silent || !v.silent {
		return // a later question has told more
	}
	if !e.Silent {
		l.fence.renew(e.Asked)
		v.forgotten = e.Job == nil
	}
	// A job that was suspended for another keeps its PreemptTime when it goes on.
	if job := e.Job; job != nil && job.Running() && (job.State == "SUSPENDED" || job.PreemptTime.Before(v.suspended)) {
		job.PreemptTime = time.Time{}
	}
	v.preempted = v.preempted || e.Job != nil && !e.Job.PreemptTime.IsZero()
	l.noteRequeueAndProlog(&e.Answer)
	ending, order := recovery.OnSlurm(l.own, e.Answer, time.Now())
	switch {
	case ending != nil:
		l.end(ending)
		l.stopAfter(e.Asked, *order)
	case !e.Silent && e.Job.State == "RUNNING":
		l.setLimit(e.Job)
	}
}

func (l *loop) setLimit(job *slurm.Job) {
	v := &l.view
	v.limitCut = v.limitCut || job.End.Before(v.limit)
	if l.work.Saves() {
		v.saveAt = l.own.SaveTime(job, v.limitCut)
	}
	v.limit, l.job.Limit = job.End, job.End
}

// awaitController waits out an outage. No step can start meanwhile, and a try would spend a retry.
func (l *loop) awaitController() {
	if l.view.silent {
		l.logf("waiting for Slurm's controller, which does not answer")
		for delay := time.Second; l.view.silent && l.pause(delay); delay = min(delay+time.Second, 10*time.Second) {
			l.consult()
		}
		// For a few seconds after a restart it answers questions, and refuses every step that needs memory.
		node := l.job.Nodes[0]
		_ = l.retry(30*time.Second, func() error {
			return callWorld(l, func(w *world) error { return w.slurm.Probe(w.ctx, node) })
		})
	}
	l.awaitReasonForTerm()
}

// whenReachable repeats a try while the controller is away, for as long as the job can afford to hold its nodes.
func (l *loop) whenReachable(try func() error) error {
	err := try()
	for deadline := time.Now().Add(diskPatience); errors.Is(err, slurm.ErrUnreachable) && time.Now().Before(deadline); {
		l.sleep(2 * time.Second)
		err = try()
	}
	return err
}
