package supervisor

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
)

const (
	// settlePatience is how long the job's last record, and so the unit's next job, may be held up for an evaluation.
	settlePatience  = 10 * time.Second
	queueAgainAfter = 30 * time.Second
)

// evaluator runs onCheckpoint, as package evaluate describes. Any call may hang.
type evaluator interface {
	Keep(ctx context.Context, save evaluate.Save) error
	Queue(ctx context.Context) error
	Close(ctx context.Context, unqueued error) error
	Cancel(ctx context.Context) error
}

// evaluations is how far the job is with handing saves to onCheckpoint. Keeping and queueing go on side by side, so that
// a controller that is away does not cost a save which training is about to rotate away.
type evaluations struct {
	// evaluator returns one for the job's work as it is now.
	evaluator func() evaluator
	// seen holds all saves of the unit, and count how many of them it has made itself. It is nil until the job has read
	// the records of those before it.
	seen  map[saveID]bool
	count int
	// newest is the last of those, or nil.
	newest *evaluate.Save

	toKeep  []evaluate.Save
	keeping bool
	// toQueue says that something may be kept that has no job. unqueued is why the last try failed, and the next comes at
	// retryAt.
	toQueue, queueing bool
	unqueued          error
	retryAt           time.Time
}

type saveID struct {
	path string
	time int64
}

func (e *evaluations) settled() bool {
	return len(e.toKeep) == 0 && !e.keeping && !e.queueing && (!e.toQueue || e.unqueued != nil)
}

// note counts an attempt's new saves, and lists those that are due. What a later attempt resumes from counts too, since
// the one before may have died without publishing it.
func (e *evaluations) note(attempt *record.Attempt, every int) {
	add := func(save link.Checkpoint, own bool) {
		id := saveID{save.Path, save.Time.UnixNano()}
		if e.seen[id] {
			return
		}
		if e.seen[id] = true; own {
			e.count, e.newest = e.count+1, &evaluate.Save{Checkpoint: save, Attempt: attempt.Number}
			if every > 0 && e.count%every == 0 {
				e.toKeep = append(e.toKeep, *e.newest)
			}
		}
	}
	if from := attempt.Progress.ResumedFrom; from != nil {
		add(*from, attempt.Number > 1)
	}
	for _, save := range attempt.Progress.Published {
		add(save, true)
	}
}

func (l *loop) isCancelled() bool {
	return l.job.Ending != nil && l.job.Ending.Reason == record.Cancelled || l.final != nil && l.final.Reason == record.Cancelled
}

func (l *loop) tendEvaluations() {
	e, every := &l.evaluations, l.work.OnCheckpoint.Every
	if l.phase <= fencing {
		return
	}
	if e.seen == nil {
		e.seen = map[saveID]bool{}
		for _, attempt := range recovery.Attempts(l.earlier) {
			e.note(&attempt, every)
		}
		// The job before has dealt with its saves, unless it was killed over the last.
		e.toKeep, e.toQueue = e.toKeep[max(len(e.toKeep)-1, 0):], len(l.earlier) > 0
	}
	if len(l.job.Attempts) > 0 {
		e.note(l.lastAttempt(), every)
	}
	if every == 0 || l.isCancelled() || l.fence.superseded {
		e.toKeep, e.toQueue = nil, false
	}
	if len(e.toKeep) > 0 && !e.keeping {
		save, evaluator := e.toKeep[0], e.evaluator()
		e.toKeep, e.keeping = e.toKeep[1:], true
		l.background(func(w *world) event.Event {
			return event.SaveKept{Save: save.Checkpoint, Err: evaluator.Keep(w.ctx, save)}
		})
	}
	if e.toQueue && !e.queueing && l.due(e.retryAt) {
		evaluator := e.evaluator()
		e.toQueue, e.queueing = false, true
		l.background(func(w *world) event.Event { return event.EvaluationsQueued{Err: evaluator.Queue(w.ctx)} })
	}
}

func (l *loop) saveKept(e event.SaveKept) {
	if l.evaluations.keeping = false; e.Err == nil {
		l.evaluations.toQueue = true
		return
	}
	l.logf("%s is not evaluated: %v", filepath.Base(e.Save.Path), e.Err)
	l.warnf("onCheckpoint has skipped a save; 'dispatch status %s --all' says which, and why", l.runID)
}

func (l *loop) evaluationsQueued(e event.EvaluationsQueued) {
	s := &l.evaluations
	if s.queueing, s.unqueued = false, e.Err; e.Err != nil {
		s.toQueue, s.retryAt = true, time.Now().Add(queueAgainAfter)
		l.warnf("onCheckpoint's job could not be queued, and is tried again while the unit runs: %v", e.Err)
	}
}

func (l *loop) evaluates() bool { return l.work.OnCheckpoint.Every > 0 && !l.fence.superseded }

// endsForGood reports that the unit has ended, and is not just paused.
func (l *loop) endsForGood() bool { return l.final != nil && notify.Outcome(l.final.Reason) != "" }

// settleEvaluations comes before the job's last record, so that whoever sees the unit ended finds its last evaluation.
func (l *loop) settleEvaluations() {
	if !l.evaluates() {
		return
	}
	e := &l.evaluations
	l.tendEvaluations()
	if e.newest != nil && l.endsForGood() {
		e.newest.Last = true
		e.toKeep = append(e.toKeep, *e.newest)
	}
	e.unqueued, e.retryAt = nil, time.Time{}
	l.awaitWithin(settlePatience, e.settled)
}

// closeEvaluations follows the last record of a unit that has ended for good, since no later job will make up for a slow
// copy, or for a controller that is away.
func (l *loop) closeEvaluations() {
	if !l.evaluates() || !l.endsForGood() {
		return
	}
	e, ctx := &l.evaluations, l.ctx
	l.awaitWithin(diskPatience, func() bool { return e.settled() && (!e.toQueue || !errors.Is(e.unqueued, slurm.ErrUnreachable)) })
	evaluator, unqueued, cancelled := e.evaluator(), e.unqueued, l.isCancelled()
	e.toKeep, e.toQueue = nil, false
	err, _ := callWithin(l, time.Minute, func() error {
		if cancelled {
			return evaluator.Cancel(ctx)
		}
		return evaluator.Close(ctx, unqueued)
	})
	if err != nil {
		l.logf("warning: %v", err)
	}
}

// realEvaluator implements evaluator.
type realEvaluator struct{ evaluate.Unit }

func (r realEvaluator) Cancel(ctx context.Context) error {
	_, err := evaluate.Cancel(ctx, r.Run, record.Selection{Stage: &r.Key.Stage, Index: &r.Key.Index})
	return err
}
