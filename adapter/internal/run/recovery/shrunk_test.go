package recovery

import (
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

func TestACrashAfterAShrink(t *testing.T) {
	crash := &record.Ending{Reason: record.WorkerFailed}
	shrunk := record.Job{Worked: true, Shrunk: true, Nodes: []string{"a"}, Attempts: []record.Attempt{{Ending: crash}}}
	left, unprotected := shrunk, shrunk
	left.Ending, unprotected.Standby = crash, &record.Standby{Error: "refused"}
	for name, c := range map[string]struct {
		maxJobs int
		jobs    []record.Job
		want    Action
	}{
		"moves to a job with all the memory": {20, []record.Job{shrunk}, NextJob},
		"stays if it is the last job":        {1, []record.Job{shrunk}, Restart},
		"stays if no standby can be queued":  {20, []record.Job{unprotected}, Restart},
		"spends a retry on each move":        {20, []record.Job{left, left, shrunk}, Stop},
	} {
		if got := Decide(plan.Recovery{Retries: 2, MaxJobs: c.maxJobs}, c.jobs); got.Action != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
