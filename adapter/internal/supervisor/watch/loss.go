package watch

import (
	"context"
	"os/exec"
	"time"

	"dispatch-slurm/adapter/internal/run/notify"
)

// mustReportLoss reports whether this watcher may be all that is left to tell the user that the batch node has died.
func (w *watcher) mustReportLoss() bool {
	if !notify.Wanted(w.run, w.key, notify.Ended) {
		return false
	}
	job := w.ownRecord()
	return job != nil && !hasStandby(job) && w.isGuard(job)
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
