package supervisor

import (
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// lossTurnsNaN is seen a little later, when the attempt may be saving, or have ended.
var lossTurnsNaN = toWorkers("the loss turns NaN", record.Diverged, func(t *simTask) {
	s, since := t.j.s, progress.Mark{Step: t.done().Milliseconds(), Time: time.Now()}
	s.after(s.upTo(10*time.Second, "NaN"), func() {
		if t.j.alive {
			status := &progress.Status{Step: &since.Step, Diverged: &progress.Divergence{From: since, LastFinite: &since}}
			t.j.post(event.Trained{Attempt: t.Number, Status: status})
		}
	})
})

func TestSimulatedNaN(t *testing.T) {
	t.Parallel()
	rollbacks := 0
	for seed := range 300 {
		s := newSim(seed)
		s.work.Recovery.OnNaN = []string{"", plan.StopOnNaN, plan.RollBackOnNaN}[seed%3]
		for i := range 1 + seed%4 {
			s.faults = append(s.faults, plannedFault{fault: lossTurnsNaN, at: s.needed * time.Duration(1+i) / 5})
		}
		simulate(t, s)
		jobs := recovery.Settle(s.store.jobs())
		if s.checkDivergence(jobs); len(s.violations) > 0 {
			t.Errorf("seed %d: %q", seed, s.violations)
		}
		if attempts := recovery.Attempts(jobs); len(attempts) > 1 && attempts[0].Ending != nil && attempts[0].Ending.Reason == record.Diverged {
			rollbacks++
		}
	}
	if rollbacks == 0 {
		t.Error("no history had a rollback")
	}
}

// checkDivergence holds what followed a NaN to recovery.onNaN.
func (s *sim) checkDivergence(jobs []record.Job) {
	attempts, policy := recovery.Attempts(jobs), s.work.Recovery
	for i, attempt := range attempts {
		if attempt.Ending == nil {
			continue
		}
		switch diverged := attempt.Ending.Reason == record.Diverged; {
		case diverged && policy.OnNaN == "":
			s.violate("attempt %d was stopped for a NaN that called for a warning", attempt.Number)
		case diverged && policy.OnNaN == plan.StopOnNaN && i+1 < len(attempts):
			s.violate("attempt %d diverged, and the work went on", attempt.Number)
		case attempt.Ending.Reason == record.Succeeded && recovery.EndsForNaN(policy, attempt.Training):
			s.violate("attempt %d succeeded with a loss that stayed NaN", attempt.Number)
		case !diverged || i+1 == len(attempts):
			continue
		}
		for _, save := range attempt.Progress.Published {
			last := s.attempts[len(s.attempts)-1]
			avoided := slices.ContainsFunc(last.Brief.Avoid, func(c link.Checkpoint) bool { return c.Path == save.Path })
			if save.Step > *attempt.Training.Step && last.Number > attempt.Number && !avoided {
				s.violate("attempt %d may resume from %s, which came after the NaN", last.Number, save.Path)
			}
		}
	}
}
