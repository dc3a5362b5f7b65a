package report

import (
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/link"
)

func TestWorkInATornSaveIsLost(t *testing.T) {
	// The saves that attempt makes all have one path, as those do that are written in place.
	tearing := func(a record.Attempt, path string) record.Attempt {
		a.Progress.Torn = []string{path}
		return a
	}
	refused := attempt(40, 40, record.BadConfig, 0)
	refused.Progress = link.Progress{Skipped: []link.Skipped{{Reason: "it is truncated"}}}
	crashed := attempt(0, 40, record.WorkerFailed, 0, 10, 20, 30)
	for name, c := range map[string]struct {
		attempts []record.Attempt
		worked   time.Duration
	}{
		"the restart is refused":       {[]record.Attempt{crashed, refused}, 0},
		"there is no restart":          {[]record.Attempt{tearing(crashed, "")}, 0},
		"a later attempt tears it":     {[]record.Attempt{crashed, tearing(attempt(40, 60, record.Cancelled, 30, 50), "")}, 0},
		"a save of its own is torn":    {[]record.Attempt{tearing(crashed, "next")}, 30},
		"it is put back from a backup": {[]record.Attempt{tearing(crashed, ""), refused, attempt(40, 50, record.Succeeded, 30)}, 40},
		"the work finishes":            {[]record.Attempt{tearing(attempt(0, 40, record.Succeeded, 0, 30), "")}, 40},
	} {
		totals := totalsOf(timeline(&status.Unit{Jobs: []record.Job{job(1, 0, c.attempts...)}}, nil, true, at(99)))
		if got := totals.Seconds[Work]; got != (c.worked * time.Minute).Seconds() {
			t.Errorf("%s: %v minutes count as work, want %d", name, got/60, c.worked)
		}
	}
}
