package remote

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

func TestASubmitThatWasAskedAboutCannotBegin(t *testing.T) {
	home := record.Home(t.TempDir())
	for range 2 {
		check(t, awaitSubmit(home, "abc", time.Hour))
	}
	if _, err := claimSubmit(home, "abc"); err == nil {
		t.Error("the submit begins after the user was told that there is none")
	}
}

func TestWhatHasBecomeOfASubmit(t *testing.T) {
	for want, round := range map[string]*record.Round{
		"fit-abc<nil>":          {Number: 1, Complete: true},
		"is cancelled: refused": {Number: 1, Complete: true, Error: "refused"},
		"has died":              {Number: 1},
		"nothing was submitted": nil,
	} {
		home := record.Home(t.TempDir())
		unclaim, err := claimSubmit(home, "abc")
		check(t, err)
		run := &record.Run{ID: "fit-abc", Stages: []record.Stage{{}}}
		if check(t, home.ClaimRun(run)); round != nil {
			check(t, run.ClaimRound(1))
			check(t, run.Save())
			check(t, run.SaveRound(round))
		}
		check(t, awaitSubmit(home, "abc", 0)) // its claim is no longer renewed in time
		unclaim()
		got, err := submitted(home, "abc")
		if err == nil {
			got += "<nil>"
		} else {
			got += err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
