package allocation

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher"
)

func TestExplainStep(t *testing.T) {
	for stderr, want := range map[string]launcher.StepFailure{
		"srun: error: Node failure on n[1-2]\n":                                                                          {Dead: []string{"n1", "n2"}},
		"srun: error: Task launch for StepId=1.0 failed on node n3: Communication connection failure":                    {Dead: []string{"n3"}},
		"srun: error: Unable to confirm allocation for job 1: Unable to contact slurm controller (connect failure)":      {RetryFor: 10 * time.Minute},
		"srun: error: Unable to create step for job 4: Memory required by task is not available":                         {RetryFor: 30 * time.Second},
		"srun: error: Unable to create step for job 4: Rate limit exceeded, please retry later":                          {RetryFor: 10 * time.Minute},
		"srun: error: Unable to confirm allocation for job 1: Controller is in standby mode, try a different controller": {RetryFor: 10 * time.Minute},
		"srun: error: Unable to create step for job 4: Connection forced closed by quiesce timeout":                      {RetryFor: 10 * time.Minute},
		"srun: unrecognized option '--x'":      {Refused: true},
		"srun: error: Slurm job 1 has expired": {},
	} {
		if diff := cmp.Diff(want, Scheduler{}.Explain(stderr)); diff != "" {
			t.Errorf("%s:\n%s", stderr, diff)
		}
	}
}

func TestAllocationNodes(t *testing.T) {
	t.Setenv("SLURM_JOB_NODELIST", "n[1-3]")
	t.Setenv("SLURMD_NODENAME", "n2")
	t.Setenv("SLURM_STEP_NUM_TASKS", "")
	if nodes, err := (Scheduler{}).Nodes(); err != nil || strings.Join(nodes, " ") != "n2 n1 n3" {
		t.Errorf("got %q, %v", nodes, err)
	}
	t.Setenv("SLURM_STEP_NUM_TASKS", "3")
	if _, err := (Scheduler{}).Nodes(); err == nil || !strings.Contains(err.Error(), "remove the srun") {
		t.Errorf("under srun: %v", err)
	}
}
