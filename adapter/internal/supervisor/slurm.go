package supervisor

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const (
	// firstPoll keeps the first question about the time limit out of the way of the job's start.
	firstPoll = 200 * time.Millisecond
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
	// saveAt is when the time limit calls for the save signal, or zero.
	saveAt time.Time
}

func (v *slurmView) asking() bool { return v.returned < v.asked }

// ask puts a question to Slurm, and returns its number.
func (l *loop) ask() int {
	l.view.asked++
	e := event.SlurmAnswered{Question: l.view.asked, Asked: time.Now()}
	e.AfterTerm = l.shutdown.gotTerm()
	turn := l.job.Turn
	l.background(func(w *world) event.Event {
		var err error
		e.Job, err = w.slurm.Job(w.ctx, w.own.ID)
		e.Silent = err != nil
		if recovery.OwnReason(e.Job) == record.Cancelled && w.work.Recovery.SpareNodes > 0 {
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

// pollInterval is short at first, when limits are most often changed, and then gentle.
func (l *loop) pollInterval() time.Duration {
	interval := min(max(time.Since(l.job.Start)/20, 2*time.Second), 30*time.Second)
	if len(l.work.Sweep) > 0 {
		return 2 * interval
	}
	return interval
}

func (l *loop) slurmAnswered(e event.SlurmAnswered) {
	v := &l.view
	if e.Question > v.returned {
		v.returned, v.returnedAsked, v.silent = e.Question, e.Asked, e.Silent
		v.nextPoll = time.Now().Add(l.pollInterval())
	} else if e.Silent || !v.silent {
		return // a later question has told more
	}
	if !e.Silent {
		l.fence.renew(e.Asked)
	}
	ending, order := recovery.OnSlurm(l.own, e.Answer, time.Now())
	switch {
	case ending != nil:
		l.end(ending)
		l.stopAfter(e.Asked, *order)
	case !e.Silent && e.Job.State == "RUNNING" && !e.Job.End.Equal(l.job.Limit):
		if l.work.Saves() {
			v.saveAt = l.own.SaveTime(e.Job, !l.job.Limit.IsZero())
		}
		l.job.Limit = e.Job.End
	}
}

// awaitController waits out an outage. No step can start meanwhile, and a try would spend a retry.
func (l *loop) awaitController() {
	if l.view.silent {
		l.logf("waiting for Slurm's controller, which does not answer")
		for l.view.silent && l.pause(time.Second) {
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
