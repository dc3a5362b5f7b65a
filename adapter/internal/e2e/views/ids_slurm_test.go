//go:build slurm

package views

import (
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestJobsThatInheritARunsIDsAreLeftAlone(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Accounting: true, KillWait: time.Second})
	u.submit("lost", "recovery: {maxJobs: 2}\n"+waits)
	u.awaits("dispatch status lost --json", `"standby": "2"`)
	u.submit("held", "sbatch: [--hold]\n"+waits)
	u.Crash("node1")
	u.WipeController()
	u.sees(`sbatch -w node2 --wrap 'sleep 600'; sbatch -H --wrap true; sbatch -w node2 --wrap 'exit 3'`, 0, "job 1\n", "job 2\n", "job 3\n")
	u.WaitForState("1", "RUNNING")
	u.awaits("sacct -n -j 3", "FAILED")

	u.sees("dispatch status lost --json", 0, `"state": "unknown"`, `"done": true`)
	u.sees("dispatch wait held", 1, "left the queue", "!FAILED")
	u.sees("dispatch shell lost -- touch entered", 64, "has no node now")
	u.sees("dispatch shrink lost --mem 1G", 64, "has no node now")
	u.sees("dispatch cancel lost && dispatch cancel held", 0)
	u.sees("squeue -h -o '%i %T'", 0, "1 RUNNING", "2 PENDING")

	replacedComment(u)
}
