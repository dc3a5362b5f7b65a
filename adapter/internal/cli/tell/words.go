package tell

import (
	"fmt"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/cli/why"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// aboutRun words the end of a run.
func aboutRun(event notify.Event, run *status.Run, now time.Time) notify.Message {
	subject := run.ID + " " + string(event)
	if len(run.Units) == 1 {
		return message(event, run, subject, withoutTitle(explanation(run, now)), now)
	}
	subject += ": " + tally(run)
	if event == notify.Succeeded {
		return message(event, run, subject, "", now)
	}
	return message(event, run, subject, explanation(run, now), now)
}

// aboutUnit words what has happened to a unit that goes on.
func aboutUnit(event notify.Event, run *status.Run, unit *status.Unit, now time.Time) notify.Message {
	alone := *run
	alone.Units, alone.Outcome = []*status.Unit{unit}, unit.Outcome
	subject := statusview.Address(run, unit) + " " + string(event)
	if event == notify.Started {
		subject = run.ID + " " + string(event)
	}
	details := withoutTitle(explanation(&alone, now))
	if stall := unit.Stalled; stall != nil && !strings.Contains(details, terminal.Clean(stall.Message)) {
		details = terminal.Clean(stall.Message) + "\n" + details
	}
	return message(event, run, subject, details, now)
}

func message(event notify.Event, run *status.Run, subject, details string, now time.Time) notify.Message {
	return notify.Message{
		Event: event, RunID: run.ID, Subject: subject, Text: strings.TrimSpace(subject + "\n" + details),
		Run: statusview.NewDocument([]*status.Run{run}, now).Runs[0],
	}
}

// explanation returns what dispatch why prints.
func explanation(run *status.Run, now time.Time) string {
	var page terminal.Page
	why.Show(&page, run, why.Explain(run, now))
	return page.String()
}

func withoutTitle(explanation string) string {
	_, rest, _ := strings.Cut(explanation, "\n")
	return rest
}

// tally counts a run's units, as in "2 failed, 98 succeeded".
func tally(run *status.Run) string {
	counts := map[status.State]int{}
	for _, unit := range run.Units {
		counts[unit.State]++
	}
	var words []string
	for _, state := range []status.State{status.Failed, status.Unknown, status.Cancelled, status.Skipped, status.Succeeded} {
		if counts[state] > 0 {
			words = append(words, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(words, ", ")
}
