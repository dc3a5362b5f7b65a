package watch

import (
	"context"
	"os"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/proc"
)

// guards is how many watchers act when the batch node dies. More would only crowd the controller.
const guards = 3

// guard ends a job whose batch node has died, so that the standby can start. Slurm would take its SlurmdTimeout to notice,
// and in a job with spare nodes would never. heard is when the supervisor last spoke, and isBack reports that it has again.
//
// It reports true when this watcher has nothing more to do, and false if the batch node is alive.
func (w *watcher) guard(policy plan.Recovery, heard time.Time, isBack func() bool) bool {
	ctx, lease := context.Background(), policy.Lease
	for ; !isBack(); time.Sleep(Interval(lease)) {
		job := w.ownRecord()
		if job == nil {
			continue
		}
		place, hasStandby := slices.Index(job.Nodes, w.node), job.Standby != nil && job.Standby.Job != ""
		isGuard := place >= 1 && place <= guards && (job.Lost == nil || job.Lost.By == w.node)
		if !isGuard || !hasStandby && policy.SpareNodes == 0 {
			return true
		}
		if running, err := isRunning(ctx, job); err != nil {
			continue // it may be this node that is cut off
		} else if !running {
			return true
		}
		// A node that answers may have been rebooted, and one that writes may be cut off from all but the disk.
		answers := Probe(ctx, job.Nodes[0], lease/2, "--mem=0") == nil
		if answers && time.Since(job.Updated) < record.Heartbeat+lease {
			return false
		}
		time.Sleep(time.Until(heard.Add(Outlived(lease))))
		// Meanwhile somebody may have cancelled the job, and that must stand.
		if running, _ := isRunning(ctx, job); running && !isBack() && w.endJob(ctx, job, !answers && policy.SpareNodes == 0) {
			return true
		}
	}
	return false
}

func (w *watcher) ownRecord() *record.Job {
	jobs, _ := w.run.Jobs(w.key) // it is read again in a moment
	if i := slices.IndexFunc(jobs, func(job record.Job) bool { return job.Turn == w.turn && job.Version > 0 }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

func isRunning(ctx context.Context, job *record.Job) (bool, error) {
	report, err := slurm.Client{}.Own(ctx, job.SlurmJob, job.SlurmNumber)
	return report != nil && report.Running(), err
}

// endJob records the loss, lets the standby start, and reports whether Slurm has cancelled the job.
func (w *watcher) endJob(ctx context.Context, job *record.Job, mayVouch bool) bool {
	// Without spares, an attempt needs this node. So once it has no process here, and its batch node has been out of reach
	// for a lease, its workers have stopped everywhere.
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stopped := mayVouch && proc.Mark{Variable: "DISPATCH_UNIT", Value: w.run.UnitID(w.key)}.Kill(patience)
	lost := &record.Lost{Node: job.Nodes[0], By: w.node, Time: time.Now(), WorkersStopped: stopped}
	if w.run.SaveLost(w.key, w.turn, lost) != nil {
		return false // without the record the standby would take the job's end for a cancel
	}
	if round, err := w.run.Round(w.turn.Round); err == nil && job.Standby != nil && job.Standby.Job != "" {
		order := queue.Next(w.run, round, w.key, w.turn, os.Environ())
		if order.KeepOff(ctx, job.Standby.Job, job.Nodes[:1], append(recovery.BadNodes(*job), job.Standby.Exclude...)) == nil {
			order.StartEarly(ctx, job.Standby.Job)
		}
	}
	if job.Standby != nil && job.Standby.Requeue {
		return slurm.Client{}.RequeueIfRunning(ctx, job.SlurmJob) == nil // it is its own successor
	}
	return slurm.Client{}.Cancel(ctx, job.SlurmJob) == nil
}

// Probe runs a step that does nothing on the node.
func Probe(ctx context.Context, node string, patience time.Duration, options ...string) error {
	ctx, cancel := context.WithTimeout(ctx, max(patience, 2*time.Second))
	defer cancel()
	return slurm.OnEach(ctx, []string{node}, os.Environ(), append(options, "--job-name=dispatch-probe", "--gres=none", "--input=none"), "true").Run()
}
