package recovery

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

// earlyDeath is how long a start that loads a large checkpoint can take.
const earlyDeath = 30 * time.Minute

// Settle returns a copy of jobs in which each has the ending that the next one found out, and an
// attempt that was cut short has the ending of its job.
func Settle(jobs []record.Job) []record.Job {
	jobs = slices.Clone(jobs)
	for i := range jobs {
		job := &jobs[i]
		if i+1 < len(jobs) && jobs[i+1].Before != nil {
			job.Ending = jobs[i+1].Before
		}
		last := len(job.Attempts) - 1
		if last < 0 || job.Ending == nil {
			continue
		}
		if own := job.Attempts[last].Ending; own == nil || own.Reason == record.Unknown {
			job.Attempts = slices.Clone(job.Attempts)
			job.Attempts[last].Ending = job.Ending
		}
		if i+1 < len(jobs) && jobs[i+1].GivenUpBefore != "" {
			job.Attempts = slices.Clone(job.Attempts)
			job.Attempts[last].GivenUpNode = jobs[i+1].GivenUpBefore
		}
	}
	return jobs
}

// Attempts returns the attempts of all the jobs, in order.
func Attempts(jobs []record.Job) []record.Attempt {
	var attempts []record.Attempt
	for _, job := range jobs {
		attempts = append(attempts, job.Attempts...)
	}
	return attempts
}

// withoutProgress counts the tries at the end of the history that published no new checkpoint, and apart from them
// those that were preempted. A job that ended before its first attempt is a try too.
func withoutProgress(jobs []record.Job) (tries, preemptions int) {
	add := func(ending *record.Ending) {
		if isPreempted(ending) {
			preemptions++
		} else if !isJudgedHang(ending) {
			tries++
		}
	}
	var next *record.Attempt
	for _, job := range slices.Backward(jobs) {
		if job.Worked && len(job.Attempts) == 0 {
			add(job.Ending)
		}
		for _, attempt := range slices.Backward(job.Attempts) {
			if progressed(&attempt, next) {
				return tries, preemptions
			}
			if !attempt.Restarted {
				add(attempt.Ending)
			}
			next = &attempt
		}
	}
	return tries, preemptions
}

// progressed reports whether an attempt left a checkpoint beyond where it began. Saving again what it
// had just fallen back from does not count, or a crash at a fixed step would be retried for ever.
func progressed(attempt, next *record.Attempt) bool {
	var saved *link.Checkpoint
	if published := attempt.Progress.Published; len(published) > 0 {
		saved = &published[len(published)-1]
	} else if next != nil && next.Progress.ResumedFrom != nil && next.Progress.ResumedFrom.Time.After(attempt.Start) {
		// The attempt's node died before the save was recorded.
		saved = next.Progress.ResumedFrom
	}
	resumed, again := attempt.Progress.ResumedFrom, len(attempt.Progress.Published) > 1
	switch {
	case saved == nil:
		return false
	case attempt.Avoided != nil && saved.Step <= 0: // the names hold no step, and the first save stands for the suspect
		return again
	case attempt.Avoided != nil:
		return saved.Step > attempt.Avoided.Step
	case resumed == nil:
		return true
	case saved.Step <= 0:
		// A program may save as it fails, however little it has done.
		return !record.SameSave(saved, resumed) && (again || !failedSoon(attempt) || attempt.Ending.Time.Sub(saved.Time) > time.Minute)
	}
	// A count that starts again with each epoch goes down, and the next attempt still prefers the save.
	return saved.Step > resumed.Step || saved.Path != resumed.Path && next != nil && record.SameSave(saved, next.Progress.ResumedFrom)
}

// Fallback returns the checkpoints that the next attempt must avoid, and the one among them that is
// new: that on which the last two attempts died early, the last of them after any outage must have been over.
func Fallback(policy plan.Recovery, attempts []record.Attempt) (avoid []link.Checkpoint, added *link.Checkpoint) {
	known := 0 // how many of them were avoided before the latest save
	for _, attempt := range attempts {
		if attempt.Avoided != nil {
			avoid = append(avoid, *attempt.Avoided)
		}
		if len(attempt.Progress.Published) > 0 {
			known = len(avoid)
		}
		if attempt.GivenUpNode != "" {
			avoid = avoid[:known] // the node is to blame, and not the checkpoints
		}
	}
	n := len(attempts)
	if n < 2 || onTrial(attempts) || !diedEarly(&attempts[n-1]) || !diedEarly(&attempts[n-2]) {
		return avoid, nil
	}
	if attempts[n-1].GivenUpNode != "" || attempts[n-1].Start.Before(outageEnd(policy, attempts)) {
		return avoid, nil
	}
	suspect := attempts[n-1].Progress.ResumedFrom
	if !record.SameSave(suspect, attempts[n-2].Progress.ResumedFrom) || includes(avoid, suspect) {
		return avoid, nil
	}
	return append(avoid, *suspect), suspect
}

// diedEarly reports a failure that the checkpoint may have caused.
func diedEarly(attempt *record.Attempt) bool {
	return failedSoon(attempt) && len(attempt.Progress.Published) == 0 && !attempt.Loaded
}

// failedSoon reports a failure of the program's own. SIGKILL comes from outside, and 127 is a program that was not found.
func failedSoon(attempt *record.Attempt) bool {
	ending := attempt.Ending
	return ending != nil && ending.Reason == record.WorkerFailed && (ending.ExitCode == nil || *ending.ExitCode != 128+9 && *ending.ExitCode != 127) &&
		ending.Time.Sub(attempt.Start) < earlyDeath
}

// OwnSince returns when the unit first started: a torn save that is younger may be its own first one in a root.
func OwnSince(attempts []record.Attempt) time.Time {
	if len(attempts) == 0 {
		return time.Time{}
	}
	return attempts[0].Start
}

// Worked reports whether any of the attempts started its workers.
func Worked(attempts []record.Attempt) bool {
	return slices.ContainsFunc(attempts, func(a record.Attempt) bool { return !a.Progress.Started.IsZero() })
}

// Saved lists the path of the last checkpoint that each attempt had.
func Saved(attempts []record.Attempt) []string {
	var paths []string
	for _, attempt := range attempts {
		if last := attempt.LastSave(); last != nil {
			paths = append(paths, last.Path)
		}
		for _, role := range attempt.Roles {
			if newest := role.Training.Checkpoint(); newest != nil {
				paths = append(paths, newest.Path)
			}
		}
	}
	return slices.Compact(paths)
}

// DoneRanks lists the perDevice processes that had succeeded when a launch last ran, under any of its names. Once
// all have, whatever follows is new work.
func DoneRanks(attempts []record.Attempt, names []string) []int {
	var ranks []int
	for _, attempt := range attempts {
		if len(attempt.Ranks) > 0 && !attempt.Progress.Started.IsZero() && (slices.Contains(names, attempt.Launch) || attempt.Launch == "" && len(names) > 0) {
			ranks = nil
			for _, rank := range attempt.Ranks {
				if rank.Device != "" && rank.ExitCode != nil && *rank.ExitCode == 0 {
					ranks = append(ranks, rank.Rank)
				}
			}
			if len(ranks) == len(attempt.Ranks) {
				ranks = nil
			}
		}
		if attempt.Ending != nil && (attempt.Ending.Reason == record.Succeeded || attempt.Ending.Reason == record.Unfinished) {
			ranks = nil
		}
	}
	return ranks
}
