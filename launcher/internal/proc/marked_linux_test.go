package proc

import (
	"crypto/rand"
	"os/exec"
	"testing"
)

func TestFindMarkedTellsStepsFromTheBatchStepAndFromOtherJobs(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	mark := "MARK=" + rand.Text()
	start := func(env ...string) int {
		cmd := exec.CommandContext(t.Context(), "sleep", "600")
		cmd.Env = append(env, mark)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() })
		return cmd.Process.Pid
	}
	batch := start("SLURM_JOB_ID=7", "SLURM_STEP_ID=-5")
	task := start("SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1")
	start("SLURM_JOB_ID=8")
	found := FindMarked(mark)
	if len(found) != 2 {
		t.Errorf("found %+v", found)
	}
	for _, p := range found {
		if p.PID != batch && p.PID != task || p.InStep != (p.PID == task) {
			t.Errorf("found %+v; the batch process is %d and the task %d", p, batch, task)
		}
	}
}

func TestAProcessIsFoundInTheMiddleOfAnExec(t *testing.T) {
	mark := "MARK=" + rand.Text()
	const again = `exec sh -c "$0" "$0"`
	cmd := exec.CommandContext(t.Context(), "sh", "-c", again, again)
	cmd.Env = []string{mark}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for look := range 300 {
		if _, environ := inspect(cmd.Process.Pid); !environ.Has(mark) {
			t.Fatalf("look %d gave %q", look, environ)
		}
	}
}
