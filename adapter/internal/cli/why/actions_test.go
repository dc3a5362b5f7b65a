package why

import (
	"slices"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

func TestTheLastActionTakesNothingFromTheUsersText(t *testing.T) {
	const setup = "setup failed with exit code 1 at line 1: if true; then false; fi"
	for _, c := range []struct {
		attempt, final string
		laterJob       bool
		want           string
	}{
		{"out of time", setup, true, "went on in Slurm job 2"},
		{"out of time", setup, false, "stopped"},
		{"a; b failed", "a; b failed", false, "stopped"},
		{"a; b failed", "a; b failed; gave up; for good", false, "stopped; gave up; for good"},
	} {
		attempt := record.Attempt{Number: 1, Ending: &record.Ending{Reason: record.TimeLimit, Message: c.attempt}}
		unit := &status.Unit{
			Outcome: status.Outcome{State: status.Failed, Done: true, Message: c.final},
			Jobs:    []record.Job{{SlurmJob: "1", Worked: true, Attempts: []record.Attempt{attempt}}},
		}
		if c.laterJob {
			unit.Jobs = append(unit.Jobs, record.Job{SlurmJob: "2", Worked: true})
		}
		if got := actions(unit); !slices.Equal(got, []string{"attempt 1 (time-limit): " + c.want}) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
