package queue

import (
	"context"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/status"
)

// Mute comes before units' pending jobs are taken out of the queue for any cause but a cancel, which is what Slurm would
// mail. It gives up at the first failure, since a wrong mail is no reason to hold the caller up.
func Mute(ctx context.Context, state *status.Run, units ...*status.Unit) {
	for _, unit := range units {
		for _, job := range unit.Queued {
			if job.Pending() && notify.Mute(ctx, state.Client(), state.Record.Stage(unit.Stage), job.ID) != nil {
				return
			}
		}
	}
}
