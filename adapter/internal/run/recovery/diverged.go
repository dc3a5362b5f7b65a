package recovery

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// clockSlack allows for the difference between a file server's clock and a node's.
const clockSlack = 2 * time.Second

// EndsForNaN reports whether an attempt must not go on, since its loss stays NaN or infinite. training may be nil.
func EndsForNaN(policy plan.Recovery, training *progress.Status) bool {
	return (policy.OnNaN == plan.StopOnNaN || policy.OnNaN == plan.RollBackOnNaN) && training != nil && training.Diverged != nil
}

// LastTraining returns the status of the last of the attempts that has one, or nil.
func LastTraining(attempts []record.Attempt) *progress.Status {
	for _, attempt := range slices.Backward(attempts) {
		if attempt.Training != nil {
			return attempt.Training
		}
	}
	return nil
}

// NaNWarning is for a status whose loss has stayed NaN or infinite.
func NaNWarning(training *progress.Status) string {
	return "the loss has been " + badLoss(training) + "; recovery.onNaN can stop such a run, or roll it back"
}

// SlowWarning is for a status whose rate has stayed low.
func SlowWarning(training *progress.Status) string {
	return fmt.Sprintf("training has slowed to %.3g steps a second since step %d, from its usual %.3g",
		training.Slow.Rate, training.Slow.From.Step, training.UsualRate)
}

func badLoss(training *progress.Status) string {
	what := "NaN"
	if loss := training.Metrics[progress.Loss]; loss > 0 || loss < 0 {
		what = "infinite"
	}
	if training.Step == nil {
		return what + " since " + training.Diverged.From.Time.Format("2006-01-02 15:04:05")
	}
	return fmt.Sprintf("%s since step %d", what, training.Diverged.From.Step)
}

func divergedEnding(training *progress.Status) *record.Ending {
	return record.NewEnding(record.Diverged, exit.Failure, "the loss had been %s (recovery.onNaN)", badLoss(training))
}

// Spoiled returns the saves that may hold the weights of a training whose loss stayed NaN, unless the policy is only to
// warn. A save that the attempt resumed from is among them if no finite loss followed it, but that is only a
// guess, so it has no Flaw and is still used where there is no other.
func Spoiled(policy plan.Recovery, attempts []record.Attempt) (spoiled []link.Checkpoint) {
	for _, attempt := range attempts {
		if !EndsForNaN(policy, attempt.Training) {
			continue
		}
		diverged := attempt.Training.Diverged
		if from := attempt.Progress.ResumedFrom; from != nil && diverged.LastFinite == nil {
			spoiled = append(spoiled, *from)
		}
		for _, save := range attempt.Progress.Published {
			if IsAfterLastFinite(save, attempt.Training) {
				save.Flaw = "the loss was NaN or infinite from then on"
				spoiled = append(spoiled, save)
			}
		}
	}
	return spoiled
}

// IsAfterLastFinite reports whether a save of a training that has diverged came after its last finite loss. It goes by
// times first, since a save's name may count other steps than the program prints, or none.
func IsAfterLastFinite(save link.Checkpoint, training *progress.Status) bool {
	finite, bad := training.Diverged.LastFinite, training.Diverged.From
	switch {
	case finite == nil:
		return true
	case save.Time.Before(finite.Time.Add(-clockSlack)):
		return false
	case save.Time.After(bad.Time.Add(clockSlack)) && save.Step != finite.Step:
		return true
	case training.Step != nil && save.Step > 0:
		return save.Step > finite.Step
	}
	return !save.Time.Before(bad.Time)
}

// soundSave returns the latest save of the attempts that is neither spoiled nor has been overwritten, or nil.
func soundSave(policy plan.Recovery, attempts []record.Attempt) *link.Checkpoint {
	spoiled, seen := Spoiled(policy, attempts), map[string]bool{}
	for _, attempt := range slices.Backward(attempts) {
		for _, save := range slices.Backward(attempt.Saves()) {
			if !seen[save.Path] && !includes(spoiled, &save) {
				return &save
			}
			seen[save.Path] = true
		}
	}
	return nil
}

func includes(saves []link.Checkpoint, save *link.Checkpoint) bool {
	return slices.ContainsFunc(saves, func(other link.Checkpoint) bool { return record.SameSave(&other, save) })
}

// rollbacksSpent counts the rollbacks before the last attempt, since training last diverged beyond a higher save than
// it had before. Other saves are no progress, or a loss that always fails at one step would be retried for ever.
func rollbacksSpent(policy plan.Recovery, attempts []record.Attempt) int {
	spent, highest := -1, int64(0)
	for i, attempt := range attempts {
		if attempt.Ending == nil || attempt.Ending.Reason != record.Diverged {
			continue
		}
		spent++
		if sound := soundSave(policy, attempts[:i+1]); sound != nil && sound.Step > highest {
			spent, highest = 0, sound.Step
		}
	}
	return spent
}

const savesAreGone = "the saves from before that are gone"

// afterBadConfig blames the divergence before it for an attempt that found only spoiled saves.
func (s situation) afterBadConfig() Decision {
	attempts := Attempts(s.jobs)
	if n := len(attempts); n > 1 && len(s.job.Attempts) > 0 && attempts[n-2].Ending != nil && attempts[n-2].Ending.Reason == record.Diverged {
		if found := attempts[n-1].Progress; found.ResumedFrom == nil && len(found.Skipped) > 0 {
			s.cause = *attempts[n-2].Ending
			return s.stop(savesAreGone)
		}
	}
	return s.stop("")
}

// afterDivergence follows an attempt whose loss stayed NaN.
func (s situation) afterDivergence() Decision {
	if s.policy.OnNaN != plan.RollBackOnNaN {
		return s.stop("")
	}
	attempts := Attempts(s.jobs)
	last := len(attempts) - 1
	sound, spent := soundSave(s.policy, attempts), rollbacksSpent(s.policy, attempts)
	switch {
	case sound == nil:
		return s.stop("there is no save from before that to go back to")
	case includes(Spoiled(s.policy, attempts[:last]), attempts[last].Progress.ResumedFrom):
		return s.stop(savesAreGone)
	case spent >= s.policy.Retries:
		return s.stop("gave up after %s (recovery.retries)", terminal.Count(spent, "rollback"))
	}
	if s.restartsSpent() >= s.policy.Retries {
		return s.giveUp()
	}
	decision := s.restart()
	if !s.canRestart("") {
		decision = s.nextJob()
	}
	if decision.Action != Stop {
		decision.Why += ", from " + sound.Path
	}
	return decision
}
