package recovery

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

func TestContinueOn(t *testing.T) {
	requeue := plan.Recovery{MaxJobs: 20, PreemptionsAreFree: true, ContinueOn: []string{"preempted", "node-lost"}}
	saving := plan.Recovery{Checkpoints: true, Retries: 2, MaxJobs: 3, ContinueOn: []string{"time-limit"}}
	spare := saving
	spare.SpareNodes = 1
	for _, c := range []struct {
		policy  plan.Recovery
		history string
		action  Action
		why     string
	}{
		{requeue, "preempted !preempted", NextJob, ""},
		{requeue, "open !node-lost:a", NextJob, ""},
		{requeue, "!preempted", NextJob, ""},
		{requeue, strings.Repeat("preempted !preempted|", 30) + "node-lost:b", NextJob, ""},
		{requeue, "time-limit !time-limit", Stop, "no further Slurm job, since recovery.continueOn does not have time-limit"},
		{requeue, "preempted !preempted | open !time-limit", Stop, "does not have time-limit"},
		{requeue, "open !supervisor-lost", Stop, "does not have supervisor-lost"},
		{requeue, "unfinished", Stop, "does not have unfinished"},
		{requeue, "worker-failed", Stop, ""},
		{requeue, "preempted !cancelled", Stop, ""},
		{requeue, "interrupted !preempted", NextJob, ""},
		{saving, "time-limit+1 !time-limit", NextJob, ""},
		{saving, "preempted+1 !preempted", Stop, "does not have preempted"},
		{saving, "node-lost+1:b", Stop, "does not have node-lost"},
		{spare, "node-lost+1:b", Restart, ""},
		{saving, "worker-failed+1", Restart, ""},
		// The crash would have been retried, had the job not been ending.
		{saving, "worker-failed+1 !time-limit", NextJob, ""},
		{saving, "worker-failed+1 !preempted", Stop, "does not have preempted"},
	} {
		if got := Decide(c.policy, history(c.history)); got.Action != c.action || !strings.Contains(got.Why, c.why) {
			t.Errorf("%v after %.60q: got %v (%s), want %v (%s)", c.policy.ContinueOn, c.history, got.Action, got.Why, c.action, c.why)
		}
	}
}
