package why

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
)

func TestAFailureAfterAStallNamesItAndTheDumps(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "flight-recorder-3"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	attempt := &record.Attempt{Stall: &record.Stall{Message: "rank 5 is at data.py:88", Ranks: []int{5}, Place: "data.py:88"}}
	for reason, isHang := range map[record.Reason]bool{record.WorkerFailed: false, record.TimeLimit: true} {
		f, page := &Failure{Reason: reason}, &terminal.Page{}
		f.addStall(attempt, dir)
		f.showStall(page)
		if text := page.String(); !strings.Contains(text, "rank 5 is at data.py:88") || !strings.Contains(text, dir+"/flight-recorder-*") || f.hung != isHang {
			t.Errorf("%s: a hang is %t, and the text:\n%s", reason, f.hung, text)
		}
	}
}
