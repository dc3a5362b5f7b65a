package roles

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func testARangeShrinksAndGrows(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 4, SlurmdTimeout: 30 * time.Second})
	// Another job holds a node, so the first gets less than it may.
	other := s.MustRun("sbatch", "--parsable", "--exclusive", "--nodelist=node4", "--time=30", "--output=/dev/null", "--wrap", "sleep 1800")
	s.WaitForState(other, "RUNNING")
	s.submit(`resources: {nodes: 2-4, time: 30m}
recovery: {lease: 10s}
signal: {grace: 56s}
launch:
  train: {command: [noted, standin, --dir, out, --steps, 12, --save-every, 5, --save-on, TERM, --wait, "7:go"]}
  checkpoint: {root: out, ` + standinSaves + `}`)
	s.Crash(s.WaitForWorker("out", 2, 7).Node)
	s.awaitLines("the number of nodes changes from 3 to 2", 1)
	s.Eventually("the smaller attempt trains", func() bool {
		workers := s.Workers("out")
		return len(workers) == 5 && workers[3].Step == 7 && workers[4].Step == 7
	})
	s.MustRun("scancel", other)
	// Slurm frees a job's nodes one by one, and would start the next with the first two.
	queued := s.Jobs("PENDING")
	s.MustRun("scontrol", "hold", strings.Join(queued, ","))
	s.CutLimit(s.unit().SlurmJob, time.Now().Add(time.Minute))
	s.Eventually("the live nodes are free", func() bool {
		return s.MustRun("sinfo", "-h", "-N", "-p", "batch", "-n", "node1,node2,node4", "-o", "%T") == "idle\nidle\nidle"
	})
	s.MustRun("scontrol", "release", strings.Join(queued, ","))
	s.awaitLines("the number of nodes changes from 2 to 3", 1)
	s.WriteFile("go", "")
	u := s.finish(0, "node-lost time-limit succeeded")
	s.same("the Slurm job of the smaller attempt", u.Attempts[0].SlurmJob, u.Attempts[1].SlurmJob)
	s.same("the last nodes", "node1 node2 node4", strings.Join(u.Attempts[2].Nodes, " "))
	s.same("the digest", cluster.Digest(12), s.Final("out").Digest)
	s.holds(s.MustRun("dispatch", "status", s.run), "from 3 to 2 nodes in attempt 2", "from 2 to 3 nodes in attempt 3")
	s.AssertNoOverlap("out")
}

// Under --no-kill Slurm would hold the job for ever.
func testARangeLosesItsBatchNode(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 3, SlurmdTimeout: 30 * time.Second})
	s.submit(`resources: {nodes: 1-3}
recovery: {lease: 10s}
command: [srun, --ntasks-per-node=1, noted, sh, -c, 'echo "$SLURM_NNODES" >>sizes; until [ -e go ]; do sleep 0.1; done']
checkpoint: {root: out, framework: hf}`)
	s.WaitForText("sizes", "3\n3\n3\n")
	s.WaitForWatcher(s.run, "node3", 1)
	s.Crash("node3")
	s.WaitForText("sizes", "2\n2\n")
	s.WaitForWatcher(s.run, "node2", 2)
	s.Crash("node1")
	s.WaitForText("sizes", "1\n")
	s.WriteFile("go", "")
	s.finish(0, "node-lost node-lost succeeded")
}
