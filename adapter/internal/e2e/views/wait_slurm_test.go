//go:build slurm

package views

import (
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestWaitOutlastsACacheThatHidesTheRecords(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 1, Cache: 20 * time.Second, KillWait: time.Second})
	u.submit("early", `
resources: {partition: scavenge}
sbatch: [--hold]
recovery: {maxJobs: 2}
command: if [ -e once ]; then exit; fi; touch once; sleep 600
`)
	u.sees("dispatch status early", 0, "pending") // from now on the login node finds the unit's folder missing
	u.MustRun("scontrol", "release", "1")
	u.Eventually("the standby is queued", func() bool { return u.Exists("once") && len(u.Jobs("PENDING")) == 1 })
	u.Preempt("1")
	u.sees("dispatch wait early", 0, "succeeded")
}
