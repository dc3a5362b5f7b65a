package recovery

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// AtSize returns the attempts at the end of the history that had so many nodes. What a rank has done at another size
// says nothing of the rank that has its number now.
func AtSize(attempts []record.Attempt, nodes int) []record.Attempt {
	for i, attempt := range slices.Backward(attempts) {
		if len(attempt.Nodes) != nodes {
			return attempts[i+1:]
		}
	}
	return attempts
}

// shortfall returns how many whole Slurm jobs it adds up to that some of these got less than resources.time, as
// resources.timeMin lets them. It is rounded up, so that the default recovery.maxJobs allows at least the time that it
// would without timeMin.
func shortfall(policy plan.Recovery, jobs []record.Job) int {
	if !policy.PreemptionsAreFree || policy.FullTime == 0 {
		return 0
	}
	var missed time.Duration
	for _, job := range jobs {
		if job.Worked && !job.Limit.IsZero() && job.Ending != nil && job.Ending.Reason == record.TimeLimit {
			// Limits are whole minutes, and the supervisor starts a moment after its job.
			missed += max(policy.FullTime-job.Limit.Sub(job.Start), 0).Truncate(time.Minute)
		}
	}
	return int((missed + policy.FullTime - 1) / policy.FullTime)
}
