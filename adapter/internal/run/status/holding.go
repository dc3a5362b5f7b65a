package status

import (
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Holding returns the units whose last Slurm job is running now. It is the first of their Queued.
func (r *Run) Holding() []*Unit {
	var units []*Unit
	for _, unit := range r.Units {
		if job := unit.LastJob(); job != nil && len(unit.Queued) > 0 && unit.Queued[0].ID == job.SlurmJob && unit.Queued[0].Running() && r.SlurmError == nil {
			units = append(units, unit)
		}
	}
	return units
}

// Client addresses the cluster that the run was last submitted to.
func (r *Run) Client() slurm.Client {
	if n := len(r.Rounds); n > 0 {
		return slurm.Client{Cluster: r.Rounds[n-1].Cluster}
	}
	return slurm.Client{}
}

// Owns reports whether a Slurm job is provably the run's, in any round.
func (r *Run) Owns(job slurm.Job) bool {
	return slices.ContainsFunc(r.Rounds, func(round *record.Round) bool { return r.Record.Owns(round, job) })
}
