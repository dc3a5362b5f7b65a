package status

import (
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// ForeseeLosses ends the units whose last job has lost its batch node, and which Slurm is still clearing away. It is for
// a watcher in such a job, which will not live to see the end.
func (r *Run) ForeseeLosses() {
	foreseen := false
	for _, unit := range r.Units {
		if unit.Done || len(unit.Queued) != 1 || len(unit.Jobs) == 0 {
			continue
		}
		report, last := &unit.Queued[0], unit.LastJob()
		silent := report.ID == last.SlurmJob && last.Worked && last.Ending == nil
		lost := last.Lost != nil || recovery.SlurmReason(report) == record.NodeLost
		if !silent || !lost || !report.Completing() || recovery.Requeued(last.Restarts, report) {
			continue
		}
		last.Ending = recovery.Conclude(last, report)
		final := withoutNextJob(*last.Ending)
		if decision := recovery.Decide(r.Record.Stage(unit.Stage).Recovery, record.InRound(unit.Jobs, unit.Round)); decision.Action == recovery.Stop {
			final = decision.Final()
		}
		unit.end(final)
		unit.Jobs = recovery.Settle(unit.Jobs)
		unit.Attempts, foreseen = attemptsOf(unit.Jobs), true
	}
	if foreseen {
		r.Summarize()
	}
}
