// Package recovery decides what follows when an attempt or a Slurm job ends. It is pure: processes,
// clocks and Slurm stay with its callers.
package recovery

import (
	"fmt"
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// Action is what to do next.
type Action int

// The actions.
const (
	Stop    Action = iota
	Restart        // a new attempt in the same allocation
	NextJob
)

// Decision is an action with its grounds.
type Decision struct {
	Action Action
	// Why completes a sentence that starts with the cause. It is empty where the cause says it all.
	Why string
	// Cause is the ending that the decision answers.
	Cause record.Ending
}

// Final returns the unit's outcome after a Stop.
func (d Decision) Final() *record.Ending {
	final := d.Cause
	if d.Why != "" {
		final.Message += "; " + d.Why
	}
	return &final
}

// Decide says what follows the last of jobs, which are a unit's Slurm jobs in one round. That job has
// an Ending, or its last attempt has one.
func Decide(policy plan.Recovery, jobs []record.Job) Decision {
	jobs = Settle(jobs)
	job := &jobs[len(jobs)-1]
	cause := causeOf(job)
	stop := func(format string, args ...any) Decision { return Decision{Stop, fmt.Sprintf(format, args...), cause} }
	if over := job.Ending; over != nil && cause.Reason != record.Succeeded && (over.Reason == record.Cancelled || over.Reason == record.Unknown) {
		return Decision{Action: Stop, Cause: *over}
	}

	inPlace, crashed := false, false
	switch cause.Reason {
	case record.WorkerFailed:
		if cause.ExitCode != nil && slices.Contains(policy.FatalExitCodes, *cause.ExitCode) {
			return stop("exit code %d is in recovery.fatalExitCodes", *cause.ExitCode)
		}
		inPlace, crashed = true, true
	case record.Hung:
		inPlace, crashed = true, true
	case record.Interrupted:
		inPlace = true
	case record.NodeLost, record.GPUFault:
		inPlace = len(cause.BadNodes) > 0
	case record.TimeLimit, record.Preempted, record.Unfinished, record.SupervisorLost:
	default:
		return stop("")
	}
	inPlace = inPlace && job.Ending == nil && WorkNodes(policy, job) != nil
	// A start may need the memory that has been given back, and the next job has all of it again.
	if job.Shrunk && JobsUsed(jobs) < policy.MaxJobs && (job.Standby == nil || job.Standby.Error == "") {
		inPlace = false
	}

	if crashed && policy.Retries == 0 {
		return stop("")
	}
	if policy.Checkpoints {
		if spent := withoutProgress(jobs) - 1; spent >= policy.Retries {
			return stop("gave up after %s with no new checkpoint (recovery.retries)", count(spent, "restart"))
		}
	} else if spent := len(job.Attempts) - 1 + movedRestarts(jobs); spent >= policy.Retries {
		if crashed {
			return stop("gave up after %s (recovery.retries)", count(spent, "restart"))
		}
		inPlace = false
	}
	if inPlace {
		return Decision{Restart, "restarting in the same allocation", cause}
	}
	if used := JobsUsed(jobs); used >= policy.MaxJobs {
		return stop("no further Slurm job, since recovery.maxJobs is %d", policy.MaxJobs)
	}
	return Decision{NextJob, "going on in the next Slurm job", cause}
}

// movedRestarts counts the attempts of the shrunk jobs just before the last, which a crash moved on.
func movedRestarts(jobs []record.Job) int {
	moved := 0
	for _, job := range slices.Backward(jobs[:len(jobs)-1]) {
		if !job.Worked {
			continue
		}
		if !job.Shrunk || job.Ending == nil || job.Ending.Reason != record.WorkerFailed && job.Ending.Reason != record.Hung {
			break
		}
		moved += len(job.Attempts)
	}
	return moved
}

// causeOf returns the ending of the job's last attempt, or the job's own if it had none.
func causeOf(job *record.Job) record.Ending {
	if n := len(job.Attempts); n > 0 {
		return *job.Attempts[n-1].Ending
	}
	return *job.Ending
}

// JobsUsed counts the jobs that count against recovery.maxJobs.
func JobsUsed(jobs []record.Job) int {
	used := 0
	for _, job := range jobs {
		if job.Worked {
			used++
		}
	}
	return used
}

// BadNodes lists the nodes that were lost or had a faulty GPU in the given jobs.
func BadNodes(jobs ...record.Job) []string {
	var nodes []string
	for _, job := range jobs {
		endings := []*record.Ending{job.Before, job.Ending}
		for _, attempt := range job.Attempts {
			endings = append(endings, attempt.Ending)
		}
		for _, ending := range endings {
			if ending != nil {
				nodes = append(nodes, ending.BadNodes...)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// WorkNodes returns the nodes for the job's next attempt, or nil if too few good ones are left. A batch
// node with a faulty GPU is left out of the work, and goes on supervising.
func WorkNodes(policy plan.Recovery, job *record.Job) []string {
	bad := append(BadNodes(record.Job{Attempts: job.Attempts}), job.DeadSpares...)
	good := slices.DeleteFunc(slices.Clone(job.Nodes), func(node string) bool { return slices.Contains(bad, node) })
	needed := max(len(job.Nodes)-policy.SpareNodes, 1)
	if len(good) < needed {
		return nil
	}
	return good[:needed]
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
