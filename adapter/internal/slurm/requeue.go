package slurm

import (
	"context"
	"os"
	"strconv"
	"strings"
)

// OwnRestarts returns how often Slurm had requeued the job that this process runs in when it started it.
func OwnRestarts() int {
	restarts, _ := strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT")) // unset in the first start
	return restarts
}

// HeldAfterLaunchFailure reports that Slurm has requeued the job because a Prolog failed, and holds it.
// Some versions write the reason with underscores.
func (j Job) HeldAfterLaunchFailure() bool {
	return strings.ReplaceAll(j.Reason, "_", " ") == "launch failed requeued held"
}

// AllowRequeue says whether a pending or running job may be requeued, by Slurm or by anyone else.
func (c Client) AllowRequeue(ctx context.Context, id string, allowed bool) error {
	if allowed {
		return c.Update(ctx, id, "Requeue=1")
	}
	return c.Update(ctx, id, "Requeue=0")
}

// RequeueIfRunning requeues a job, and does nothing if the job has been ended meanwhile. That is no error.
func (c Client) RequeueIfRunning(ctx context.Context, id string) error {
	_, err := c.run(ctx, "scontrol", "requeue", "incomplete", id)
	return err
}

// Requeue requeues a job whatever its state. It would bring a cancelled job back too.
func (c Client) Requeue(ctx context.Context, id string) error {
	_, err := c.run(ctx, "scontrol", "requeue", id)
	return err
}
