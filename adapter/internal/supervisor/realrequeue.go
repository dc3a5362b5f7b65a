package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
)

func (r *realSlurm) AllowRequeue(ctx context.Context, allowed bool) error {
	return r.client.AllowRequeue(ctx, r.id, allowed)
}

// Requeue asks after every step, since Slurm may end the job between a question and an order.
func (r *realSlurm) Requeue(ctx context.Context, order requeueOrder) error {
	// Each setting costs time, of which there is only KillWait once the job is requeued.
	settings := r.requeueSettings(ctx, order)
	var refusal error
	for range 4 {
		job, err := r.client.Own(ctx, r.id, os.Getenv("SLURM_JOB_ID"))
		if err != nil {
			return err
		}
		switch recovery.NextRequeueStep(r.restarts, job) {
		case recovery.RequeueDone:
			r.prepareRestart(ctx, job, settings)
			return nil
		case recovery.RequeueRunning:
			if order.onlyIfEnding {
				return nil
			}
			refusal = r.client.RequeueIfRunning(ctx, r.id)
		case recovery.RequeueEnding:
			refusal = r.client.Requeue(ctx, r.id)
		case recovery.RequeueIfPreempted:
			refusal = r.requeueIfPreempted(ctx)
			if errors.Is(refusal, errCancelled) || errors.Is(refusal, errUnconfirmed) {
				return refusal
			}
		case recovery.RequeueCancelled:
			return errCancelled
		case recovery.RequeueTooLate:
			return errors.New("it has ended already")
		}
	}
	if refusal == nil {
		refusal = errors.New("scontrol requeue has had no effect")
	}
	return refusal
}

var errUnconfirmed = errors.New("accounting does not confirm that it was preempted rather than cancelled")

func (r *realSlurm) requeueIfPreempted(ctx context.Context) error {
	switch row := r.client.Accounted(ctx, r.id); {
	case row != nil && row.State == "PREEMPTED":
		return r.client.Requeue(ctx, r.id)
	case row != nil && row.State == "CANCELLED":
		return errCancelled
	}
	return errUnconfirmed
}

// requeueSettings make the requeued job like a standby. Slurm would keep a time limit or memory that has been lowered.
func (r *realSlurm) requeueSettings(ctx context.Context, order requeueOrder) []string {
	var settings []string
	next, _ := r.changedNext(ctx)
	if next.Submission.Exclude = next.Sparing(ctx, r.client, r.withRemembered(order.avoid)); len(next.Submission.Exclude) > 0 {
		settings = append(settings, "ExcNodeList="+next.ExcludeList())
	}
	if len(order.after) > 0 {
		settings = append(settings, "Dependency="+queue.AfterAny(order.after))
	}
	if limit, ok := next.Stage.Options.Get("time"); ok {
		settings = append(settings, "TimeLimit="+limit)
	}
	if memory, ok := next.Stage.Options.Get("mem"); ok && order.shrunk {
		if bytes, err := jobfile.ParseSize(memory); err == nil {
			settings = append(settings, "MinMemoryNode="+strconv.FormatInt(bytes>>20, 10))
		}
	}
	wanted := slices.Clone(next.Stage.Options)
	for _, term := range next.Submission.Terms {
		wanted = append(wanted, plan.Option{Name: term.Name, Value: term.Given})
	}
	changed, _ := queue.Amendments(r.stage().Options, wanted)
	return slices.Concat(settings, changed, []string{fmt.Sprintf("StartTime=now+%d", int(order.delay.Seconds()))})
}

// prepareRestart makes one call for each setting, so that one which the site refuses does not cost the others.
func (r *realSlurm) prepareRestart(ctx context.Context, job *slurm.Job, settings []string) {
	for _, setting := range settings {
		if err := r.client.Update(ctx, r.id, setting); err != nil {
			r.post.Warnf("cannot set %s for the requeued job: %v", setting, err)
		}
	}
	if job.HeldAfterLaunchFailure() {
		if err := r.client.Release(ctx, r.id); err != nil {
			r.post.Warnf("the requeued job is held: %v; run 'scontrol release %s'", err, r.id)
		}
	}
}
