package cluster

// This file has what a site's settings and its administrators do to a job. It needs real Slurm.

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// strictSettings are the slurm.conf lines of Options.Strict, beside accounting and the Prolog.
var strictSettings = []string{
	"TaskPlugin=task/affinity",
	"TaskPluginParam=autobind=cores",
	"MpiDefault=pmi2",
	"PrologFlags=Alloc",
}

// Strict is Real with Options.Strict, for test bodies that take a Start.
func Strict(t testing.TB, options Options) *Cluster {
	t.Helper()
	options.Strict = true
	return Real(t, options)
}

// upAsSite starts slurm-lab with the options that only real Slurm has.
func (c *Cluster) upAsSite() {
	c.t.Helper()
	var settings []string
	if c.options.Strict {
		c.options.Prolog = true
		c.Setenv("LAB_SOCKETS", "2")
		settings = slices.Clone(strictSettings)
	}
	if c.hasQOS() {
		c.options.Accounting = true
		settings = append(settings, "AccountingStorageEnforce=limits,qos")
	}
	if c.options.Prolog {
		settings = append(settings, "Prolog=lab")
	}
	c.up(append(settings, c.options.settings()...))
}

func (c *Cluster) hasQOS() bool { return c.options.Strict && !c.options.NoAccounting }

func (c *Cluster) need(has bool, what string) {
	c.t.Helper()
	if !c.real || !has {
		c.t.Fatal("this needs " + what)
	}
}

// AnyNode, for FailProlog, is the node on which the next Prolog of one of the user's jobs ends.
const AnyNode = "any"

// FailProlog makes the next Prolog that ends on a node fail. Slurm then drains the node.
func (c *Cluster) FailProlog(node string) {
	c.t.Helper()
	c.need(c.options.Prolog, "real Slurm with Options.Prolog or Options.Strict")
	c.must("prolog", node, "fail")
}

// DelayProlog makes each later Prolog on a node take so long. Zero undoes it.
func (c *Cluster) DelayProlog(node string, delay time.Duration) {
	c.t.Helper()
	c.need(c.options.Prolog, "real Slurm with Options.Prolog or Options.Strict")
	c.must("prolog", node, "delay", seconds(delay))
}

// HoldProlog keeps each later Prolog on a node from ending, until ReleaseProlog.
func (c *Cluster) HoldProlog(node string) {
	c.t.Helper()
	c.need(c.options.Prolog, "real Slurm with Options.Prolog or Options.Strict")
	c.must("prolog", node, "hold")
}

// ReleaseProlog undoes HoldProlog.
func (c *Cluster) ReleaseProlog(node string) { c.t.Helper(); c.must("prolog", node, "release") }

// Prologs lists the jobs for which a node has begun its Prolog, oldest first.
func (c *Cluster) Prologs(node string) []string {
	c.t.Helper()
	return strings.Fields(c.ReadFile(filepath.Join(c.dir, "prolog", node+".jobs")))
}

// Drain keeps new jobs off a node.
func (c *Cluster) Drain(node string) {
	c.t.Helper()
	c.Admin("scontrol", "update", "NodeName="+node, "State=DRAIN", "Reason=test")
}

// Undrain undoes Drain, or the drain that follows a failed Prolog.
func (c *Cluster) Undrain(node string) {
	c.t.Helper()
	// A controller that has just been restarted refuses this until it has heard from the node.
	c.Eventually("the controller knows the state of "+node, func() bool {
		return !strings.Contains(c.Admin("scontrol", "show", "node", node), "State=UNKNOWN")
	})
	c.Admin("scontrol", "update", "NodeName="+node, "State=UNDRAIN")
}

// SuspendJob stops a job's processes, as gang scheduling does. Slurm sends TSTP, and STOP two seconds later.
func (c *Cluster) SuspendJob(job string) {
	c.t.Helper()
	c.need(true, "real Slurm")
	c.Admin("scontrol", "suspend", job)
}

// ResumeJob undoes SuspendJob.
func (c *Cluster) ResumeJob(job string) {
	c.t.Helper()
	c.need(true, "real Slurm")
	c.Admin("scontrol", "resume", job)
}

// Requeue requeues a running job as an administrator can, in spite of --no-requeue. Slurm holds
// the job back for two minutes, unless StartNow is called.
func (c *Cluster) Requeue(job string) {
	c.t.Helper()
	c.need(true, "real Slurm")
	c.Admin("scontrol", "update", "JobId="+job, "Requeue=1")
	c.Admin("scontrol", "requeue", job)
}

// StartNow waits until a requeued job is pending, and lifts the delay that Slurm has put on it.
func (c *Cluster) StartNow(job string) {
	c.t.Helper()
	c.WaitForState(job, "PENDING")
	c.Admin("scontrol", "update", "JobId="+job, "StartTime=now")
}

// SetSubmitLimit sets MaxSubmitJobsPerUser in the user's QOS, and returns once the controller enforces it.
func (c *Cluster) SetSubmitLimit(jobs int) {
	c.t.Helper()
	c.need(c.hasQOS(), "real Slurm with Options.Strict")
	limit := strconv.Itoa(jobs)
	enforced := func() bool {
		shown := c.Admin("scontrol", "show", "assoc_mgr", "flags=qos", "qos=normal")
		return strings.Contains(shown, "MaxSubmitJobsPU="+limit+"(")
	}
	if c.Admin("sacctmgr", "-nP", "show", "qos", "normal", "format=MaxSubmitJobsPerUser") == limit {
		return // sacctmgr fails when it has nothing to change
	}
	c.Admin("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser="+limit)
	// The controller shows a user's limits only once that user has asked for a job. This uses up a job id.
	c.Run("sbatch", "--test-only", "--wrap=true")
	c.Eventually("the controller knows the new submit limit", enforced)
}

// WipeController restarts slurmctld with -c. It forgets every job, and counts ids from 1 again.
func (c *Cluster) WipeController() {
	c.t.Helper()
	c.need(true, "real Slurm")
	c.StopController()
	// -c alone would still read the last id from these.
	saved, err := filepath.Glob(filepath.Join(c.dir, "state", "job_state*"))
	c.check(err)
	for _, file := range saved {
		c.check(os.Remove(file))
	}
	c.must("ctld", "start", "-c")
}
