package supervisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

const (
	// mostDependencies bounds a dependency list. A job that wakes too early queues itself again.
	mostDependencies = 100
	// mostTended is the size of run up to which a unit that ends looks after those behind it. In a larger
	// one that would cost the square of its size, and they find out for themselves when they wake.
	mostTended = 256
)

func (r *realSlurm) Needs(ctx context.Context) (needs, error) {
	if len(r.stage().Needs) == 0 {
		return needs{}, nil
	}
	verdict, err := status.NewView(ctx).Verdict(r.run, r.key)
	found := needs{skip: verdict.Skip, jobs: liveJobs(verdict.Waiting)}
	for _, unit := range slices.Backward(verdict.Waiting) {
		found.waitingFor, found.damage = unit.ID, cmp.Or(unit.Damage, found.damage)
		if unit.State == status.Paused {
			found.paused = unit.ID
		}
	}
	return found, err
}

// InputRound takes a round that cannot be read to have changed the input, since that only repeats work.
func (r *realDisk) InputRound() int {
	if r.turn.Round == 1 || len(r.stage().Needs) == 0 {
		return 1
	}
	needed := map[record.Key]bool{}
	for _, key := range status.Needed(r.run, r.key) {
		needed[key] = true
	}
	runsNeeded := func(sub record.Submission) bool {
		return slices.ContainsFunc(slurm.ParseRanges(sub.Indexes), func(index int) bool { return needed[record.Key{Stage: sub.Stage, Index: index}] })
	}
	for number := r.turn.Round; number > 1; number-- {
		if round, err := r.run.Round(number); err != nil || slices.ContainsFunc(round.Submissions, runsNeeded) {
			return number
		}
	}
	return 1
}

// liveJobs returns the job that runs, or will next run, each of the units.
func liveJobs(units []*status.Unit) []string {
	var ids []string
	for _, unit := range units {
		if len(unit.Queued) > 0 && len(ids) < mostDependencies {
			ids = append(ids, unit.Queued[0].ID)
		}
	}
	return ids
}

// TendDependents saves the stages behind this unit a trip through the queue for nothing. When the unit
// has ended, the jobs of those that are skipped are cancelled; when it goes on, they wait for its next job.
func (r *realSlurm) TendDependents(ctx context.Context, ended bool) {
	size := 0
	var dependents []record.Stage
	for _, stage := range r.run.Stages {
		size += stage.Sweep.Size()
		if slices.Contains(stage.Needs, r.key.Stage) {
			dependents = append(dependents, stage)
		}
	}
	if len(dependents) == 0 || size > mostTended {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if ended {
		_ = queue.Sweep(ctx, r.run, false) // they skip themselves otherwise
		return
	}
	view := status.NewView(ctx)
	for _, stage := range dependents {
		key := record.Key{Stage: stage.Name}
		if _, own := stage.Options.Get("dependency"); own || len(stage.Sweep) > 0 {
			continue
		}
		unit, err := view.Unit(r.run, key)
		verdict, _ := view.Verdict(r.run, key)
		if jobs := liveJobs(verdict.Waiting); err == nil && len(jobs) > 0 && len(unit.Queued) > 0 && unit.Queued[0].Pending() {
			_ = slurm.Client{}.Update(ctx, unit.Queued[0].ID, "Dependency="+queue.AfterAny(jobs)) // it queues itself again otherwise
		}
	}
}
