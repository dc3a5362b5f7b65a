package shrink

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestMemoryOf(t *testing.T) {
	procfs := t.TempDir()
	for pid, rollup := range map[string]string{
		"10": "Rss: 900 kB\nPss: 1 kB\nPss_Anon: 800 kB\n",
		"11": "Pss: 2 kB\n",
		"12": "", // a kernel without smaps_rollup
	} {
		dir := filepath.Join(procfs, pid)
		write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
		if err := errors.Join(os.Mkdir(dir, 0o700), write("status", "VmRSS:\t4 kB\n"), write("smaps_rollup", rollup)); err != nil {
			t.Fatal(err)
		}
	}
	if got := memoryOf(procfs, []int{10, 11, 12, 13}); got != 7<<10 {
		t.Errorf("got %d", got)
	}
}
