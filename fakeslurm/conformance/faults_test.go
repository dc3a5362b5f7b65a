package conformance

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// impatient starts a cluster that is quick to mark a silent node down.
func impatient(t *testing.T, start cluster.Start) *cluster.Cluster {
	return start(t, cluster.Options{Nodes: 3, KillWait: time.Minute, SlurmdTimeout: nodeTimeout(t)})
}

// nodeTimeout is longer on real Slurm, which would take a busy node for a silent one.
func nodeTimeout(t *testing.T) time.Duration {
	if strings.HasPrefix(t.Name(), "TestReal") {
		return 15 * time.Second
	}
	return 200 * time.Millisecond
}

func powerCut(t *testing.T, start cluster.Start) {
	c := impatient(t, start)
	job := probeJob(c, "--no-kill", "--no-kill", "-N3")
	standby := c.MustRun("sbatch", "--parsable", "-d", "afterany:"+job, "--wrap", "true")

	c.Crash("node3")
	expect(t, "processes on node3", len(c.Processes("node3")), 0)
	c.WaitForText("job.out", "Node failure on node3")
	expect(t, "the job", c.JobState(job)+" "+c.JobField(job, "NodeList"), "RUNNING node[1-2]")
	expect(t, "the other task lives", alive(c, "node2", "node2"), true)
	expect(t, "a new step", c.MustRun("srun", "--jobid", job, "--overlap", "-N1", "-n1", "-w", "node2", "echo", "runs"), "runs")
	expect(t, "node3", c.MustRun("sinfo", "-h", "-n", "node3", "-o", "%T"), "down*")
	expect(t, "the standby", c.JobState(standby), "PENDING")

	c.Boot("node3")
	c.Eventually("node3 is back", func() bool { return c.MustRun("sinfo", "-h", "-n", "node3", "-o", "%T") == "idle" })
	c.MustRun("scancel", job)
	for _, name := range []string{"batch", "node1", "node2"} {
		c.WriteFile(name+".stop", "")
	}
	c.WaitForState(standby, "COMPLETED")
	c.AssertClean()
}

func networkCut(t *testing.T, start cluster.Start) {
	c := impatient(t, start)
	job := probeJob(c, "", "-w", "node[1-2]")
	standby := c.MustRun("sbatch", "--parsable", "-d", "afterany:"+job, "-w", "node3", "--wrap", "true")

	c.Cut("node1")
	query := c.OnNode("node1", "squeue")
	expect(t, "squeue fails on node1: "+query.String(), query.Code == 1 && strings.Contains(query.Stderr, "Unable to contact slurm controller"), true)
	c.WaitForText("node2.log", "TERM")
	c.WriteFile("node2.stop", "")
	c.WaitForState(standby, "COMPLETED")
	expect(t, "state", c.JobState(job), "NODE_FAIL")
	expect(t, "node1 got TERM", gotTERM(c, "batch") || gotTERM(c, "node1"), false)
	expect(t, "node1's processes live", alive(c, "node1", "batch") && alive(c, "node1", "node1"), true)

	c.Mend("node1")
	c.Eventually("squeue works on node1", func() bool { return c.OnNode("node1", "squeue").Code == 0 })
}

func siteFaults(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 1, SlurmdTimeout: 300 * time.Second, Conf: []string{"MessageTimeout=2"}})
	job := c.MustRun("sbatch", "--parsable", "--wrap", "exec standin --steps 1000000 --save-every 0")
	step := c.WaitForWorker("out", 0, 1).Step

	c.Pause("node1")
	c.Eventually("the worker has stopped", func() bool { return time.Since(c.Workers("out")[0].LastSeen) > 300*time.Millisecond })
	step = max(step, c.Workers("out")[0].Step)
	c.Resume("node1")
	c.WaitForWorker("out", 0, step+2)

	c.StopController()
	query := c.Run("squeue")
	expect(t, "squeue fails: "+query.String(), query.Code == 1 && strings.Contains(query.Stderr, "Unable to contact slurm controller"), true)
	c.WaitForWorker("out", 0, c.Workers("out")[0].Step+2)
	launch := c.Run("srun", "--jobid", job, "true")
	expect(t, "srun fails: "+launch.String(), launch.Code == 1 && strings.Contains(launch.Stderr, "Unable to confirm allocation"), true)
	c.StartController()
	expect(t, "state", c.JobState(job), "RUNNING")

	submit := []string{"sbatch", "--hold", "--wrap", "true"}
	c.RefuseSubmissions()
	expect(t, "from a node", c.OnNode("node1", submit...).Stderr, "sbatch: error: Batch job submission failed: Access/permission denied\n")
	c.RefuseSubmissionsAfter(1)
	expect(t, "within the limit", c.Run(submit...).Code, 0)
	expect(t, "past the limit", strings.Contains(c.Run(submit...).Stderr, "QOSMaxSubmitJobPerUserLimit"), true)
	c.AcceptSubmissions()
	expect(t, "from a node again", c.OnNode("node1", submit...).Code, 0)

	expect(t, "pending jobs", len(c.Jobs("pending")), 2)
	c.MustRun("sh", "-c", `scancel -u "$(id -un)"`)
	c.AssertClean()
}

func accounting(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 1, Accounting: true})
	failed := c.MustRun("sbatch", "--parsable", "--wrap", "exit 7")
	cancelled := c.MustRun("sbatch", "--parsable", "--hold", "--wrap", "true")
	c.MustRun("scancel", cancelled)
	want := failed + "|FAILED|7:0|node1\n" + cancelled + "|CANCELLED by " + c.MustRun("id", "-u") + "|0:0|None assigned"
	c.Eventually("sacct prints\n"+want, func() bool {
		return c.MustRun("sacct", "-n", "-P", "-X", "-j", failed+","+cancelled+",99999", "-o", "JobID,State,ExitCode,NodeList") == want
	})
}

// unnoticedLoss starts a step on a dead node before Slurm knows of its death.
func unnoticedLoss(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 2, SlurmdTimeout: time.Hour})
	job := probeJob(c, "", "-N2")
	c.Crash("node2")
	launch := c.Run("srun", "--jobid", job, "--overlap", "--no-kill", "-N2", "sleep", "600")
	expect(t, "srun fails: "+launch.String(), launch.Code == 233 && strings.Contains(launch.Stderr, "failed on node node2"), true)
	expect(t, "state", c.JobState(job), "RUNNING")
	expect(t, "the job's output", c.ReadFile("job.out"), "")
}
