package why

import (
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
)

// restartedHow tells how an attempt came to have the same Slurm job as the one before it.
func restartedHow(unit *status.Unit, number int) string {
	for _, job := range unit.Jobs {
		if len(job.Attempts) > 0 && job.Attempts[0].Number == number {
			return "went on in Slurm job " + job.SlurmJob + ", which was requeued"
		}
	}
	return "restarted in the same allocation"
}

// beforeAnyAttempt lists how the site has ended Slurm jobs that had yet to start an attempt, oldest first.
func beforeAnyAttempt(unit *status.Unit) (endings []*record.Ending) {
	for _, job := range unit.Jobs {
		if job.Replaced != nil {
			endings = append(endings, job.Replaced)
		}
		if ending := job.Ending; ending != nil && len(job.Attempts) == 0 && (ending.Cause != "" || ending.Requeued) {
			endings = append(endings, ending)
		}
	}
	return endings
}

// endedUnqueued reports that the unit would have gone on, had the site taken a standby or requeued its job.
func endedUnqueued(policy plan.Recovery, unit *status.Unit) bool {
	jobs := record.InRound(unit.Jobs, unit.Round)
	if unit.State != status.Failed || len(jobs) == 0 {
		return false
	}
	last := jobs[len(jobs)-1]
	if last.Standby == nil || last.Standby.Error == "" || last.Ending == nil {
		return false
	}
	return recovery.Decide(policy, jobs).Action == recovery.NextJob
}
