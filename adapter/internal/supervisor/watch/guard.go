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

// finding is what comes of a supervisor's silence.
type finding int

const (
	undecided      finding = iota
	batchNodeAlive         // the supervisor, or only its srun, has a fault
	nothingToDo            // the job has ended, or is another watcher's to end
)

// guard ends a job whose batch node has died, so that the standby can start. Slurm would take its SlurmdTimeout to notice,
// and in a job with spare nodes would never. heard is when the supervisor last spoke, and isBack reports that it has again.
func (w *watcher) guard(policy plan.Recovery, heard time.Time, isBack func() bool) finding {
	for ; !isBack(); time.Sleep(Interval(policy.Lease)) {
		if found := w.examine(context.Background(), policy, heard, isBack); found != undecided {
			return found
		}
	}
	return batchNodeAlive
}

func (w *watcher) examine(ctx context.Context, policy plan.Recovery, heard time.Time, isBack func() bool) finding {
	job, lease := w.ownRecord(), policy.Lease
	if job == nil {
		return undecided
	}
	reportedByOther := job.Lost != nil && job.Lost.By != w.node
	if !w.isGuard(job) || reportedByOther || !hasStandby(job) && !policy.OutlivesNodes() {
		return nothingToDo
	}
	if running, err := w.isRunning(ctx, job); err != nil {
		return undecided // it may be this node that is cut off
	} else if !running {
		return nothingToDo
	}
	answers, probed := w.awaitEarlyProbe()
	if !probed {
		answers = batchNodeAnswers(ctx, job, lease)
	}
	// Those calls may have taken minutes.
	if job = w.ownRecord(); job == nil {
		return undecided
	}
	// A batch node that has gone on writing gets a second chance to answer.
	if !answers && job.Updated.After(heard.Add(lease/2)) {
		answers = batchNodeAnswers(ctx, job, lease)
	}
	// A node that answers may have been rebooted, and one that writes may be cut off from all but the disk.
	if answers && time.Since(job.Updated) < record.Heartbeat+lease {
		return batchNodeAlive
	}
	// Without spares, an attempt needs this node. So if it has ended here, and its batch node is out of reach, its workers
	// have stopped everywhere by the time that all leases have run out. The job can then be ended a little before that.
	outlived := heard.Add(Outlived(lease))
	time.Sleep(time.Until(outlived.Add(-w.headStart(lease))))
	stopsEverywhere := !answers && !policy.OutlivesNodes() && w.unitEndsBy(outlived)
	if !stopsEverywhere {
		time.Sleep(time.Until(outlived))
	}
	// Meanwhile somebody may have cancelled the job, and that must stand.
	if running, _ := w.isRunning(ctx, job); !running || isBack() {
		return undecided
	}
	lost := &record.Lost{Node: job.Nodes[0], By: w.node, Time: time.Now(), WorkersStopped: stopsEverywhere && time.Now().After(outlived)}
	if w.run.SaveLost(w.key, w.turn, lost) != nil {
		return undecided // without the record the standby would take the job's end for a cancel
	}
	// With that record any end of the job counts as this loss, so there is no way back.
	for w.endJob(ctx, job) != nil {
		time.Sleep(Interval(lease))
	}
	if stopsEverywhere && !lost.WorkersStopped {
		time.Sleep(time.Until(outlived))
		lost.WorkersStopped = !isBack()
		_ = w.run.SaveLost(w.key, w.turn, lost) // without it the standby waits a lease of its own
	}
	return nothingToDo
}

// unitEndsBy waits until none of the unit's processes is left on this node, and reports whether that was by the deadline.
func (w *watcher) unitEndsBy(deadline time.Time) bool {
	for unit := (proc.Mark{Variable: "DISPATCH_UNIT", Value: w.run.UnitID(w.key)}); unit.Alive(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// probeEarly tries the batch node while the lease is still running out, since a dead node takes half a lease not to answer.
func (w *watcher) probeEarly(lease time.Duration) {
	result := make(chan bool, 1)
	w.earlyProbe = result
	go func() {
		defer close(result)
		if job := w.ownRecord(); job != nil && w.isGuard(job) {
			result <- batchNodeAnswers(context.Background(), job, lease)
		}
	}()
}

// awaitEarlyProbe waits for the result of probeEarly. probed is false if there is none, or if it came before this call
// and so may be out of date.
func (w *watcher) awaitEarlyProbe() (answers, probed bool) {
	if w.earlyProbe != nil && len(w.earlyProbe) == 0 {
		answers, probed = <-w.earlyProbe
	}
	return answers, probed
}

func batchNodeAnswers(ctx context.Context, job *record.Job, lease time.Duration) bool {
	return Probe(ctx, job.Nodes[0], lease/2, "--mem=0") == nil
}

// headStart is how early a guard may end a job. Slurm frees the nodes while the last leases run out. The guard must live
// to tell the standby when they have, and Slurm kills it KillWait after the job's end.
func (w *watcher) headStart(lease time.Duration) time.Duration {
	round, err := w.run.Round(w.turn.Round)
	if err != nil {
		return 0
	}
	const timeToWrite = 5 * time.Second
	return min(2*Interval(lease), max(round.Site.KillWait-timeToWrite, 0))
}

// isGuard reports whether this node is one of the first few after the batch node.
func (w *watcher) isGuard(job *record.Job) bool {
	place := slices.Index(job.Nodes, w.node)
	return place >= 1 && place <= guards
}

func hasStandby(job *record.Job) bool { return job.Standby != nil && job.Standby.Job != "" }

func (w *watcher) ownRecord() *record.Job {
	jobs, _ := w.run.Jobs(w.key) // it is read again in a moment
	if i := slices.IndexFunc(jobs, func(job record.Job) bool { return job.Turn == w.turn && job.Version > 0 }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

func (w *watcher) isRunning(ctx context.Context, job *record.Job) (bool, error) {
	round, err := w.run.Round(w.turn.Round)
	if err != nil {
		return false, err
	}
	report, err := slurm.Client{}.Own(ctx, job.SlurmJob, job.SlurmNumber)
	// A controller that has lost its state may have given the id to another job.
	return report != nil && report.Running() && w.run.Owns(round, *report), err
}

// endJob lets the standby start, and has Slurm end the job.
func (w *watcher) endJob(ctx context.Context, job *record.Job) error {
	if round, err := w.run.Round(w.turn.Round); err == nil && hasStandby(job) {
		order := queue.Next(w.run, round, w.key, w.turn, os.Environ())
		if order.KeepOff(ctx, job.Standby.Job, job.Nodes[:1], append(recovery.BadNodes(*job), job.Standby.Exclude...)) == nil {
			order.StartEarly(ctx, job.Standby.Job)
		}
	}
	if job.Standby != nil && job.Standby.Requeue {
		return slurm.Client{}.RequeueIfRunning(ctx, job.SlurmJob) // it is its own successor
	}
	return slurm.Client{}.Cancel(ctx, job.SlurmJob)
}

// Probe runs a step that does nothing on the node.
func Probe(ctx context.Context, node string, patience time.Duration, options ...string) error {
	ctx, cancel := context.WithTimeout(ctx, max(patience, 2*time.Second))
	defer cancel()
	return slurm.OnEach(ctx, []string{node}, os.Environ(), append(options, "--job-name=dispatch-probe", "--gres=none", "--input=none"), "true").Run()
}
