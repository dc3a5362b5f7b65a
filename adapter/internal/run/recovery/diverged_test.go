package recovery

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

func atStep(step int64) progress.Mark {
	return progress.Mark{Step: step, Time: epoch.Add(time.Duration(step) * 10 * time.Second)}
}

// diverging reads attempts, separated by "|", that each ended as diverged. "@STEP" is the save that one resumed from,
// "+STEP" a save, "fSTEP" the last finite loss and "nSTEP" the first NaN. name gives a save's path and its named step.
func diverging(text string, name func(step int64) (string, int64)) []record.Job {
	job := record.Job{Worked: true, Nodes: []string{"a"}}
	saves := map[int64]link.Checkpoint{}
	for i, words := range strings.Split(text, "|") {
		training := &progress.Status{Step: new(int64(99)), Metrics: map[string]progress.Value{"loss": progress.Value(math.NaN())}, Diverged: &progress.Divergence{}}
		attempt := record.Attempt{Training: training}
		for word := range strings.FieldsSeq(words) {
			step, _ := strconv.ParseInt(word[1:], 10, 64)
			at := atStep(step)
			at.Time = at.Time.Add(time.Duration(i) * time.Hour)
			switch word[0] {
			case '@':
				attempt.Progress.ResumedFrom = new(saves[step])
			case '+':
				path, named := name(step)
				saves[step] = link.Checkpoint{Path: path, Step: named, Time: at.Time.Add(time.Second)}
				attempt.Progress.Published = append(attempt.Progress.Published, saves[step])
			case 'f':
				training.Diverged.LastFinite = &at
			case 'n':
				training.Diverged.From = at
			}
		}
		attempt.Ending = divergedEnding(training)
		job.Attempts = append(job.Attempts, attempt)
	}
	return []record.Job{job}
}

func TestAfterDivergence(t *testing.T) {
	byStep := func(step int64) (string, int64) { return fmt.Sprint("save-", step), step }
	unnumbered := func(step int64) (string, int64) { return fmt.Sprint("save-", step), 0 }
	// With gradient accumulation, a save's name counts fewer steps than the bar does.
	accumulated := func(step int64) (string, int64) { return fmt.Sprint("save-", step), step / 4 }
	overwritten := func(int64) (string, int64) { return "last", 0 }
	const again = "restarting in the same allocation, from "
	for _, c := range []struct {
		history string
		name    func(int64) (string, int64)
		want    string
	}{
		{"+10 +20 f24 n25 +30", byStep, again + "save-20"},
		{"+10 f20 +20 n21 +30", byStep, again + "save-20"},
		{"+10 f19 n20 +20", byStep, again + "save-10"},
		{"f10 +10 +15 n20 +20", byStep, again + "save-10"},
		{"+10 +20 f24 n25 +30", unnumbered, again + "save-20"},
		{"+10 +20 f24 n25 +30", accumulated, again + "save-20"},
		{"+20 f24 n25", overwritten, again + "last"},
		{"+20 f24 n25 +30", overwritten, "there is no save from before that to go back to"},
		{"f4 n5 +10", byStep, "there is no save from before that to go back to"},
		{"+10 f20 +20 n21 | @20 n21", byStep, again + "save-10"},
		{"+20 f24 n25 +30 | @30 n31", byStep, "the saves from before that are gone"},
		{"+20 f24 n25 +30 | @20 f24 n25 +30", byStep, again + "save-20"},
		{"+20 f24 n25 +30 | @20 f24 n25 +30 | @20 f24 n25 +30", byStep, "gave up after 2 rollbacks (recovery.retries)"},
		{"+10 f20 +20 n21 | @20 n21 | @10 f20 +20 n21", byStep, "gave up after 2 rollbacks (recovery.retries)"},
		{"+20 f24 n25 | @20 f24 n25 | @20 +30 f34 n35", byStep, again + "save-30"},
	} {
		policy := plan.Recovery{Checkpoints: true, Retries: 2, MaxJobs: 3, OnNaN: plan.RollBackOnNaN}
		if got := Decide(policy, diverging(c.history, c.name)); got.Why != c.want || (got.Action == Restart) != strings.HasPrefix(c.want, again) {
			t.Errorf("%s: got %v, %q; want %q", c.history, got.Action, got.Why, c.want)
		}
	}

	jobs := diverging("+20 f24 n25 +30", byStep)
	stop := plan.Recovery{Checkpoints: true, Retries: 2, MaxJobs: 3, OnNaN: plan.StopOnNaN}
	if got := Decide(stop, jobs); got.Action != Stop || got.Final().Message != "the loss had been NaN since step 25 (recovery.onNaN)" {
		t.Errorf("got %+v", got)
	}
	if got := Spoiled(stop, Attempts(jobs)); len(got) != 1 || got[0].Path != "save-30" {
		t.Errorf("a retry would avoid %v", got)
	}
	if got := Spoiled(plan.Recovery{}, Attempts(jobs)); got != nil {
		t.Errorf("a mere warning makes it avoid %v", got)
	}
}

func TestJudgeALossThatStayedNaN(t *testing.T) {
	training := &progress.Status{Step: new(int64(30)), Diverged: &progress.Divergence{From: atStep(20)}}
	for _, c := range []struct {
		onNaN    string
		evidence Evidence
		want     record.Reason
	}{
		{"", Evidence{}, record.Succeeded},
		{plan.StopOnNaN, Evidence{}, record.Diverged},
		{plan.StopOnNaN, Evidence{Exit: Exit{Code: 137}}, record.Diverged},
		{plan.RollBackOnNaN, Evidence{Result: &link.Result{Reason: record.Interrupted}}, record.Diverged},
		{plan.RollBackOnNaN, Evidence{JobEnding: &record.Ending{Reason: record.TimeLimit}}, record.Diverged},
		{plan.RollBackOnNaN, Evidence{JobEnding: &record.Ending{Reason: record.Cancelled}}, record.Cancelled},
		{plan.RollBackOnNaN, Evidence{Result: &link.Result{Reason: record.GPUFault, BadNodes: []string{"a"}}}, record.GPUFault},
	} {
		c.evidence.Work, c.evidence.Training = &plan.Work{Recovery: plan.Recovery{OnNaN: c.onNaN}}, training
		if got := Judge(c.evidence).Ending; got.Reason != c.want {
			t.Errorf("%q with %+v: got %+v, want %s", c.onNaN, c.evidence, got, c.want)
		}
	}
}
