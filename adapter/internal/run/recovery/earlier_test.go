package recovery

import (
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

func TestWhatEarlierAttemptsProve(t *testing.T) {
	attempts := []record.Attempt{
		{},
		{Progress: link.Progress{ResumedFrom: &link.Checkpoint{Path: "/a/1"}}},
		{Progress: link.Progress{Started: time.Now(), Published: []link.Checkpoint{{Path: "/b/1"}, {Path: "/b/2"}}}},
	}
	if Worked(attempts[:2]) || !Worked(attempts) || !slices.Equal(Saved(attempts), []string{"/a/1", "/b/2"}) {
		t.Errorf("worked: %v, then %v; saved: %q", Worked(attempts[:2]), Worked(attempts), Saved(attempts))
	}
}

func TestAMissingProgramIsNotTheCheckpointsFault(t *testing.T) {
	for code, want := range map[int]int{1: 1, 127: 0} {
		attempt := record.Attempt{
			Progress: link.Progress{ResumedFrom: &link.Checkpoint{Path: "/a/1"}}, Ending: &record.Ending{Reason: record.WorkerFailed, ExitCode: &code},
		}
		if avoid, _ := Fallback(plan.Recovery{}, []record.Attempt{attempt, attempt}); len(avoid) != want {
			t.Errorf("after code %d twice, %v is avoided", code, avoid)
		}
	}
}
