//go:build slurm

package roles

import (
	"strconv"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestTimeMinStartsInAGap(t *testing.T) {
	t.Parallel()
	s := open(t, cluster.Real, cluster.Options{Nodes: 1})
	s.Admin("scontrol", "create", "reservation", "ReservationName=later", "Users=root", "Nodes=ALL", "StartTime=now+230", "Duration=600")
	whole := s.MustRun("sbatch", "--parsable", "--time=120", "--output=/dev/null", "--wrap", "true")
	s.submit(`resources: {time: 2h, timeMin: 2m}
signal: {grace: 110s}
launch:
  train: {command: [standin, --dir, out, --steps, 12, --save-every, 50, --save-on, TERM, --wait, "7:go"]}
  checkpoint: {root: out, ` + standinSaves + `}`)
	s.WaitForWorker("out", 0, 7)
	s.same("the job that wants all of its time", "PENDING", s.JobState(whole))
	s.MustRun("scancel", whole)
	job := s.unit().SlurmJob
	end, err := strconv.ParseInt(s.MustRun("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-j", job, "-o", "%e"), 10, 64)
	if err != nil || time.Until(time.Unix(end, 0)) > 230*time.Second {
		t.Fatalf("the job ends at %v (%v), which is not before the reservation", time.Unix(end, 0), err)
	}
	s.Admin("scontrol", "delete", "ReservationName=later") // or the standby may fit into the same gap

	s.WaitForText(s.log(), "stopping: the workers get SIGTERM")
	if left := time.Until(time.Unix(end, 0)); left > 113*time.Second || left < time.Minute {
		t.Errorf("the save signal came %v before the limit, and the grace is 110s", left)
	}
	s.awaitLines("attempt 2 of", 1)
	s.WriteFile("go", "")
	s.finish(0, "time-limit succeeded")
	s.same("the result", cluster.Final{Digest: cluster.Digest(12), ResumedFrom: 7, WorldSize: 1}, s.Final("out"))
}
