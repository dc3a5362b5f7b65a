package watch

import (
	"context"
	"os/exec"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/notify"
)

// mustReportLoss reports whether this watcher may be all that is left to tell the user that the batch node has died.
func (w *watcher) mustReportLoss() bool {
	if !notify.Wanted(w.run, w.key, notify.Ended) {
		return false
	}
	job := w.ownRecord()
	if job == nil || job.Standby != nil && job.Standby.Job != "" {
		return false
	}
	place := slices.Index(job.Nodes, w.node)
	return place >= 1 && place <= guards
}

// reportLoss is for when Slurm is ending the job and the supervisor is silent. Nothing is sent unless Slurm says that a
// node was lost, and the whole run has thereby ended.
func (w *watcher) reportLoss() {
	ctx, cancel := context.WithTimeout(context.Background(), notify.Patience+30*time.Second)
	defer cancel()
	argv := notify.Argv(w.run, w.key, notify.Ended)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	_ = cmd.Run() // it records its own failures
}
