package coordinator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/internal/agent"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

func resultOf(attempt Attempt) (result link.Result) {
	attempt.Conclude = func(r link.Report) { result = *r.Result }
	Run(attempt)
	return result
}

func TestANodeThatCannotConnectAfterAGoodAttemptIsLost(t *testing.T) {
	attempt := attemptOn(2)
	attempt.Brief.Worked = true
	attempt.Agents = func(_ <-chan struct{}, _ wire.Invitation, farewell func(string, string)) StepEnd {
		farewell("n1", "head:1: refused")
		return StepEnd{}
	}
	if result := resultOf(attempt); result.Reason != link.NodeLost || !slices.Equal(result.BadNodes, []string{"n1"}) {
		t.Errorf("the result is %+v", result)
	}
}

func TestAStartThatHangsIsEnded(t *testing.T) {
	attempt := attemptOn(2)
	attempt.Config.Train.HangTimeout, attempt.startTime = time.Millisecond, 50*time.Millisecond
	attempt.Agents = func(kill <-chan struct{}, _ wire.Invitation, _ func(string, string)) StepEnd {
		<-kill
		return StepEnd{}
	}
	if result := resultOf(attempt); result.Reason != link.Hung || result.ExitCode != codeHung || !strings.Contains(result.Message, "not started after 50ms") {
		t.Errorf("the result is %+v", result)
	}
}

func TestALateNodeIsAwaitedForManyLeasesAndThenLost(t *testing.T) {
	t.Parallel()
	attempt := attemptOn(2)
	attempt.Config.Train.Lease, attempt.joinTime = 3*time.Second, 10*time.Second
	var notes []string
	attempt.Note = func(note string) { notes = append(notes, note) }
	attempt.Agents = func(kill <-chan struct{}, invitation wire.Invitation, farewell func(string, string)) StepEnd {
		first := agent.Agent{Node: "n0", Machine: invitation.Machine, Invitation: invitation, Crew: &idleCrew{}, Renewed: func(time.Duration) {}}
		if err := first.Run(); err != nil {
			t.Error(err)
		}
		farewell("n0", "")
		<-kill
		return StepEnd{}
	}
	result := resultOf(attempt)
	if result.Reason != link.NodeLost || !slices.Equal(result.BadNodes, []string{"n1"}) || !strings.Contains(result.Message, "within 10s") {
		t.Errorf("the result is %+v", result)
	}
	if !strings.Contains(strings.Join(notes, "\n"), "waiting up to 10s for n1;") {
		t.Errorf("the notes are %q", notes)
	}
}
