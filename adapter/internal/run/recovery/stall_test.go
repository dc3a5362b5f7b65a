package recovery

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

var watchful = plan.Recovery{Checkpoints: true, Retries: 1, MaxJobs: 20, StallAfter: 5 * time.Minute}

func hungAt(place string) record.Attempt {
	return record.Attempt{Ending: &record.Ending{Reason: record.Hung, Cause: record.Stalled}, Stall: &record.Stall{Place: place}}
}

func TestStallLimit(t *testing.T) {
	earlier := record.Attempt{Pauses: WithPause(WithPause(record.Pauses{}, Silent, 20*time.Minute), Silent, time.Minute)}
	attempts := []record.Attempt{earlier, {Pauses: record.Pauses{Starting: 10 * time.Minute, Training: time.Minute}}}
	for phase, want := range []time.Duration{Silent: time.Hour, Starting: 30 * time.Minute, Training: 5 * time.Minute} {
		if got := StallLimit(watchful, attempts, Phase(phase)); got != want {
			t.Errorf("phase %d: got %v, want %v", phase, got, want)
		}
	}
	attempts[0].Pauses.Training = 40 * time.Minute
	if got := StallLimit(watchful, attempts, Silent); got != 2*time.Hour {
		t.Errorf("after a long evaluation: got %v", got)
	}
}

func TestJudgeStall(t *testing.T) {
	const minute = time.Minute
	type given struct {
		plan.Recovery
		StallFacts
		earlier []record.Attempt
	}
	for _, c := range []struct {
		name    string
		change  func(*given)
		hung    bool
		outlook string
	}{
		{"six limits, and nothing has moved", func(*given) {}, true, "after 30m"},
		{"a moment before that", func(g *given) { g.Quiet-- }, false, "after 30m"},
		{"it moved until lately", func(g *given) { g.Quiet, g.Still = 900*minute, 19*minute }, false, ""},
		{"it worked in silence, and then stopped", func(g *given) { g.Quiet, g.Still = 900*minute, 20*minute }, true, ""},
		{"a node does not answer", func(g *given) { g.Still = 0 }, false, ""},
		{"no program was found", func(g *given) { g.Place = "" }, false, ""},
		{"nothing to go on from", func(g *given) { g.HasSave = false }, false, "no complete save"},
		{"no checkpoint section", func(g *given) { g.Checkpoints = false }, false, "no checkpoint section"},
		{"no restart is allowed", func(g *given) { g.Retries = 0 }, false, "recovery.retries is 0"},
		{"the job has a hangTimeout", func(g *given) { g.HangTimeout = 2 * time.Hour }, false, "hangTimeout"},
		{"the launch file has one", func(g *given) { g.FixedHangTimeout = true }, false, "hangTimeout"},
		{"it has come through a long evaluation", func(g *given) {
			g.earlier = []record.Attempt{{Pauses: record.Pauses{Training: 10 * minute}}}
		}, false, "after 3h"},
		{"it has come through a slow start", func(g *given) {
			g.earlier = []record.Attempt{{Pauses: record.Pauses{Silent: time.Hour, Starting: time.Hour}}}
		}, true, "after 30m"},
		{"it hung elsewhere before", func(g *given) { g.earlier = []record.Attempt{hungAt("there")} }, true, "after 30m"},
		{"the same place again", func(g *given) { g.earlier = []record.Attempt{hungAt("here")} }, false, "after 1h"},
		{"the same place, for twice as long", func(g *given) {
			g.earlier, g.Quiet, g.Still = []record.Attempt{hungAt("here")}, 60*minute, 55*minute
		}, true, "after 1h"},
		{"the same place a third time", func(g *given) {
			g.earlier = []record.Attempt{hungAt("here"), hungAt("there"), hungAt("here")}
		}, false, "after 2h"},
	} {
		g := given{watchful, StallFacts{Phase: Training, Quiet: 30 * minute, Still: 25 * minute, Place: "here", HasSave: true}, nil}
		c.change(&g)
		got := JudgeStall(g.Recovery, append(g.earlier, record.Attempt{}), g.StallFacts)
		if got.Hung != c.hung || !strings.Contains(got.Outlook, c.outlook) || got.LookIn < time.Second {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestAJudgedHangSpendsNoRestart(t *testing.T) {
	for text, want := range map[string]Action{
		"hung+5 hung@5 hung@5 hung@5":                      Restart,
		"hung+5 hung@5 hung@5 worker-failed@5":             Restart,
		"hung+5 worker-failed@5 hung@5":                    Restart,
		"hung+5 worker-failed@5 hung@5 worker-failed@5":    Stop,
		"hung+5 hung@5 hung@5 time-limit@5 !time-limit":    NextJob,
		"hung+5 hung@5 hung@5 hung@5 !time-limit":          NextJob,
		"hung+5 time-limit@5 !time-limit | hung@5 hung@5 ": Restart,
	} {
		jobs := history(text)
		for _, attempt := range Attempts(jobs) {
			if attempt.Ending.Reason == record.Hung {
				attempt.Ending.Cause = record.Stalled
			}
		}
		if got := Decide(watchful, jobs); got.Action != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestJudgeAfterAStall(t *testing.T) {
	limit := &record.Ending{Reason: record.TimeLimit, Message: "the time limit"}
	for _, c := range []struct {
		name   string
		change func(*Evidence)
		reason record.Reason
		blamed bool
	}{
		{"killed for it", func(e *Evidence) { e.JudgedHung = true }, record.Hung, true},
		{"its launcher was told to kill", func(e *Evidence) { e.JudgedHung, e.Result = true, &link.Result{Reason: record.Interrupted} }, record.Hung, true},
		{"it finished at that moment", func(e *Evidence) { e.JudgedHung, e.Exit.Code = true, 0 }, record.Succeeded, false},
		{"a process would not die", func(e *Evidence) { e.JudgedHung, e.Result = true, &link.Result{Reason: record.NodeLost} }, record.NodeLost, false},
		{"cancelled meanwhile", func(e *Evidence) { e.JudgedHung, e.JobEnding = true, &record.Ending{Reason: record.Cancelled} }, record.Cancelled, false},
		{"stuck at its time limit", func(e *Evidence) { e.JobEnding = limit }, record.TimeLimit, true},
		{"silent but busy at its time limit", func(e *Evidence) { e.JobEnding, e.Stall.Busy = limit, "it is writing" }, record.TimeLimit, false},
		{"it crashed", func(*Evidence) {}, record.WorkerFailed, false},
	} {
		e := Evidence{Work: &plan.Work{}, Exit: Exit{Code: 137}, Stall: &record.Stall{Message: "rank 2 is here", Place: "here", Ranks: []int{2}}}
		c.change(&e)
		got := Judge(e).Ending
		if got.Reason != c.reason || strings.Contains(got.Message, "rank 2 is here") != c.blamed || (got.Cause == record.Stalled) != c.blamed {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
