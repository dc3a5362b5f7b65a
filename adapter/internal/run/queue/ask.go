package queue

import (
	"context"
	"fmt"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// Ask leaves a request for the supervisor of each of the units, which must be among the run's Holding.
func Ask(ctx context.Context, run *status.Run, units []*status.Unit, kind record.RequestKind) error {
	for _, unit := range units {
		if err := run.Record.Ask(unit.Key(), unit.LastJob().Turn, kind); err != nil {
			return fmt.Errorf("cannot leave the request for %s: %w", unit.ID, err)
		}
	}
	Nudge(ctx, run, units)
	return nil
}

// Nudge has the supervisors of the units look at the disk now. Without it they do within seconds, so it cannot fail.
func Nudge(ctx context.Context, run *status.Run, units []*status.Unit) {
	var ids []string
	for _, unit := range units {
		// CONT would wake the supervisor of a job that is suspended.
		if job := unit.Queued[0]; job.State == "RUNNING" {
			ids = append(ids, job.ID)
		}
	}
	// Each costs the controller a few requests, and a site may limit those.
	if len(ids) > 0 && len(ids) <= 8 {
		_ = run.Client().SignalBatch(ctx, "CONT", ids...)
	}
}
