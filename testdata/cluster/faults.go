package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Crash cuts a node's power: its processes fall silent, and Slurm notices after SlurmdTimeout.
func (c *Cluster) Crash(node string) { c.t.Helper(); c.must("crash", node) }

// Boot brings a crashed node back, empty.
func (c *Cluster) Boot(node string) { c.t.Helper(); c.must("boot", node) }

// Cut unplugs a node's network, and its processes live on. On the fake that parts it from
// Slurm only: the programs' own connections still work.
func (c *Cluster) Cut(node string) { c.t.Helper(); c.must("cut", node) }

// Mend undoes Cut.
func (c *Cluster) Mend(node string) { c.t.Helper(); c.must("mend", node) }

// Pause stops every process of a node, Slurm's too.
func (c *Cluster) Pause(node string) { c.t.Helper(); c.must("pause", node) }

// Resume undoes Pause.
func (c *Cluster) Resume(node string) { c.t.Helper(); c.must("resume", node) }

// StopController takes slurmctld away. Running jobs go on.
func (c *Cluster) StopController() { c.t.Helper(); c.must("ctld", "stop") }

// StartController undoes StopController.
func (c *Cluster) StartController() { c.t.Helper(); c.must("ctld", "start") }

// Kill signals one of the user's processes, by the pid that it has on its node.
func (c *Cluster) Kill(node string, pid int, signal syscall.Signal) {
	c.t.Helper()
	c.must("on", node, "sh", "-c", fmt.Sprintf("kill -%d %d", signal, pid))
}

// Preempt preempts a running job of the partition "scavenge", and returns once its grace has
// begun. Real Slurm preempts the other scavenge jobs on its batch node too.
func (c *Cluster) Preempt(job string) {
	c.t.Helper()
	if !c.real {
		c.must("preempt", job)
		return
	}
	if partition := c.JobField(job, "Partition"); partition != "scavenge" {
		c.t.Fatalf("cannot preempt job %s: its partition is %q, not scavenge", job, partition)
	}
	// This starts, and so ends, as soon as the victim has gone.
	c.Admin("sbatch", "--partition=urgent", "--exclusive", "--nodelist="+c.JobField(job, "BatchHost"),
		"--job-name=urgent", "--output=/dev/null", "--wrap=true")
	c.Eventually("job "+job+" is preempted", func() bool {
		return c.JobField(job, "PreemptTime") != "N/A" || c.JobState(job) != "RUNNING"
	})
}

// SetTimeLimit changes a job's limit, up or down. Slurm rounds it up to a whole minute.
func (c *Cluster) SetTimeLimit(job string, limit time.Duration) {
	c.t.Helper()
	c.Admin("scontrol", "update", "JobId="+job, fmt.Sprintf("TimeLimit=0:%d", int(limit.Seconds())))
}

// ExpireAt moves a running job's end to a moment, rounded up to a second. The fake enforces it
// on time, and real Slurm up to 30 s late. Slurm refuses a moment that has passed when the order
// reaches it; the job then ends as soon as an order can get there.
func (c *Cluster) ExpireAt(job string, end time.Time) {
	c.t.Helper()
	for {
		end = end.Add(time.Second - 1).Truncate(time.Second)
		sent := time.Now()
		result := c.Finish(c.verb("admin", "scontrol", "update", "JobId="+job, "EndTime="+end.Local().Format("2006-01-02T15:04:05")))
		if result.Code == 0 {
			return
		} else if !strings.Contains(result.Stderr, "Invalid time specified") || time.Now().Before(end) {
			c.t.Fatalf("cannot move the end of job %s: %v", job, result)
		}
		end = time.Now().Add(2 * time.Since(sent))
	}
}

// CutLimit is ExpireAt, and has the job's supervisor ask Slurm now, and not at its next poll.
// If the job has only just started, leave it more than its grace plus three seconds. Its supervisor may not have seen
// the old limit yet, and a job that seems to have started too short for its grace saves only at half time.
func (c *Cluster) CutLimit(job string, end time.Time) {
	c.t.Helper()
	c.ExpireAt(job, end)
	c.MustRun("scancel", "--batch", "--signal=CONT", job)
}

// RefuseSubmissions makes the site refuse sbatch from compute nodes, and so from inside jobs.
func (c *Cluster) RefuseSubmissions() {
	c.t.Helper()
	c.allowFrom("login")
}

// RefuseSubmissionsAfter makes the site accept n more calls of sbatch, then refuse as a QOS's
// submit limit does. On real Slurm a wrapper on PATH does the refusing.
func (c *Cluster) RefuseSubmissionsAfter(n int) {
	c.t.Helper()
	if !c.real {
		c.Inject("submit-limit", strconv.Itoa(n))
		return
	}
	c.check(os.RemoveAll(filepath.Join(c.Bin(), "sbatch")))
	sbatch := c.MustRun("sh", "-c", "command -v sbatch")
	tickets := c.MustRun("mktemp", "-d", filepath.Join(c.Home(), ".tickets.XXXXXX"))
	c.WriteFile(filepath.Join(c.Bin(), "sbatch"), fmt.Sprintf(`#!/bin/bash
[[ " $* " != *" --test-only "* && $1 != --version ]] || exec %[1]q "$@"
for ((i = 0; i < %[2]d; i++)); do mkdir %[3]q/$i 2>/dev/null && exec %[1]q "$@"; done
echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)" >&2
exit 1
`, sbatch, n, tickets))
}

// AcceptSubmissions undoes both kinds of refusal.
func (c *Cluster) AcceptSubmissions() {
	c.t.Helper()
	c.allowFrom("ALL")
	if c.real {
		c.check(os.RemoveAll(filepath.Join(c.Bin(), "sbatch")))
	} else {
		c.Inject("submit-limit", "off")
	}
}

func (c *Cluster) allowFrom(hosts string) {
	c.t.Helper()
	for partition := range strings.FieldsSeq("batch scavenge urgent") {
		c.Admin("scontrol", "update", "PartitionName="+partition, "AllocNodes="+hosts)
	}
}

// Inject sets a fault that only the fake has; the value "off" clears it.
//
//	sbatch-timeout N   the next N submissions time out, and their jobs exist
//	sbatch-lost N      the next N submissions time out, and their jobs do not exist
//	submit-limit N     N more submissions are accepted
//	banner TEXT        sbatch prints TEXT before the id
//	cluster NAME       sbatch --parsable prints ID;NAME, and the jobs are seen only with -M NAME
//	state JOB=WORD     queries give WORD as the job's state
//	sacct late|down    sacct has no rows, or fails
func (c *Cluster) Inject(fault, value string) {
	c.t.Helper()
	if c.real {
		c.t.Fatalf("only the fake has the fault %q", fault)
	}
	c.must("inject", fault, value)
}
