package recovery

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// This file has what follows from dispatch restart and dispatch pause.

// HoldTime is how long an allocation waits for another restart, after the code of the last has failed.
const HoldTime = 5 * time.Minute

// Pause is the ending of a job that dispatch pause has stopped.
func Pause(at time.Time) *record.Ending {
	return &record.Ending{Reason: record.Paused, Message: "paused with dispatch pause", Time: at}
}

// afterRestart answers an attempt that dispatch restart has ended or followed, and one that has failed on the code that
// such a restart brought. It reports false for any other.
func (s situation) afterRestart() (Decision, bool) {
	attempts := s.job.Attempts
	if len(attempts) == 0 || s.cause.Reason == record.Succeeded {
		return Decision{}, false
	}
	last := &attempts[len(attempts)-1]
	switch {
	case last.Restarted && s.canRestart(""):
		return s.restart(), true
	case s.cause.Reason == record.Restarted:
		return s.nextJob(), true
	case len(attempts) > 1 && attempts[len(attempts)-2].Restarted && failedUnproven(last) && !last.Held && s.canRestart(""):
		why := fmt.Sprintf("holding the allocation for %s, for another 'dispatch restart'", HoldTime)
		return Decision{Action: Restart, Hold: true, Why: why, Cause: s.cause}, true
	}
	return Decision{}, false
}

// failedUnproven reports a failure of the program's own, before it has shown that it can work.
func failedUnproven(attempt *record.Attempt) bool {
	ending := attempt.Ending
	ownFault := slices.Contains([]record.Reason{record.WorkerFailed, record.BadConfig, record.OutOfMemory}, ending.Reason)
	return ownFault && len(attempt.Progress.Published) == 0 && ending.Time.Sub(attempt.Start) < earlyDeath
}

// onTrial reports that nothing has been saved since the latest restart. A failure is then the new code's, and not
// the checkpoint's.
func onTrial(attempts []record.Attempt) bool {
	for _, attempt := range slices.Backward(attempts) {
		if attempt.Restarted || len(attempt.Progress.Published) > 0 {
			return attempt.Restarted
		}
	}
	return false
}

// charged returns the attempts that count against recovery.retries.
func charged(attempts []record.Attempt) []record.Attempt {
	return slices.DeleteFunc(slices.Clone(attempts), func(attempt record.Attempt) bool { return attempt.Restarted })
}
