//go:build slurm

package cluster

import (
	"strings"
	"testing"
	"time"
)

// Other tests rely on the strict site being strict, and on its faults being real.
func TestTheStrictSiteAndItsFaults(t *testing.T) {
	c := Strict(t, Options{Nodes: 2, KillWait: time.Second})
	submit := func(args ...string) string {
		return c.MustRun(append([]string{"sbatch", "--parsable", "--no-requeue"}, args...)...)
	}

	submit("--wait", "-c8", "-o", "task", `--wrap=srun -n1 -c1 sh -c 'echo $PMI_RANK $(nproc)'`)
	if task := c.ReadFile("task"); task != "0 1\n" {
		t.Errorf("a task has the MPI rank and CPU count %q, want rank 0 and one CPU", task)
	}
	// The machine may have fewer cores than the task.
	if mask := c.MustRun("srun", "-c16", "printenv", "SLURM_CPU_BIND_LIST"); mask != "0xFFFF" {
		t.Errorf("a task with 16 CPUs is bound to %q", mask)
	}
	if node := c.MustRun("scontrol", "show", "node", "node1"); !strings.Contains(node, "gpu:2g.20gb:2(S:1)") {
		t.Errorf("the GPUs are not tied to sockets:\n%s", node)
	}

	if made := c.OnNode("node1", "touch", "/dev/shm/own"); made.Code != 0 || c.OnNode("node2", "test", "-e", "/dev/shm/own").Code == 0 {
		t.Errorf("node1 has no /dev/shm of its own: %v", made)
	}

	c.FailProlog("node2")
	c.WaitForState(submit("-w", "node2", "--wrap=sleep 600"), "CANCELLED")
	if reasons := c.MustRun("sinfo", "-hR"); !strings.Contains(reasons, "Prolog error") {
		t.Errorf("node2 was not drained for its Prolog: %q", reasons)
	}
	c.StopController()
	c.StartController()
	c.Undrain("node2")

	c.DelayProlog("node2", 3*time.Second)
	submitted := time.Now()
	job := submit("-w", "node2", "--wrap=echo start ${SLURM_RESTART_COUNT:-0} >>log; sleep 600")
	c.WaitForText("log", "start 0")
	if took := time.Since(submitted); took < 3*time.Second {
		t.Errorf("the job started after %v, before its Prolog can have ended", took)
	}
	c.DelayProlog("node2", 0)

	c.SetSubmitLimit(1)
	if result := c.Run("sbatch", "--wrap=true"); !strings.Contains(result.Stderr, "QOSMaxSubmitJobPerUserLimit") {
		t.Errorf("a second job was not refused: %v", result)
	}

	c.SuspendJob(job)
	c.WaitForState(job, "SUSPENDED")
	c.ResumeJob(job)
	c.WaitForState(job, "RUNNING")
	c.Requeue(job)
	c.StartNow(job)
	c.WaitForText("log", "start 1")

	c.WipeController()
	if id := submit("--wait", "--wrap=true"); id != "1" {
		t.Errorf("the first job after a wipe has the id %s", id)
	}
}
