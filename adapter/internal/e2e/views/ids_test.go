package views

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestAJobWithoutItsTokenIsStillTheRuns(t *testing.T) {
	replacedComment(onFake(t, cluster.Options{}))
}

// replacedComment does what a site's submit plugin may do to every job.
func replacedComment(u user) {
	u.submit("billed", "sbatch: [--hold]\n"+waits)
	job := u.MustRun("squeue", "-h", "-n", "billed", "-o", "%i")
	u.MustRun("scontrol", "update", "JobId="+job, "Comment=project 7")
	u.sees("dispatch status billed --json", 0, `"state": "pending"`)
	u.sees("dispatch cancel billed", 0)
	u.WaitForState(job, "CANCELLED")
}
