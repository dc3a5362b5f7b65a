package status

import "dispatch-slurm/adapter/internal/slurm"

// Holding returns the units whose last Slurm job is running now. It is the first of their Queued.
func (r *Run) Holding() []*Unit {
	var units []*Unit
	for _, unit := range r.Units {
		if n := len(unit.Jobs); n > 0 && len(unit.Queued) > 0 && unit.Queued[0].ID == unit.Jobs[n-1].SlurmJob && unit.Queued[0].Running() && r.SlurmError == nil {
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
