package allocation

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReadNotice(t *testing.T) {
	for line, want := range map[string]Notice{
		"srun: error: n1: task 3: Exited with exit code 42":           {Failed: true, Node: "n1", Task: 3, Code: 42},
		"srun: error: n1: tasks 4-6,9: Killed":                        {Failed: true, Node: "n1", Task: 4, Code: 137},
		"srun: error: n1: task 0: Segmentation fault (core dumped)":   {Failed: true, Node: "n1", Code: 139},
		"srun: error: n1: task 0: Out Of Memory":                      {Failed: true, Node: "n1", OutOfMemory: true},
		"srun: error: Node failure on n[2-3]":                         {Dead: []string{"n2", "n3"}},
		"slurmstepd: error: *** STEP 5.0 ON n1 CANCELLED AT noon ***": {},
	} {
		if got, ok := ReadNotice(line); !ok || !cmp.Equal(want, got) {
			t.Errorf("%s: got %+v, %v", line, got, ok)
		}
	}
	if _, ok := ReadNotice("I read of a Node failure on n2"); ok {
		t.Error("a program's line was taken for Slurm's")
	}
}

func TestCPUsByNode(t *testing.T) {
	env := map[string]string{"SLURM_JOB_NODELIST": "n[1-3],m", "SLURM_JOB_CPUS_PER_NODE": "7,4(x2),1"}
	if diff := cmp.Diff(map[string]int{"n1": 7, "n2": 4, "n3": 4, "m": 1}, CPUsByNode(func(name string) string { return env[name] })); diff != "" {
		t.Error(diff)
	}
}
