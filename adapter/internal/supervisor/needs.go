package supervisor

import (
	"context"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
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

// awaitNeeds judges the units that this one needs. If some have not ended, the job queues itself behind theirs.
func (s *supervisor) awaitNeeds(ctx context.Context) (final *record.Ending, due bool) {
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 15*time.Second) {
		verdict, err := status.NewView(ctx).Verdict(s.run, s.key)
		if i := slices.IndexFunc(verdict.Waiting, func(u *status.Unit) bool { return u.Damage != nil }); i >= 0 && pause == 15*time.Second {
			return &record.Ending{Reason: record.Unknown, Message: verdict.Waiting[i].Damage.Error(), Time: time.Now()}, false
		}
		switch jobs := liveJobs(verdict.Waiting); {
		case verdict.Skip != nil:
			verdict.Skip.Time = time.Now()
			return verdict.Skip, false
		case err == nil && len(verdict.Waiting) == 0:
			return nil, true
		case s.monitor.checkMarker():
			return s.journal.read().Ending, false
		case err == nil && len(jobs) > 0:
			if err := s.standby.queue(ctx, jobs); err != nil {
				return ending(record.BadConfig, exit.Usage, "it woke before %s had ended, and could not queue itself again: %v; run 'dispatch retry %s' later", verdict.Waiting[0].ID, err, s.run.ID), false
			}
			s.monitor.end(&record.Ending{Reason: record.Unfinished, Message: "waiting for " + verdict.Waiting[0].ID, Time: time.Now()})
			return nil, false
		}
		if !s.monitor.pause(ctx, pause) {
			return s.journal.read().Ending, false
		}
	}
}

// findInputRound takes a round that cannot be read to have changed the input, since that only repeats work.
func (s *supervisor) findInputRound() int {
	if s.turn.Round == 1 || len(s.stage.Needs) == 0 {
		return 1
	}
	needed := map[record.Key]bool{}
	for _, key := range status.Needed(s.run, s.key) {
		needed[key] = true
	}
	runsNeeded := func(sub record.Submission) bool {
		return slices.ContainsFunc(slurm.ParseRanges(sub.Indexes), func(index int) bool { return needed[record.Key{Stage: sub.Stage, Index: index}] })
	}
	for number := s.turn.Round; number > 1; number-- {
		if round, err := s.run.Round(number); err != nil || slices.ContainsFunc(round.Submissions, runsNeeded) {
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

// tendDependents saves the stages behind this unit a trip through the queue for nothing. When the unit
// has ended, the jobs of those that are skipped are cancelled; when it goes on, they wait for its next job.
func (s *supervisor) tendDependents(ctx context.Context, ended bool) {
	size := 0
	var dependents []record.Stage
	for _, stage := range s.run.Stages {
		size += stage.Sweep.Size()
		if slices.Contains(stage.Needs, s.key.Stage) {
			dependents = append(dependents, stage)
		}
	}
	if len(dependents) == 0 || size > mostTended {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if ended {
		_ = queue.Sweep(ctx, s.run, false) // they skip themselves otherwise
		return
	}
	view := status.NewView(ctx)
	for _, stage := range dependents {
		key := record.Key{Stage: stage.Name}
		if _, own := stage.Options.Get("dependency"); own || len(stage.Sweep) > 0 {
			continue
		}
		unit, err := view.Unit(s.run, key)
		verdict, _ := view.Verdict(s.run, key)
		if jobs := liveJobs(verdict.Waiting); err == nil && len(jobs) > 0 && len(unit.Queued) == 1 && unit.Queued[0].Pending() {
			_ = slurm.Client{}.Update(ctx, unit.Queued[0].ID, "Dependency="+queue.AfterAny(jobs)) // it queues itself again otherwise
		}
	}
}
