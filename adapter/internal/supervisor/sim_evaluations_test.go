package supervisor

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
)

// simEvaluations holds the saves that have been kept for onCheckpoint, and whether each has a job.
type simEvaluations struct {
	queued map[saveID]bool
	// closed says that the unit has given up those that have none.
	closed bool
}

// simEvaluator implements evaluator for one job.
type simEvaluator struct{ *simJob }

func (e simEvaluator) Keep(_ context.Context, save evaluate.Save) error {
	all := &e.s.evaluations
	e.access("keep", func() {
		if all.queued == nil {
			all.queued = map[saveID]bool{}
		}
		id := saveID{save.Path, save.Time.UnixNano()}
		if _, kept := all.queued[id]; !kept {
			all.queued[id] = false
		}
	})
	return nil
}

func (e simEvaluator) Queue(context.Context) (refusal error) {
	s := e.s
	var waiting []saveID
	e.access("evaluations", func() {
		if recorded := s.store.records[e.turn]; recorded.Final != nil && recorded.Final.Reason == record.Cancelled {
			s.violate("job %s queues evaluations after it has recorded the cancel", e.ID)
		}
		waiting = slices.DeleteFunc(slices.Collect(maps.Keys(s.evaluations.queued)), func(id saveID) bool { return s.evaluations.queued[id] })
	})
	if len(waiting) == 0 {
		return nil
	}
	err := e.request("evaluate", func() {
		if time.Now().Before(s.cluster.refusesUntil) {
			refusal = &slurm.Refusal{Command: "sbatch", Stderr: "QOSMaxSubmitJobPerUserLimit"}
			return
		}
		for _, id := range waiting {
			s.evaluations.queued[id] = true
		}
	})
	if err != nil {
		return err
	}
	return refusal
}

func (e simEvaluator) Close(context.Context, error) error {
	e.access("close", func() { e.s.evaluations.closed = true })
	return nil
}

func (e simEvaluator) Cancel(ctx context.Context) error { return e.Close(ctx, nil) }

// checkEvaluations is called when the history has ended.
func (s *sim) checkEvaluations(jobs []record.Job) {
	every, last := s.work.OnCheckpoint.Every, jobs[len(jobs)-1]
	if every == 0 && len(s.evaluations.queued) > 0 {
		s.violate("a save was evaluated, and there is no onCheckpoint")
	}
	if every == 0 || last.Final == nil || !s.cancelled.IsZero() || !s.evaluations.closed || !s.cluster.refusesUntil.IsZero() {
		return
	}
	var saves []saveID
	for _, attempt := range recovery.Attempts(jobs) {
		for _, save := range attempt.Progress.Published {
			saves = append(saves, saveID{save.Path, save.Time.UnixNano()})
		}
	}
	// A job that is killed or cut off while the disk hangs may take several saves along.
	diskWasThere := s.store.hangsUntil.IsZero() && !slices.ContainsFunc(s.jobs, func(j *simJob) bool { return !j.offlineUntil.IsZero() })
	for i, id := range saves {
		if due := every == 1 || i == len(saves)-1 && last.Final.Reason == record.Succeeded; due && diskWasThere && !s.evaluations.queued[id] {
			s.violate("%s has not been evaluated", id.path)
		}
	}
}

func TestEveryNthSaveAndTheLastAreEvaluatedAcrossJobs(t *testing.T) {
	launches := func(s *sim) {
		s.kind, s.work.Command.Argv, s.work.Recovery.Checkpoints = onlyLauncher, []string{"launch", "train"}, true
		s.work.OnCheckpoint.Every, s.work.Recovery.Retries, s.saveEvery, s.needed = 3, 3, 10*time.Second, 85*time.Second
	}
	s := scripted(t, launches, at(51, "the supervisor is killed", 0))
	var steps []int64
	for _, attempt := range recovery.Attempts(s.store.jobs()) {
		for _, save := range attempt.Progress.Published {
			if s.evaluations.queued[saveID{save.Path, save.Time.UnixNano()}] {
				steps = append(steps, save.Step/1000)
			}
		}
	}
	if want := []int64{30, 60, 80}; !slices.Equal(steps, want) {
		t.Errorf("evaluated %v, want %v\n%s", steps, want, s.story())
	}
}
