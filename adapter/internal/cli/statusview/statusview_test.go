package statusview

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
)

var now = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func runOf(id string, units ...*status.Unit) *status.Run {
	run := &status.Run{ID: id, Units: units}
	run.Summarize()
	return run
}

func ended(state status.State) *status.Unit {
	return &status.Unit{ID: "u", Outcome: status.Outcome{State: state, Done: true, Message: "it \x1b[2Jended"}}
}

func TestList(t *testing.T) {
	running := &status.Unit{
		Outcome:  status.Outcome{State: status.Running, Message: "attempt 2 is running", Warnings: []string{"unprotected: its standby was cancelled"}},
		Attempts: make([]status.Attempt, 2), Queued: []slurm.Job{{End: now.Add(9 * time.Hour)}},
		Jobs: []record.Job{
			{Worked: true, Start: now.Add(-20 * time.Hour), Updated: now.Add(-10 * time.Hour), Ending: &record.Ending{}},
			{Worked: true, Start: now.Add(-time.Hour), Attempts: []record.Attempt{{Nodes: []string{"g1", "g2"}, Progress: link.Progress{
				Published: []link.Checkpoint{{Step: 400}, {Step: 500}}, LastOutput: now.Add(-3 * time.Second),
			}}}},
		},
	}
	pending := &status.Unit{Outcome: status.Outcome{State: status.Pending, Message: "queued"}, Queued: []slurm.Job{{Reason: "Priority", Start: now.Add(90 * time.Minute)}}}
	var page terminal.Page
	List(&page, []*status.Run{
		runOf("train", running), runOf("wait", pending), runOf("sweep", ended(status.Succeeded), ended(status.Succeeded), ended(status.Succeeded), ended(status.Failed)),
	}, false, false, now)
	want := `RUN    STATE    ATTEMPT  NODES   USED  LEFT  CHECKPOINT  OUTPUT
sweep  failed
  [███████████████xxxxx] 4/4: 3 succeeded, 1 failed
  u: it ended
train  running  2        g[1-2]  11h   9h    step 500    3s ago
  warning: unprotected: its standby was cancelled
wait   pending
  queued: jobs with a higher priority are ahead of it; Slurm expects it to start in 1h30m, at 13:30:00
`
	if diff := cmp.Diff(want, page.String()); diff != "" {
		t.Error(diff)
	}

	for unit, want := range map[*status.Unit]string{
		running: `null,"pendingMessage":null,"estimatedStart":null,"secondsUsed":39600,"secondsLeft":32400,` +
			`"checkpoint":{"path":"","step":500,"time":"0001-01-01T00:00:00Z"},"lastOutput":"2026-03-04T11:59:57Z"}]}]}`,
		pending: `"Priority","pendingMessage":"jobs with a higher priority are ahead of it","estimatedStart":"2026-03-04T13:30:00Z",` +
			`"secondsUsed":0,"secondsLeft":null,"checkpoint":null,"lastOutput":null}]}]}`,
	} {
		text, err := json.Marshal(NewDocument([]*status.Run{runOf("r", unit)}, now))
		if _, got, _ := strings.Cut(string(text), `"pendingReason":`); got != want || err != nil {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

func TestOnlyFinishedRunsAreLeftOut(t *testing.T) {
	runs := []*status.Run{runOf("oldest", &status.Unit{Outcome: status.Outcome{State: status.Running}})}
	for i := range 25 {
		runs = append(runs, runOf(fmt.Sprint("done-", i), ended(status.Succeeded)))
	}
	for all, want := range map[bool]int{false: fewFinished, true: 25} {
		var page terminal.Page
		List(&page, runs, all, false, now)
		if text := page.String(); strings.Count(text, "done-") != want || !strings.Contains(text, "oldest") || !strings.Contains(text, "done-24") {
			t.Errorf("with all=%v:\n%s", all, text)
		}
	}
}

func TestPlainReason(t *testing.T) {
	for reason, want := range map[string]string{
		"JobHeldUser":              "scontrol release 7",
		"DependencyNeverSatisfied": "can never start",
		"Dependency":               "waits for another job",
		"ReqNodeNotAvail, Reserved for maintenance": "maintenance window",
		"ReqNodeNotAvail, UnavailableNodes:g[1-4]":  "down, drained or reserved",
		"QOSMaxWallDurationPerJobLimit":             "more than its QOS allows one job (QOSMaxWallDurationPerJobLimit)",
		"QOSMaxGRESPerUser":                         "your other jobs",
		"AssocGrpBillingMinutes":                    "too little of its allocation",
		"AssocGrpCPURunMinutesLimit":                "until other jobs end",
		"SomethingNew":                              "Slurm keeps it waiting (SomethingNew)",
	} {
		if got := plainReason(reason, "7"); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", reason, got, want)
		}
	}
}
