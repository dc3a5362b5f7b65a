package task

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestWhichStepsAreKeptApart(t *testing.T) {
	t.Setenv("DISPATCH_ATTEMPT", "")
	t.Setenv("DISPATCH_JOB_IDLE_NODES", "spare")
	for args, apart := range map[string]bool{
		"p": false, "--exact p": false, "-N2 p --exclusive": false, "-N 2 p --gres=gpu:1 --exact": false, "--overlap --exact -G1 p": false,
		"--exclusive p": true, "-n 1 --gres gpu:1 --exact p": true, "--exact -c4 --gpus-per-task=1 p": true,
	} {
		file := filepath.Join(t.TempDir(), "apart")
		out, err := exec.Command("sh", append([]string{"-c", fmt.Sprintf(srunWrapper, file, "echo"), "srun"}, strings.Fields(args)...)...).Output()
		_, missing := os.Stat(file)
		if err != nil || (missing == nil) != apart || strings.Contains(string(out), "--overlap") == apart || !strings.HasSuffix(string(out), " "+args+"\n") {
			t.Errorf("srun %s became %q (%v), and the file: %v", args, out, err, missing)
		}
	}
}

// The supervisor starts sbatch and squeue while it opens an attempt.
func TestTheWrapperRunsAtOnceThoughOtherProgramsAreStarting(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
	for range 30 {
		dir := t.TempDir()
		if err := installWrapper(dir, "#!/bin/sh\necho ran"); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command(filepath.Join(dir, "srun")).Output(); string(out) != "ran\n" {
			t.Fatalf("the wrapper printed %q: %v", out, err)
		}
	}
}

func TestAWrapperThatCannotBeWrittenIsAnError(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("missing/srun", filepath.Join(dir, "srun")); err != nil {
		t.Fatal(err)
	}
	if err := installWrapper(dir, "#!/bin/sh"); err == nil || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}
