//go:build slurm

package signals

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// launchAlone submits the launcher with no supervisor, so that no second attempt can hide the loss of the first.
// Its workers wait at step 2 until the file "go" exists.
func launchAlone(c *cluster.Cluster, keys string) (job string) {
	c.WriteFile("launch.yaml", "train: {command: [standin, --dir, out, --wait, '2:go'], procsPerNode: 1, "+keys+"}")
	return c.MustRun("sbatch", "--parsable", "-N2", "-o", "log", "--wrap", `launch train; echo "exit $?."`)
}

func finishesAlone(t *testing.T, c *cluster.Cluster, note string) {
	c.WriteFile("go", "")
	if log := c.WaitForText("log", "exit "); !strings.Contains(log, "exit 0.") || !strings.Contains(log, note) {
		t.Errorf("the attempt failed, or did not say %q:\n%s", note, log)
	}
}

func TestTheLauncherWaitsForASlowProlog(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 2, Prolog: true})
	c.DelayProlog("node2", 20*time.Second)
	launchAlone(c, "lease: 10s")
	finishesAlone(t, c, "for node2; a Prolog")
}

func TestTheLauncherOutlivesASuspension(t *testing.T) {
	t.Parallel()
	for _, tracker := range []string{"cgroup", "linuxproc", "pgid"} {
		t.Run(tracker, func(t *testing.T) {
			t.Parallel()
			c := cluster.Real(t, cluster.Options{Nodes: 2, Proctrack: tracker})
			job := launchAlone(c, "lease: 6s, hangTimeout: 15s")
			c.WaitForWorker("out", 1, 2)
			c.SuspendJob(job)
			time.Sleep(20 * time.Second)
			for _, worker := range c.Workers("out") {
				if still := time.Since(worker.LastSeen); still < 10*time.Second {
					t.Errorf("rank %d ran %v ago, in a suspended job", worker.Rank, still)
				}
			}
			c.ResumeJob(job)
			time.Sleep(2 * time.Second) // for a wrong verdict to show itself
			finishesAlone(t, c, "as when a job is suspended")
		})
	}
}

// sharedMemory's first rank holds a named segment, and its last crashes once.
const sharedMemory = `import os, re, signal, sys, time
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
rank, last = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)) - 1
if rank == 0:
    memory = SharedMemory(os.environ["DISPATCH_RUN"], create=True, size=1)
    # Python's tracker, which frees the segment, has started once it ignores TERM.
    tracker = f"/proc/{resource_tracker._resource_tracker._pid}/status"
    while not int(re.search(r"SigIgn:\s*(\w+)", open(tracker).read())[1], 16) >> signal.SIGTERM - 1 & 1:
        time.sleep(0.05)
    open("held", "w")
while not os.path.exists("held"):
    time.sleep(0.05)
if not os.environ["DISPATCH_ATTEMPT"].endswith(".1"):
    sys.exit(0)
time.sleep(1 if rank == last else 600)
os._exit(3)
`

func TestPythonsSharedMemoryIsFreeAfterARestart(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	for i, work := range []string{"launch: {train: {command: [python3, p.py], procsPerNode: 2}}", "command: [python3, p.py]"} {
		dir := fmt.Sprint("memory", i)
		c.WriteFile(dir+"/p.py", sharedMemory)
		c.WriteFile(dir+"/job.yaml", "recovery: {retries: 1}\n"+work)
		run := c.MustRun("sh", "-c", "cd "+dir+" && dispatch submit job.yaml")
		if result := c.Run("dispatch", "wait", run); result.Code != 0 {
			t.Errorf("%s: %v", work, result)
		}
	}
}
