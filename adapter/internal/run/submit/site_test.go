package submit

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
)

func TestWhatASubmitLimitMeans(t *testing.T) {
	stage := func(name string, points, maxJobs, maxParallel int, needs ...string) *plan.Stage {
		work := plan.Work{Stage: name, Sweep: plan.Sweep{{Name: "i", Values: make([]string, points)}}, Recovery: plan.Recovery{MaxJobs: maxJobs}}
		return &plan.Stage{Work: work, MaxParallel: maxParallel, Needs: needs}
	}
	for name, c := range map[string]struct {
		limit  int
		stages []*plan.Stage
		want   string
	}{
		"no room for a standby": {1, []*plan.Stage{stage("", 1, 20, 0)}, "needs 2; a job that gets no standby requeues itself"},
		"room for it":           {2, []*plan.Stage{stage("", 1, 20, 0)}, ""},
		"a later stage takes it": {
			2, []*plan.Stage{stage("train", 1, 20, 0), stage("eval", 1, 1, 0, "train")}, "needs 3"},
		"earlier stages have left": {
			3, []*plan.Stage{stage("a", 1, 1, 0), stage("b", 1, 1, 0, "a"), stage("train", 1, 20, 0, "b")}, ""},
		"a sweep fills it":        {8, []*plan.Stage{stage("", 8, 20, 0)}, "needs 16"},
		"few points run at once":  {10, []*plan.Stage{stage("", 8, 20, 2)}, ""},
		"points need no standbys": {8, []*plan.Stage{stage("", 8, 1, 0)}, ""},
		"too many points":         {8, []*plan.Stage{stage("", 9, 1, 0)}, "has 9, so Slurm will refuse it"},
	} {
		got := submitLimitNote(slurm.SubmitLimit{Jobs: c.limit}, c.stages)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
