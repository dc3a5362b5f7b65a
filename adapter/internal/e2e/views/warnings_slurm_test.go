//go:build slurm

package views

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestWhatASiteWillDoIsSaidBeforehand(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 1, Strict: true, Conf: []string{"PreemptMode=SUSPEND,GANG"}})
	u.WriteFile("job.yaml", "recovery: {maxJobs: 2}\ncommand: echo {{index}}")
	const submit = "dispatch submit job.yaml --dry-run "
	u.sees("dispatch doctor", 0, "100 jobs (MaxSubmitJobsPerUser of QOS normal)", "!built for it")
	u.sees(submit, 0, "!warning")

	u.SetSubmitLimit(1)
	u.sees("dispatch doctor", 0, "warning  job limit", "requeues itself")
	u.sees(submit, 0, "you may have 1 job in the queue", "needs 2", "requeues itself")
	u.sees(submit+"--set recovery.maxJobs=1", 0, "!warning")
	u.sees("dispatch submit job.yaml --set 'sweep={i: [1, 2]}'", 64, "has 2, so Slurm will refuse it", "QOSMaxSubmitJobPerUserLimit")

	u.Admin("scontrol", "update", "PartitionName=scavenge", "PreemptMode=SUSPEND")
	u.sees(submit+"--set resources.partition=scavenge", 0, "scavenge has gang scheduling, so a job of higher priority suspends another")
	u.Admin("scontrol", "update", "PartitionName=scavenge", "OverSubscribe=FORCE:2")
	u.sees("dispatch doctor", 0, "warning  gang", "in scavenge, jobs that share a node take turns of 30 sec")
}
