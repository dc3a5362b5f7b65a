package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// This file has the parts of realDisk and realSlurm that deal with the run's changes.

// takeChanges gives a job that is starting what has been changed while it was queued, and returns its work. If that
// needs another job, the work stays as it was queued but for its budgets, and outdated says why.
func (u *unit) takeChanges(ctx context.Context, queued *plan.Work) (work *plan.Work, outdated string, err error) {
	var changes record.Changes
	err = retry(record.CachePatience, func(d time.Duration) bool { return slurm.Pause(ctx, d) }, func() (err error) {
		if changes, err = u.run.Changes(); err == nil && changes.Latest() < u.queuedWith {
			err = fs.ErrNotExist
		}
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the run's changes: %w", err)
	}
	u.run = u.run.As(changes.UpTo(u.queuedWith), u.key)
	queued.Recovery = queued.Recovery.WithBudgets(u.run.As(changes, u.key).Stage(u.key.Stage).Recovery)
	switch changed, err := u.settings(ctx, changes, u.run.Change()); {
	case err != nil:
		return queued, err.Error(), nil
	case changed == nil:
		return queued, "", nil
	case len(changed.rigid) > 0:
		return queued, optionsChanged(changed.rigid), nil
	default:
		u.run = changed.run
		return changed.work, "", nil
	}
}

// settings returns nil if the unit's latest change is the one numbered have.
func (u unit) settings(ctx context.Context, changes record.Changes, have int) (*settings, error) {
	run := u.run.As(changes, u.key)
	if run.Change() == have {
		return nil, nil
	}
	work, err := script.Load(ctx, run.Script(u.key.Stage), run.Binary)
	if err != nil {
		return nil, err
	}
	stage := run.Stage(u.key.Stage)
	work.Recovery = work.Recovery.WithBudgets(stage.Recovery)
	_, rigid := queue.Amendments(u.stage().Options, stage.Options)
	return &settings{run: run, work: work, rigid: rigid, reshaped: queue.Reshaped(u.stage().Options, stage.Options)}, nil
}

func (r *realDisk) Settings(ctx context.Context, have int) (*settings, error) {
	changes, err := r.run.Changes()
	if err != nil {
		return nil, err
	}
	return r.settings(ctx, changes, have)
}

func (r *realDisk) Policy() (plan.Recovery, error) {
	changes, err := r.run.Changes()
	return r.run.As(changes, r.key).Stage(r.key.Stage).Recovery, err
}

// changedNext is next with the run's changes and the terms that carry over. It also returns the latest change.
func (r *realSlurm) changedNext(ctx context.Context) (queue.Order, int) {
	run, latest := r.run, r.run.Change()
	if changes, err := r.run.Changes(); err == nil { // otherwise the job is amended later
		run, latest = r.run.As(changes, r.key), changes.Latest()
	}
	order := queue.Next(run, r.round, r.key, r.turn, r.env)
	order.Submission.Terms = queue.Carried(r.ownTerms(ctx), order.Stage.Options)
	return order, latest
}

// ownTerms compares this job with what it was queued as, once. It returns nil if that was not recorded in time.
func (r *realSlurm) ownTerms(ctx context.Context) []record.Term {
	r.termsOnce.Do(func() {
		jobs, _ := r.run.Jobs(r.key) // without them nothing carries over
		jobs = slices.DeleteFunc(record.InRound(jobs, r.turn.Round), func(job record.Job) bool { return job.Turn == r.turn })
		if r.terms = queue.LatestTerms(jobs); r.terms == nil && r.round.Submission(r.key) != nil {
			r.terms = r.round.Submission(r.key).Terms
		}
		// A job that has been requeued keeps what was done to it while it ran.
		if r.terms != nil && r.restarts == 0 {
			r.terms = queue.Compare(r.terms, r.stage().Options, r.client.OwnTerms(ctx, queue.Expected(r.terms)))
		}
	})
	return r.terms
}

// withUsableTerms takes back the terms that carry over if Slurm would not run a job with them, as when an administrator
// has given this one more than a user may ask for.
func (r *realSlurm) withUsableTerms(ctx context.Context, order queue.Order) queue.Order {
	if len(order.Submission.Terms) == 0 {
		return order
	}
	_, err := r.client.Test(ctx, order.Request())
	if _, refused := errors.AsType[*slurm.Refusal](err); refused && !slurm.AtSubmitLimit(err) {
		r.post.Warnf("what scontrol update gave this job does not carry over to the next: %v", err)
		order.Submission.Terms = nil
	}
	return order
}

// termsAfter returns what the next job will be compared with, once it has been queued as id.
func (r *realSlurm) termsAfter(ctx context.Context, order queue.Order, id string) []record.Term {
	terms := r.ownTerms(ctx)
	if terms == nil || len(order.Submission.Terms) != len(queue.Carried(terms, order.Stage.Options)) {
		return queue.Baseline(order.Stage.Options, r.client.Terms(ctx, id), order.Submission.Terms)
	}
	return terms
}

func (r *realSlurm) AmendStandby(ctx context.Context, id string, from int) (amended event.StandbyAmended) {
	changes, err := r.run.Changes()
	if err != nil {
		return event.StandbyAmended{Err: err}
	}
	amended.Change = changes.Latest()
	options := func(changes record.Changes) plan.Options { return r.run.As(changes, r.key).Stage(r.key.Stage).Options }
	settings, rigid := queue.Amendments(options(changes.UpTo(from)), options(changes))
	if len(settings)+len(rigid) == 0 {
		return amended
	}
	// One that the user has cancelled stays so.
	if job, err := r.Job(ctx, id); job == nil || !job.Pending() {
		amended.Err = err
		return amended
	}
	if len(rigid) == 0 {
		if err := r.client.Update(ctx, id, settings...); err == nil || errors.Is(err, slurm.ErrUnreachable) {
			amended.Err = err
			return amended
		}
	}
	queue.CancelBackup(ctx, r.run, r.round.Site, r.key, r.turn.Next(), r.id)
	amended.NeedsNewJob = true
	return amended
}

func (r *realSlurm) Retire(ctx context.Context, id string) {
	if job, _ := r.Job(ctx, id); job != nil && job.Pending() {
		_ = r.client.Cancel(ctx, id) // if it is left, one of the two takes the turn
	}
}
