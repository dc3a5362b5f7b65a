package allocation

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher"
)

func TestGPUsPerNode(t *testing.T) {
	for env, want := range map[string]string{
		"GPUS_PER_NODE=4":                             "",
		"GPUS_PER_TASK=1 TASKS_PER_NODE=4(x2)":        "4",
		"GPUS_PER_TASK=a100:2 TASKS_PER_NODE=3(x2),2": "a100:4",
		"GPUS=a100:8 GPUS_ON_NODE=4 JOB_NUM_NODES=2":  "a100:4",
		"GPUS=4 GPUS_ON_NODE=3 JOB_NUM_NODES=2":       "",
		"GPUS_PER_TASK=a:1,b:1 TASKS_PER_NODE=2(x2)":  "",
	} {
		values := map[string]string{}
		for entry := range strings.FieldsSeq(env) {
			name, value, _ := strings.Cut(entry, "=")
			values["SLURM_"+name] = value
		}
		if got := gpusPerNode(func(name string) string { return values[name] }); got != want {
			t.Errorf("%s: got %q; want %q", env, got, want)
		}
	}
}

func TestExplainStep(t *testing.T) {
	for stderr, want := range map[string]launcher.StepFailure{
		"srun: error: Node failure on n[1-2]\n":                                                                     {Dead: []string{"n1", "n2"}},
		"srun: error: Task launch for StepId=1.0 failed on node n3: Communication connection failure":               {Dead: []string{"n3"}},
		"srun: error: Unable to confirm allocation for job 1: Unable to contact slurm controller (connect failure)": {RetryFor: 10 * time.Minute},
		"srun: error: Unable to create step for job 4: Memory required by task is not available":                    {RetryFor: 30 * time.Second},
		"srun: unrecognized option '--x'":                                                                           {Refused: true},
		"srun: error: Slurm job 1 has expired":                                                                      {},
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

func TestGPUsCountedAmongATasksResources(t *testing.T) {
	for tres, want := range map[string]string{
		"gres/gpu:a100=1": "a100:4", "cpu=8,gres/gpu=2": "8", "gres:gpu:a100:1": "a100:4", "cpu=8": "", "gres/gpumem=4": "", "gres/gpu:a=1,gres/gpu:b=1": "",
	} {
		env := map[string]string{"SLURM_TRES_PER_TASK": tres, "SLURM_TASKS_PER_NODE": "4(x2)"}
		if got := gpusPerNode(func(name string) string { return env[name] }); got != want {
			t.Errorf("%s: a node's step asks for %q, want %q", tres, got, want)
		}
	}
}
