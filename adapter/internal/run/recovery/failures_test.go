package recovery

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

var defaults = plan.Recovery{Checkpoints: true, Retries: 3, MaxJobs: 20, PreemptionsAreFree: true, OutageWait: 2 * time.Minute}

func TestPreemptionsSpendNoBudget(t *testing.T) {
	written := defaults
	written.PreemptionsAreFree = false
	repeat := func(n int, format string) string {
		var jobs []string
		for i := range n {
			jobs = append(jobs, strings.NewReplacer("N", fmt.Sprint(i+1), "P", fmt.Sprint(i)).Replace(format))
		}
		return strings.Join(jobs, "|")
	}
	for _, c := range []struct {
		name    string
		policy  plan.Recovery
		history string
		action  Action
	}{
		{"five between two saves", defaults, repeat(5, "preempted@1 !preempted"), NextJob},
		{"a crash after those", defaults, repeat(5, "preempted@1 !preempted") + "| worker-failed@1", Restart},
		{"setup fails after one in setup", defaults, "preempted+1 !preempted | !preempted | !setup-failed", NextJob},
		{"setup fails in two jobs", defaults, "preempted+1 !preempted | !setup-failed | !preempted | !setup-failed", Stop},
		{"in setup", defaults, repeat(30, "!preempted"), NextJob},
		{"25 with a save in each", defaults, repeat(25, "preempted+N@P !preempted"), NextJob},
		{"a time limit after those", defaults, repeat(25, "preempted+N@P !preempted") + "| time-limit+99@25 !time-limit", NextJob},
		{"20 time limits", defaults, repeat(20, "time-limit+N@P !time-limit"), Stop},
		{"a maxJobs that was written", written, repeat(20, "preempted+N@P !preempted"), Stop},
		{"no save, ever", defaults, repeat(100, "preempted !preempted"), Stop},
		{"no end of them", defaults, repeat(1000, "preempted+N@P !preempted"), Stop},
	} {
		if got := Decide(c.policy, history(c.history)); got.Action != c.action {
			t.Errorf("%s: got %v (%s), want %v", c.name, got.Action, got.Why, c.action)
		}
	}
	if twenty := history(repeat(20, "time-limit")); !NeedsStandby(defaults, twenty) || NeedsStandby(written, twenty) {
		t.Error("the twentieth job needs a standby only if its preemption would be free")
	}
}

// try is what a program does in one attempt.
type try struct {
	saves    []int64
	takes    time.Duration
	failsOn  string // a node, "all", or "" for success
	lastLine string
}

// follow plays a program as a supervisor would, on the nodes a, b and any spare, and then on c and d. It returns a word for
// each attempt (its start in seconds, its last node, and the step that it resumed from), and the last decision.
func follow(policy plan.Recovery, program func(at time.Duration, nodes []string, from int64) try) (string, Decision) {
	jobs := []record.Job{{Worked: true, Nodes: []string{"a", "b", "spare"}[:2+policy.SpareNodes]}}
	var words []string
	var saves []link.Checkpoint
	for now := epoch; len(words) < 12; {
		job, earlier := &jobs[len(jobs)-1], Attempts(Settle(jobs))
		attempt := record.Attempt{Start: now, Nodes: WorkNodes(policy, job)}
		avoid, avoided := Fallback(policy, earlier)
		var from int64
		for _, save := range saves {
			if !slices.Contains(avoid, save) {
				attempt.Progress.ResumedFrom, from = &save, save.Step
			}
		}
		words = append(words, fmt.Sprintf("%.0f:%s:%d", now.Sub(epoch).Seconds(), attempt.Nodes[1], from))
		did := program(now.Sub(epoch), attempt.Nodes, from)
		now = now.Add(max(did.takes, time.Second))
		for _, step := range did.saves {
			attempt.Progress.Published = append(attempt.Progress.Published, link.Checkpoint{Path: fmt.Sprint(step), Step: step, Time: now})
		}
		saves = append(saves, attempt.Progress.Published...)
		attempt.Avoided, attempt.Ending = avoided, &record.Ending{Reason: record.Succeeded, Time: now}
		if did.failsOn != "" {
			attempt.Ending = &record.Ending{Reason: record.WorkerFailed, ExitCode: new(1), Time: now, LastLines: []string{did.lastLine}}
			attempt.Node = strings.Replace(did.failsOn, "all", attempt.Nodes[1], 1)
			attempt.FailedAlone, attempt.Signature = did.failsOn == Suspect(earlier), Signature(attempt.Ending)
		}
		job.Attempts = append(job.Attempts, attempt)
		decision := Decide(policy, jobs)
		job.Attempts[len(job.Attempts)-1].GivenUpNode, now = decision.GiveUpNode, now.Add(decision.Delay)
		if again := Decide(policy, jobs); again.Action != decision.Action {
			return "the decision changes once it is recorded", again
		}
		switch decision.Action {
		case Stop:
			return strings.Join(words, " "), decision
		case NextJob:
			job.Ending = &decision.Cause
			jobs = append(jobs, record.Job{Worked: true, Nodes: []string{"c", "d"}})
		}
	}
	return "goes on", Decision{}
}

func TestAProgramThatKeepsFailing(t *testing.T) {
	spare, impatient, frugal := defaults, defaults, defaults
	spare.SpareNodes, impatient.OutageWait, frugal.Retries = 1, 0, 1
	type program = func(at time.Duration, nodes []string, from int64) try
	// afterSaves saves the steps 5 and 10, fails, and from then on does as next does.
	afterSaves := func(next program) program {
		return func(at time.Duration, nodes []string, from int64) try {
			if at == 0 {
				return try{saves: []int64{5, 10}, failsOn: "all"}
			}
			return next(at, nodes, from)
		}
	}
	failsIf := func(condition bool, on string) try { return map[bool]try{true: {failsOn: on}}[condition] }
	outage := afterSaves(func(at time.Duration, _ []string, _ int64) try { return failsIf(at <= 121*time.Second, "all") })
	unloadable := afterSaves(func(_ time.Duration, _ []string, from int64) try { return failsIf(from == 10, "all") })
	badNode := func(_ time.Duration, nodes []string, _ int64) try { return failsIf(nodes[1] == "b", "b") }
	for _, c := range []struct {
		name     string
		policy   plan.Recovery
		program  program
		attempts string
		ends     string
	}{
		{"an outage of two minutes", defaults, outage, "0:b:0 1:b:10 12:b:10 137:b:10", "succeeded"},
		{"the same with one retry", frugal, outage, "0:b:0 1:b:10 137:b:10", "succeeded"},
		{"a save that does not load", defaults, unloadable, "0:b:0 1:b:10 12:b:10 137:b:10 138:b:5", "succeeded"},
		{"the same with no wait", impatient, unloadable, "0:b:0 1:b:10 2:b:10 3:b:5", "succeeded"},
		{"it has never worked", defaults, func(time.Duration, []string, int64) try { return try{failsOn: "all"} },
			"0:b:0 1:b:0 2:b:0 3:b:0", "3 restarts"},
		{"rank 0 has never worked", defaults, func(time.Duration, []string, int64) try { return try{failsOn: "a"} },
			"0:b:0 1:b:0 2:b:0 3:b:0", "3 restarts"},
		{"a bad node", defaults, badNode, "0:b:0 1:b:0 2:b:0 3:b:0 4:d:0", "succeeded"},
		{"a bad node, and a spare", spare, badNode, "0:b:0 1:b:0 2:spare:0", "succeeded"},
		{"a node that goes bad costs no save", defaults, afterSaves(badNode), "0:b:0 1:b:10 12:b:10 137:b:10 138:b:5 139:d:10", "succeeded"},
		{"a failure that follows its rank", defaults, func(_ time.Duration, nodes []string, _ int64) try { return try{failsOn: nodes[1]} },
			"0:b:0 1:b:0 2:b:0 3:b:0 4:d:0", "4 restarts"},
		{"one step, a save, the same exception", defaults, func(_ time.Duration, _ []string, from int64) try {
			return try{saves: []int64{from + 1}, failsOn: "all", lastLine: fmt.Sprint("KeyError: batch ", from)}
		}, "0:b:0 1:b:1 2:b:2 3:b:3 4:b:4", "the same failure just after each of 5 starts"},
		{"the same after a slow start", defaults, func(_ time.Duration, _ []string, from int64) try {
			return try{saves: []int64{from + 1}, takes: 5 * time.Minute, failsOn: "all"}
		}, "0:b:0 300:b:1 600:b:2 900:b:3 1200:b:4 1500:b:5", "the same failure"},
		{"real work between crashes", defaults, func(_ time.Duration, _ []string, from int64) try {
			return try{saves: []int64{from + 100}, takes: 2 * time.Minute, failsOn: "all"}
		}, "goes on", ""},
		{"several saves between crashes", defaults, func(_ time.Duration, _ []string, from int64) try {
			return try{saves: []int64{from + 1, from + 2}, failsOn: "all"}
		}, "goes on", ""},
	} {
		attempts, last := follow(c.policy, c.program)
		if attempts != c.attempts || !strings.Contains(string(last.Cause.Reason)+last.Why, c.ends) {
			t.Errorf("%s: got %q, ending in %s (%s); want %q", c.name, attempts, last.Cause.Reason, last.Why, c.attempts)
		}
	}
}
