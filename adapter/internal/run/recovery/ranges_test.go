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

func TestARangeGoesOnWhileItsMinimumIsLeft(t *testing.T) {
	policy := plan.Recovery{Retries: 3, MaxJobs: 20, Checkpoints: true, MinNodes: 2}
	for _, c := range []struct {
		nodes, lost, next string
		want              Action
	}{
		{"a b c d", "c", "a b d", Restart},
		{"a b c d", "b d", "a c", Restart},
		{"a b c d", "b c d", "", NextJob},
		{"a b", "b", "", NextJob},
	} {
		job := record.Job{Worked: true, Nodes: strings.Fields(c.nodes)}
		if first := WorkNodes(policy, &job); !slices.Equal(first, job.Nodes) {
			t.Errorf("of %s, the first attempt has %v", c.nodes, first)
		}
		for node := range strings.FieldsSeq(c.lost) {
			job.Attempts = append(job.Attempts, record.Attempt{Ending: &record.Ending{Reason: record.NodeLost, BadNodes: []string{node}}})
		}
		if got, next := Decide(policy, []record.Job{job}).Action, strings.Join(WorkNodes(policy, &job), " "); got != c.want || next != c.next {
			t.Errorf("%s without %s: got action %d on %q", c.nodes, c.lost, got, next)
		}
	}
}

func TestFinishedRanksCountOnlyAtTheSameSize(t *testing.T) {
	attempts := []record.Attempt{{Nodes: make([]string, 3)}, {Nodes: make([]string, 2)}, {Nodes: make([]string, 2)}}
	for nodes, want := range map[int]int{2: 2, 3: 0} {
		if got := len(AtSize(attempts, nodes)); got != want {
			t.Errorf("at %d nodes: got %d attempts, want %d", nodes, got, want)
		}
	}
}

func TestShortJobsCountForTheirShare(t *testing.T) {
	for _, c := range []struct {
		byDefault bool
		granted   time.Duration
		want      int
	}{
		{true, 10 * time.Hour, 20}, {true, 5 * time.Hour, 40}, {true, time.Hour, 200}, {true, 11 * time.Hour, 20},
		{true, time.Minute, mostJobs}, {false, time.Hour, 20},
	} {
		policy := plan.Recovery{Retries: 3, MaxJobs: 20, Checkpoints: true, PreemptionsAreFree: c.byDefault, FullTime: 10 * time.Hour}
		var jobs []record.Job
		for len(jobs) == 0 || Decide(policy, jobs).Action == NextJob {
			start, ending := time.Unix(0, 0), &record.Ending{Reason: record.TimeLimit}
			saved := link.Progress{Published: []link.Checkpoint{{Path: fmt.Sprint(len(jobs)), Step: int64(len(jobs) + 1)}}}
			jobs = append(jobs, record.Job{
				Worked: true, Start: start.Add(3 * time.Second), Limit: start.Add(c.granted), Ending: ending,
				Attempts: []record.Attempt{{Ending: ending, Progress: saved}},
			})
		}
		if len(jobs) != c.want {
			t.Errorf("%+v: got %d jobs", c, len(jobs))
		}
	}
}
