package slurm

import (
	"context"
	"slices"
	"strings"
	"time"
)

// drainDelay is how long after it has cancelled a job for a failed Prolog slurmd may take to have its node drained.
const drainDelay = 2 * time.Second

// Prolog is how a site's Prologs can end a job.
type Prolog struct {
	// OnNodes says that slurmd runs one.
	OnNodes bool `json:"onNodes,omitempty"`
	// Requeues says that a job which may be requeued starts again by itself after a failed one. By default it is held.
	Requeues bool `json:"requeues,omitempty"`
}

// Prolog describes the site's Prologs.
func (c Config) Prolog() Prolog {
	// From 24.05 on there can be several, and they are numbered.
	has := func(name string) bool { return known(c.Settings[name]) != "" || known(c.Settings[name+"[0]"]) != "" }
	if !has("Prolog") {
		return Prolog{Requeues: has("PrologSlurmctld")}
	}
	noHold := strings.Contains(strings.ToLower(c.Settings["SchedulerParameters"]), "nohold_on_prolog_fail")
	return Prolog{OnNodes: true, Requeues: noHold}
}

// PrologFailure is a node that Slurm has drained because its Prolog failed. Node is empty if only the job's exit code
// tells of the failure.
type PrologFailure struct {
	Node string    `json:"node"`
	Time time.Time `json:"time"`
}

// PrologFailures lists the nodes that are drained for their Prolog now.
func (c Client) PrologFailures(ctx context.Context) ([]PrologFailure, error) {
	out, err := c.run(ctx, "sinfo", "-h", "-a", "-N", "-R", "-o", "%N|%H|%E")
	var failures []PrologFailure
	for _, f := range rows(out, 3) {
		if strings.HasPrefix(f[2], "Prolog error") {
			failures = append(failures, PrologFailure{Node: f[0], Time: epoch(f[1])})
		}
	}
	return slices.Compact(failures), err // a node has a row for each of its partitions
}

// LatestIn returns the last of the failures on the job's nodes from its start to just after its end, or nil.
func (j Job) LatestIn(failures []PrologFailure) *PrologFailure {
	nodes, _ := ExpandHosts(j.Nodes) // what cannot be read matches no node
	var latest *PrologFailure
	for _, failure := range failures {
		during := !failure.Time.Before(j.Start) && !failure.Time.After(j.End.Add(drainDelay))
		if during && slices.Contains(nodes, failure.Node) && (latest == nil || failure.Time.After(latest.Time)) {
			latest = &failure
		}
	}
	return latest
}

// PrologInquiry looks into cancelled jobs, since Slurm cancels a job that it may not requeue when a Prolog fails,
// and says nothing of that but in the node's reason. One list of drained nodes serves many jobs.
type PrologInquiry struct {
	Client   Client
	asked    time.Time
	failures []PrologFailure
}

// Examine sets FailedProlog or CancelledByUser, where it can tell. If Slurm does not answer, the cancel stands.
func (p *PrologInquiry) Examine(ctx context.Context, job *Job) {
	if job.Nodes == "" || job.CancelledByUser {
		return
	}
	if complete := job.End.Add(drainDelay); p.asked.Before(complete) {
		Pause(ctx, min(time.Until(complete), drainDelay))
		p.failures, _ = p.Client.PrologFailures(ctx)
		p.asked = time.Now()
	}
	failure := job.LatestIn(p.failures)
	// The node may have been put back since. A sweep is not asked about, since that would take a call for each point.
	if failure == nil && ArrayID(job.ID) == job.ID && p.Client.exitCode(ctx, job.ID) == prologExitCode {
		failure = &PrologFailure{Time: job.End}
	}
	if failure == nil {
		return
	}
	if row := p.Client.Accounted(ctx, job.ID); row != nil && row.CancelledByUser {
		job.CancelledByUser = true
		return
	}
	job.FailedProlog = failure
}

// prologExitCode is how Slurm prints the error number that it keeps as the exit code of a job whose Prolog has failed.
const prologExitCode = "0:54"

// exitCode returns a job's exit code and signal from the controller, or else from accounting, or "".
func (c Client) exitCode(ctx context.Context, id string) string {
	if out, err := c.run(ctx, "scontrol", "-o", "show", "job", id); err == nil {
		return keyValues(out)["ExitCode"]
	}
	ctx, cancel := context.WithTimeout(ctx, sacctTimeout)
	defer cancel()
	out, _ := c.run(ctx, "sacct", "-n", "-P", "-X", "-j", id, "-o", "ExitCode")
	return strings.TrimSpace(out)
}

// Accounted returns accounting's row for a job that Slurm has just ended, or nil if there is none within a few
// seconds. It has the final state, which the controller hides while the job is COMPLETING.
func (c Client) Accounted(ctx context.Context, id string) *Job {
	ctx, cancel := context.WithTimeout(ctx, 6*time.Second)
	defer cancel()
	for {
		jobs, err := c.History(ctx, []string{id})
		if i := slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id && job.Ended() }); i >= 0 {
			return &jobs[i]
		}
		if err != nil || !Pause(ctx, time.Second) {
			return nil
		}
	}
}
