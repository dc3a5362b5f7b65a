package recovery

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// A program that keeps failing may have met an outage, a bad node, a bad checkpoint or a bug. This file tells them apart.

// hasSaved reports whether any of the attempts has published a checkpoint, and so shown that the program can work.
func hasSaved(attempts []record.Attempt) bool {
	return slices.ContainsFunc(attempts, func(a record.Attempt) bool { return len(a.Progress.Published) > 0 })
}

// failedStarts returns the attempts at the end of the history that failed soon after their start, and saved nothing.
func failedStarts(attempts []record.Attempt) []record.Attempt {
	first := len(attempts)
	for first > 0 && !attempts[first-1].Restarted && failedSoon(&attempts[first-1]) && len(attempts[first-1].Progress.Published) == 0 {
		first--
	}
	return attempts[first:]
}

// outageEnd returns when an outage that is behind the latest failed starts must be over. It is zero if there are none,
// or if the program has never worked.
func outageEnd(policy plan.Recovery, attempts []record.Attempt) time.Time {
	failed := failedStarts(attempts)
	if len(failed) == 0 || policy.OutageWait == 0 || !hasSaved(attempts) {
		return time.Time{}
	}
	return failed[0].Ending.Time.Add(policy.OutageWait + policy.OutageWait/8)
}

// restartDelay returns how long after the last attempt the next should start, given how many restarts are left. The
// delay grows threefold. The last restart but one comes after any outage, so that the last is left for the fallback.
func restartDelay(policy plan.Recovery, attempts []record.Attempt, restartsLeft int) time.Duration {
	end := outageEnd(policy, attempts)
	if _, fallback := Fallback(policy, attempts); end.IsZero() || fallback != nil {
		return 0
	}
	delay := policy.OutageWait / 12
	for range len(failedStarts(attempts)) - 1 {
		delay = min(3*delay, policy.OutageWait)
	}
	if restartsLeft <= 2 {
		delay = max(delay, end.Sub(attempts[len(attempts)-1].Ending.Time))
	}
	return delay
}

// Suspect returns the node that the next attempt should keep an eye on, or "". It is the one where the last attempt
// failed first. Rank 0 does much that the others do not, so its node is suspected only of a program that has worked.
func Suspect(attempts []record.Attempt) string {
	if len(attempts) == 0 {
		return ""
	}
	last := &attempts[len(attempts)-1]
	if !failedSoon(last) || last.GivenUpNode != "" || len(last.Nodes) == 0 || last.Node == last.Nodes[0] && !hasSaved(attempts) {
		return ""
	}
	return last.Node
}

// nodeToGiveUp returns the node on which alone the program keeps failing, or "". A failure that has followed the
// program from one node to another is the program's.
func nodeToGiveUp(jobs []record.Job) string {
	failed, here := failedStarts(Attempts(jobs)), jobs[len(jobs)-1].Attempts
	if len(failed) == 0 || slices.ContainsFunc(failed[:len(failed)-1], func(a record.Attempt) bool { return a.GivenUpNode != "" }) {
		return ""
	}
	last := failed[len(failed)-1]
	// With one node there is no other to compare with, but for those of the earlier jobs.
	if !last.FailedAlone || len(last.Nodes) == 1 && hasSaved(here) {
		return ""
	}
	return last.Node
}

// Signature sums up a failure, so that the next can be compared with it. Numbers are left out, since most are times,
// ranks and steps.
func Signature(ending *record.Ending) string {
	if ending.Reason != record.WorkerFailed || ending.ExitCode == nil {
		return ""
	}
	var line string
	if len(ending.LastLines) > 0 {
		line = strings.Join(strings.FieldsFunc(ending.LastLines[len(ending.LastLines)-1], unicode.IsDigit), "")
	}
	return fmt.Sprintf("%d-%.4x", *ending.ExitCode, sha256.Sum256([]byte(line)))
}

// sameFailures counts the attempts at the end of the history that failed in the same way, just after their start.
func sameFailures(attempts []record.Attempt) int {
	count := 0
	for _, attempt := range slices.Backward(attempts) {
		if attempt.Restarted || attempt.Signature == "" || attempt.Signature != attempts[len(attempts)-1].Signature || !didNextToNothing(&attempt) {
			break
		}
		count++
	}
	return count
}

// didNextToNothing reports a failure after at most one save, which came within seconds or was one step on.
func didNextToNothing(attempt *record.Attempt) bool {
	progress := attempt.Progress
	if !failedSoon(attempt) || len(progress.Published) != 1 {
		return false
	}
	took := attempt.Ending.Time.Sub(cmp.Or(progress.Started, attempt.Start))
	oneStep := progress.ResumedFrom != nil && progress.Published[0].Step == progress.ResumedFrom.Step+1
	return took < 30*time.Second || oneStep && took < 10*time.Minute
}
