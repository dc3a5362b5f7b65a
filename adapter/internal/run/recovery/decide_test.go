package recovery

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/link"
)

var epoch = time.Unix(1_800_000_000, 0)

// history reads jobs of three nodes, separated by "|". A word is an attempt's reason, or the job's own after
// "!". Behind it may stand "+STEP" for a save, "@STEP" for what it resumed from, "=CODE" and ":NODE".
func history(text string) []record.Job {
	var jobs []record.Job
	for words := range strings.SplitSeq(text, "|") {
		job := record.Job{Worked: true, Nodes: []string{"a", "b", "c"}}
		for word := range strings.FieldsSeq(words) {
			word, node, _ := strings.Cut(word, ":")
			word, code, _ := strings.Cut(word, "=")
			word, resumed, _ := strings.Cut(word, "@")
			word, saved, _ := strings.Cut(word, "+")
			ending := &record.Ending{Reason: record.Reason(strings.TrimPrefix(word, "!")), ExitCode: new(1), BadNodes: strings.Fields(node), Time: epoch}
			if code != "" {
				*ending.ExitCode, _ = strconv.Atoi(code)
			}
			attempt := record.Attempt{Ending: ending, Start: epoch}
			if step, err := strconv.ParseInt(saved, 10, 64); err == nil {
				attempt.Progress.Published = []link.Checkpoint{{Path: saved, Step: step}}
			}
			if step, err := strconv.ParseInt(resumed, 10, 64); err == nil {
				attempt.Progress.ResumedFrom = &link.Checkpoint{Path: resumed, Step: step}
			}
			switch {
			case word == "open":
				attempt.Ending = nil
				job.Attempts = append(job.Attempts, attempt)
			case word[0] == '!':
				job.Ending = ending
			default:
				job.Attempts = append(job.Attempts, attempt)
			}
		}
		jobs = append(jobs, job)
	}
	return jobs
}

func TestDecide(t *testing.T) {
	saving := plan.Recovery{Checkpoints: true, Retries: 2, MaxJobs: 3, FatalExitCodes: []int{9}}
	spare, never := saving, saving
	spare.SpareNodes, never.Retries = 1, 0
	plain := plan.Recovery{Retries: 1, MaxJobs: 3}
	for _, c := range []struct {
		policy  plan.Recovery
		history string
		action  Action
		reason  record.Reason
	}{
		{saving, "succeeded", Stop, record.Succeeded},
		{saving, "succeeded !cancelled", Stop, record.Succeeded},
		{saving, "succeeded !time-limit", Stop, record.Succeeded},
		{saving, "worker-failed hung", Restart, record.Hung},
		{saving, "worker-failed hung worker-failed", Stop, record.WorkerFailed},
		{saving, "worker-failed hung worker-failed+5", Restart, record.WorkerFailed},
		{saving, "worker-failed+5 worker-failed+5@5 worker-failed+5@5 worker-failed+5@5", Stop, record.WorkerFailed},
		{saving, "worker-failed+4@5 worker-failed+3@4 worker-failed+2@3", Restart, record.WorkerFailed},
		{saving, "worker-failed+4@5 worker-failed+4@5 worker-failed+4@5", Stop, record.WorkerFailed},
		{saving, "worker-failed+5=9", Stop, record.WorkerFailed},
		{saving, "worker-failed !preempted", NextJob, record.WorkerFailed},
		{saving, "worker-failed !cancelled", Stop, record.Cancelled},
		{saving, "preempted+5 !unknown", Stop, record.Unknown},
		{saving, "open+5 !node-lost", NextJob, record.NodeLost},
		{saving, "!preempted | !preempted | !preempted", Stop, record.Preempted},
		{saving, "time-limit+1 !time-limit | time-limit+2@1 !time-limit", NextJob, record.TimeLimit},
		{saving, "time-limit+1 | time-limit+2@1 | time-limit+3@2", Stop, record.TimeLimit},
		{saving, "node-lost:b", NextJob, record.NodeLost},
		{saving, "interrupted", Restart, record.Interrupted},
		{saving, "out-of-memory+5", Stop, record.OutOfMemory},
		{saving, "bad-config", Stop, record.BadConfig},
		{saving, "!setup-failed", Stop, record.SetupFailed},
		{saving, "a-later-reason", Stop, "a-later-reason"},
		{spare, "node-lost:b", Restart, record.NodeLost},
		{spare, "gpu-fault:a", Restart, record.GPUFault},
		{spare, "node-lost:b gpu-fault:c", NextJob, record.GPUFault},
		{spare, "node-lost", NextJob, record.NodeLost},
		{never, "worker-failed+5", Stop, record.WorkerFailed},
		{never, "time-limit+5", NextJob, record.TimeLimit},
		{never, "time-limit", Stop, record.TimeLimit},
		{plain, "worker-failed", Restart, record.WorkerFailed},
		{plain, "worker-failed worker-failed", Stop, record.WorkerFailed},
		{plain, "worker-failed time-limit | worker-failed", Restart, record.WorkerFailed},
		{plain, "unfinished | preempted", NextJob, record.Preempted},
		{plain, "unfinished | preempted | unfinished", Stop, record.Unfinished},
		{plan.Recovery{MaxJobs: 2, SpareNodes: 1}, "node-lost:b", NextJob, record.NodeLost},
		{plan.Recovery{MaxJobs: 2, SpareNodes: 1, Retries: 1}, "node-lost:b", Restart, record.NodeLost},
	} {
		if got := Decide(c.policy, history(c.history)); got.Action != c.action || got.Cause.Reason != c.reason {
			t.Errorf("%q with %+v: got %v for %s (%s), want %v for %s", c.history, c.policy, got.Action, got.Cause.Reason, got.Why, c.action, c.reason)
		}
	}
}

func TestFallback(t *testing.T) {
	for text, want := range map[string]string{
		"worker-failed@10 worker-failed@10":         "10",
		"worker-failed@10 | worker-failed@10":       "10",
		"worker-failed@10":                          "",
		"worker-failed worker-failed":               "",
		"worker-failed@5 worker-failed@10":          "",
		"worker-failed@10=137 worker-failed@10=137": "",
		"worker-failed@10 preempted@10":             "",
		"worker-failed@10 worker-failed+15@10":      "",
	} {
		got := ""
		if _, added := Fallback(plan.Recovery{}, Attempts(history(text))); added != nil {
			got = added.Path
		}
		if got != want {
			t.Errorf("%q falls back from %q, want %q", text, got, want)
		}
	}
}

func TestConclude(t *testing.T) {
	preempted := &record.Ending{Reason: record.Preempted}
	for i, c := range []struct {
		job   record.Job
		state string
		want  record.Reason
	}{
		{record.Job{Ending: preempted}, "FAILED", record.Preempted},
		{record.Job{Ending: preempted}, "", record.Preempted},
		{record.Job{Ending: preempted}, "CANCELLED", record.Cancelled},
		{record.Job{Lost: &record.Lost{Node: "a"}}, "CANCELLED", record.NodeLost},
		{record.Job{Ending: &record.Ending{Reason: record.Unknown}}, "TIMEOUT", record.TimeLimit},
		{record.Job{}, "NODE_FAIL", record.NodeLost},
		{record.Job{}, "OUT_OF_MEMORY", record.OutOfMemory},
		{record.Job{}, "FAILED", record.SupervisorLost},
		{record.Job{}, "A_LATER_STATE", record.Unknown},
		{record.Job{}, "", record.Unknown},
	} {
		var word *slurm.Job
		if c.state != "" {
			word = &slurm.Job{State: c.state}
		}
		if got := Conclude(&c.job, word).Reason; got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}

func TestOwnReason(t *testing.T) {
	for job, want := range map[slurm.Job]record.Reason{
		{State: "RUNNING"}:                                                     "",
		{State: "RUNNING", PreemptTime: epoch}:                                 record.Preempted,
		{State: "COMPLETING"}:                                                  record.Cancelled,
		{State: "COMPLETING", Reason: "TimeLimit"}:                             record.TimeLimit,
		{State: "COMPLETING", Reason: "NodeDown"}:                              record.NodeLost,
		{State: "COMPLETING", PreemptTime: epoch, End: epoch}:                  record.Preempted,
		{State: "COMPLETING", PreemptTime: epoch, End: epoch.Add(time.Minute)}: record.Cancelled,
	} {
		if got := OwnReason(&job); got != want {
			t.Errorf("%s: got %q, want %q", fmt.Sprint(job), got, want)
		}
	}
}

func TestDoneRanks(t *testing.T) {
	// In each attempt the rank of its number succeeds, and no other.
	for text, want := range map[string]string{
		"worker-failed": "[0]", "succeeded": "[]", "unfinished": "[]", "unfinished | preempted": "[1]", "worker-failed hung": "[1]",
	} {
		attempts := Attempts(history(text))
		for i := range attempts {
			attempts[i].Progress.Started, attempts[i].Ranks = epoch, []link.RankResult{{Rank: i, Device: "0", ExitCode: new(0)}, {Rank: 9, Device: "1"}}
		}
		if got := fmt.Sprint(DoneRanks(attempts, []string{"any"})); got != want {
			t.Errorf("after %q the ranks %v are skipped", text, got)
		}
	}
	attempts := Attempts(history("worker-failed"))
	attempts[0].Progress.Started, attempts[0].Ranks = epoch, []link.RankResult{{Device: "0", ExitCode: new(0)}}
	if got := DoneRanks(attempts, []string{"any"}); got != nil {
		t.Errorf("after a launch that succeeded, the ranks %v are skipped", got)
	}
}

func TestProgressWhereNamesHoldNoStep(t *testing.T) {
	for name, test := range map[string]struct {
		saves, code   int
		before        time.Duration // between the last save and the failure
		avoided, want bool
	}{
		"it saves as it fails":           {1, 1, time.Second, false, false},
		"it works on after a save":       {1, 1, 5 * time.Minute, false, true},
		"it saves twice":                 {2, 1, time.Second, false, true},
		"it is killed after a save":      {1, 137, time.Second, false, true},
		"it saves the suspect again":     {1, 137, 5 * time.Minute, true, false},
		"it saves beyond what it avoids": {2, 1, time.Second, true, true},
	} {
		end := epoch.Add(10 * time.Minute)
		attempt := record.Attempt{Start: epoch, Ending: &record.Ending{Reason: record.WorkerFailed, ExitCode: &test.code, Time: end}}
		attempt.Progress.ResumedFrom = &link.Checkpoint{Path: "last", Step: -1}
		for range test.saves {
			attempt.Progress.Published = append(attempt.Progress.Published, link.Checkpoint{Path: "last", Step: -1, Time: end.Add(-test.before)})
		}
		if test.avoided {
			attempt.Avoided = &link.Checkpoint{Path: "suspect", Step: -1}
		}
		if progressed(&attempt, nil) != test.want {
			t.Errorf("%s: want %v", name, test.want)
		}
	}
}
