package supervisor_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/testdata/cluster"
)

// resumedFromTheSignal checks that a second Slurm job went on from the only save there was: the signal's.
func (s *scene) resumedFromTheSignal(reason string) {
	s.t.Helper()
	attempts := s.finishes(reason).Attempts
	if attempts[0].SlurmJob == attempts[1].SlurmJob || s.Final("out").ResumedFrom < 12 {
		s.t.Errorf("job %s went on from step %d", attempts[1].SlurmJob, s.Final("out").ResumedFrom)
	}
}

func signalCases() []faultCase {
	cases := []faultCase{
		{name: "time limit", play: func(s *scene) {
			grace := max(25*s.w.second, 3*time.Second)
			s.train(training{gated: true, saves: true, resources: "time: 1h", launch: fmt.Sprintf("signal: {grace: %s}", grace)})
			old := s.protected(1)
			s.ExpireAt(old.Job, time.Now().Add(grace+max(15*s.w.second, 10*time.Second)))
			seconds, _ := strconv.ParseInt(s.Shell("SLURM_TIME_FORMAT=%s squeue -h -o %e -j "+old.Job+" | tr -d '\n'").Stdout, 10, 64)
			s.MustRun("scancel", "--batch", "--signal=CONT", old.Job) // the supervisor asks for the new limit
			s.successor(old)
			s.resumedFromTheSignal("time-limit")
			var job record.Job
			if err := record.Read(s.Path(".dispatch/runs/"+s.run+"/units/job.0/job-1.1/job.json"), &job); err != nil {
				s.t.Fatal(err)
			}
			if left := time.Unix(seconds, 0).Sub(job.Ending.Time); left < grace {
				s.t.Errorf("the signal came %s before the limit, and the grace is %s", left, grace)
			}
		}},
		{name: "a slow save gets its grace, and one signal", play: func(s *scene) {
			s.submit(fmt.Sprintf(`resources: {nodes: 2, time: 1h}
launch:
  train: {command: [standin, --dir, out, --wait, "12:go", --save-on, TERM, --save-every, 0, --save-time, %s], procsPerNode: 2}
  checkpoint: {root: out, resumeFlag: --resume, framework: generic, pattern: "checkpoint-{step}", complete: [done]}
  signal: {grace: %s}`, 60*s.w.second, 120*s.w.second))
			old := s.protected(3)
			s.CutLimit(old.Job, time.Now().Add(120*s.w.second+5*time.Second))
			s.successor(old)
			s.plainResumed("time-limit")
			if once := strings.Count(s.log(), " got 1 signals"); once != 4 {
				s.t.Errorf("%d ranks got the signal once:\n%s", once, s.log())
			}
		}},
	}
	for _, tracker := range []string{"cgroup", "linuxproc", "pgid"} {
		for _, grace := range []time.Duration{0, 60} {
			cases = append(cases, faultCase{
				name: fmt.Sprintf("preemption under %s with GraceTime %d", tracker, grace),
				options: func(w world) cluster.Options {
					return cluster.Options{Proctrack: tracker, GraceTime: grace * w.second, KillWait: 40 * w.second}
				},
				play: func(s *scene) {
					s.train(training{gated: true, saves: true, resources: "partition: scavenge"})
					old := s.protected(1)
					s.Preempt(old.Job)
					s.successor(old)
					s.resumedFromTheSignal("preempted")
				},
			})
		}
	}
	return cases
}
