//go:build linux

package process

import (
	"bytes"
	"crypto/rand"
	"os/exec"
	"syscall"
	"testing"
)

func TestFindTellsStepsFromTheBatchStepAndFromOtherJobs(t *testing.T) {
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
	found := Find(mark)
	if len(found) != 2 {
		t.Errorf("found %+v", found)
	}
	for _, p := range found {
		if p.PID != batch && p.PID != task || p.InStep != (p.PID == task) {
			t.Errorf("found %+v; the batch process is %d and the task %d", p, batch, task)
		}
	}
	if chosen := newTree(found).targets(syscall.SIGTERM); len(chosen) != 1 || chosen[0].PID != batch {
		t.Errorf("the signal would go to %+v", chosen)
	}
	if !Kill(t.Context(), mark) || len(Find(mark)) > 0 {
		t.Error("processes are left")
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
		if _, environ, alive := read(cmd.Process.Pid); !alive || !bytes.Contains(environ, []byte(mark)) {
			t.Fatalf("look %d gave %q", look, environ)
		}
	}
}
