package task

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/link"
)

func TestASaveThatIsBeingOverwrittenIsNothingToGoOnFrom(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "ckpt.pt")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(file)
	written := info.ModTime()
	for save, want := range map[link.Checkpoint]bool{
		{Path: dir, Time: written}:                    true,
		{Path: file, Time: written}:                   true,
		{Path: dir, Time: written.Add(-time.Second)}:  false,
		{Path: file, Time: written.Add(-time.Second)}: false,
		{Path: dir + "/removed", Time: written}:       false,
	} {
		if got := isUnchanged(save); got != want {
			t.Errorf("%+v: got %t", save, got)
		}
	}
}

func TestTheJobsOwnVariablesAreKept(t *testing.T) {
	dir := t.TempDir()
	recorder := []string{
		"TORCH_FR_BUFFER_SIZE=2000",
		"TORCH_NCCL_DEBUG_INFO_TEMP_FILE=/attempt/flight-recorder-", "TORCH_FR_DUMP_TEMP_FILE=/attempt/flight-recorder-",
	}
	own := []string{"DISPATCH_STACKS=off", "TORCH_FR_BUFFER_SIZE=0", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE=/mine"}
	for _, c := range []struct{ before, after []string }{
		{nil, append([]string{"PYTHONPATH=" + dir + "/python/."}, recorder...)},
		{[]string{"PYTHONPATH=src"}, append([]string{"PYTHONPATH=" + dir + "/python:src"}, recorder...)},
		{own, own},
	} {
		b := base{Job: Job{Dir: dir, Session: shell.Session{Env: c.before}}, dir: "/attempt"}
		b.offerStacks()
		b.offerFlightRecorder()
		if !slices.Equal(b.Session.Env, c.after) {
			t.Errorf("from %q: got %q, want %q", c.before, b.Session.Env, c.after)
		}
	}
}
