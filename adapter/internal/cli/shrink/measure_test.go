package shrink

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestJobMemory(t *testing.T) {
	const ours = "SLURM_JOB_ID=7\x00SLURMD_NODENAME=a\x00"
	proc := t.TempDir()
	for pid, p := range map[string]struct{ parent, environ, rollup string }{
		"10": {"1", ours, "Rss: 900 kB\nPss: 1 kB\nPss_Anon: 800 kB\n"},
		"11": {"10", "a title that overwrote the environment", "Pss: 2 kB\n"},
		"12": {"11", ours, ""}, // a kernel without smaps_rollup
		"20": {"1", "SLURM_JOB_ID=77\x00SLURMD_NODENAME=a\x00", "Pss: 100 kB\n"},
	} {
		dir := filepath.Join(proc, pid)
		write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
		if err := errors.Join(os.Mkdir(dir, 0o700), write("status", "PPid:\t"+p.parent+"\nVmRSS:\t4 kB\n"), write("environ", p.environ), write("smaps_rollup", p.rollup)); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := jobMemory(proc, "7", "a"); got != 7<<10 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}
