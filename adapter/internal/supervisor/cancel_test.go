package supervisor_test

import (
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// moments lead a job to where it is then cancelled, and return its Slurm job. Its command notes each start in starts.
var moments = []struct {
	name, job string
	reach     func(s *scene) string
}{
	{"queued", "sbatch: [--begin=now+1hour]\ncommand: echo >> starts", func(s *scene) string { return s.standby() }},
	{"in setup", "setup: (trap '' TERM; sleep 600 &); echo in setup; sleep 600\ncommand: echo >> starts", func(s *scene) string {
		s.WaitForText(s.logPath(), "in setup")
		s.standby()
		return *s.unit().SlurmJob
	}},
	{"between attempts", "command: echo >> starts; sleep 0.1; exit 1", func(s *scene) string {
		s.WaitForText(s.logPath(), "attempt 3 ")
		s.standby()
		return *s.unit().SlurmJob
	}},
	{"between jobs", "command: echo >> starts; echo $$ > pid; exec sleep 600", func(s *scene) string {
		s.WaitForText("pid", "\n")
		standby, unit := s.standby(), s.unit()
		s.MustRun("scontrol", "hold", standby)
		s.preemptWatched(*unit.SlurmJob)
		s.Eventually("the unit waits for its next job", func() bool { return s.unit().State == status.Pending })
		return standby
	}},
	{"in a grace", "command: echo >> starts; trap 'echo signalled' TERM; echo ready; while :; do sleep 0.1 || :; done", func(s *scene) string {
		s.WaitForText(s.logPath(), "ready")
		s.standby()
		job := *s.unit().SlurmJob
		s.preemptWatched(job)
		s.WaitForText(s.logPath(), "signalled")
		return job
	}},
}

// preemptWatched preempts a plain command once it has a watcher. Without srun, nothing else hears that the grace has begun.
func (s *scene) preemptWatched(job string) {
	s.t.Helper()
	s.WaitForWatcher(s.run, s.JobField(job, "BatchHost"), 1)
	s.Preempt(job)
}

func cancelCases() []faultCase {
	options := func(w world) cluster.Options {
		return cluster.Options{Nodes: 2, GraceTime: 600 * w.second, KillWait: 5 * w.second}
	}
	var cases []faultCase
	for _, moment := range moments {
		// Only the program that ignores TERM is to be ended by Slurm's KILL. Elsewhere that would race with the supervisor.
		options := func(w world) cluster.Options {
			options := options(w)
			if moment.name != "in a grace" {
				options.KillWait = time.Minute
			}
			return options
		}
		cases = append(cases, faultCase{"cancelled " + moment.name, options, func(s *scene) {
			for _, how := range []string{"scancel JOB", "scancel -u $(id -un)", "dispatch cancel RUN"} {
				s.WriteFile("starts", "")
				s.WriteFile("pid", "")
				s.submit("resources: {partition: scavenge}\nrecovery: {maxJobs: 5, retries: 1000}\n" + moment.job)
				job := moment.reach(s)
				if result := s.Shell(strings.NewReplacer("JOB", job, "RUN", s.run).Replace(how)); result.Code != 0 {
					s.t.Fatal(result)
				}
				s.neverComesBack(how)
			}
		}})
	}
	return append(cases,
		faultCase{"cancelled in training", nil, func(s *scene) {
			s.train(training{gated: true})
			s.MustRun("scancel", s.protected(1).Job)
			s.ends(75, status.Cancelled, "cancelled")
		}},
		faultCase{"cancelled when only the standby can find out", options, func(s *scene) {
			s.submit("recovery: {maxJobs: 5}\ncommand: echo >> starts; echo ready; exec sleep 600")
			s.WaitForText(s.logPath(), "ready")
			s.standby()
			unit := s.running()
			node := unit.Attempts[0].Nodes[0]
			s.Crash(node)
			s.MustRun("scancel", *unit.SlurmJob)
			s.Boot(node)
			s.neverComesBack("scancel")
		}},
		faultCase{"the standby is cancelled", options, func(s *scene) {
			s.submit("resources: {partition: scavenge}\nrecovery: {maxJobs: 5}\ncommand: echo >> starts; echo ready; exec sleep 600")
			s.WaitForText(s.logPath(), "ready")
			s.MustRun("scancel", s.standby())
			s.Eventually("status says that the unit is unprotected", func() bool { return s.unit().Unprotected != nil })
			s.preemptWatched(*s.unit().SlurmJob)
			s.neverComesBack("scancel of the standby")
		}},
	)
}

func (s *scene) neverComesBack(how string) {
	s.t.Helper()
	if result := s.Run("dispatch", "wait", s.run); result.Code != 75 {
		s.t.Errorf("after %s: %s", how, result)
	}
	starts := s.ReadFile("starts")
	s.AssertClean()
	unit := s.unit()
	jobs := map[string]bool{}
	for _, attempt := range unit.Attempts {
		jobs[attempt.SlurmJob] = true
	}
	if unit.State != status.Cancelled || len(jobs) > 1 || s.ReadFile("starts") != starts {
		s.t.Errorf("after %s the unit is %s, with attempts in the jobs %v: %s", how, unit.State, jobs, unit.Message)
	}
}
