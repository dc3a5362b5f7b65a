//go:build slurm

package supervisor_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// The other cases depend on nothing that Slurm does.
func TestOwnCheckpointSectionOnRealSlurm(t *testing.T) {
	running := make(chan struct{}, 3)
	world{start: cluster.Strict, second: time.Second}.play(t, append(slices.Clone(checkpointCases[:3]), ownTorchrun), func(t *testing.T) {
		running <- struct{}{}
		t.Cleanup(func() { <-running })
	})
}

var ownTorchrun = faultCase{name: "a script's own torchrun is killed in a save", play: func(s *scene) {
	words, rule := realProgram(s.Cluster, false)
	job := func(dir, fault string) string {
		return fmt.Sprintf(`resources: {nodes: 2}
env: {OMP_NUM_THREADS: 1}
checkpoint: {root: %s, resumeFlag: --resume, %s}
command: |
  head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
  srun --kill-on-bad-exit=1 bash -c 'exec torchrun --nnodes 2 --node-rank "$SLURM_NODEID" --master-addr "$0" --no-python "$@"' \
    "$head" %s --dir %[1]s --steps 20 %[4]s "$@"`, dir, rule, words, fault)
	}
	s.submit(job("whole", ""))
	s.ends(0, status.Succeeded, "succeeded")
	s.submit(job("out", "--crash-in-save 0@15"))
	s.ends(0, status.Succeeded, "worker-failed", "succeeded")
	if got, want := s.Final("out"), s.Final("whole"); got.Digest != want.Digest || got.ResumedFrom != 10 {
		s.t.Errorf("it ended with %+v, and with %+v without the fault", got, want)
	}
	s.contains("the log", s.log(), "skipped "+s.Path("out/checkpoint-15"))
	s.AssertNoOverlap("out")
}}
