package supervisor_test

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
)

var failureCases = []faultCase{
	{name: "worker killed, then killed in mid-save", play: func(s *scene) {
		s.train(training{gated: true, flags: "--crash-in-save 0@20"})
		victim := s.protected(1)
		s.Kill(victim.Node, victim.PID, syscall.SIGKILL)
		s.successor(victim)
		attempts := s.finishes("worker-failed", "worker-failed").Attempts
		if first := attempts[0]; *first.Rank != 1 || *first.Node != victim.Node || *first.ExitCode != 137 || *attempts[1].Rank != 0 {
			s.t.Errorf("the wrong rank is blamed: %s; %s", first.Message, attempts[1].Message)
		}
		if last := attempts[2]; last.SlurmJob != attempts[0].SlurmJob || !strings.HasSuffix(last.ResumedFrom, "checkpoint-15") {
			s.t.Errorf("the last attempt ran in job %s from %q", last.SlurmJob, last.ResumedFrom)
		}
		s.contains("the output", s.log(), "checkpoint-20", "attempt 1 ", "attempt 2 ", "attempt 3 ")
		for attempt, want := range []string{"starting from step 0 ", "starting from step 1", "starting from step 15 "} {
			s.contains("the log", s.MustRun("dispatch", "logs", s.run, "--attempt", strconv.Itoa(attempt+1)), want)
		}
	}},
	{name: "ranks hang", play: func(s *scene) {
		s.train(training{flags: "--hang 1@13", train: fmt.Sprintf("hangTimeout: %s", max(30*s.w.second, 8*time.Second))})
		s.finishes("hung")
		s.contains("the output", s.log(), "planned hang at step 13")
		if s.IsReal() {
			s.contains("the stacks", s.ReadFile(".dispatch/runs/"+s.run+"/units/job.0/attempt-1/stacks-1.txt"), "paced_sleep")
		}
	}},
	{name: "the same failure every time", play: func(s *scene) {
		s.train(training{flags: "--exit 1@7 --exit-code 42 --always", recovery: "retries: 3, outageWait: 0, maxJobs: 1"})
		// The first attempt saved, so its restart is free. There is no checkpoint before that one to fall back to.
		unit := s.ends(42, status.Failed, "worker-failed", "worker-failed", "worker-failed", "worker-failed", "worker-failed")
		s.contains("the message", unit.Message, "rank 1", "42", "gave up after 3 restarts")
	}},
	{name: "fatal exit code, then retry", play: func(s *scene) {
		s.train(training{flags: "--exit 0@7 --exit-code 9", recovery: "fatalExitCodes: [9]"})
		before := s.ends(9, status.Failed, "worker-failed")
		s.contains("the message", before.Message, "fatalExitCodes")
		s.AssertClean()
		s.MustRun("dispatch", "retry", s.run)
		if after := s.finishes("worker-failed"); after.ID != before.ID || after.Attempts[1].ID == after.Attempts[0].ID {
			s.t.Errorf("the unit %s became %s, with the attempts %+v", before.ID, after.ID, after.Attempts)
		}
		s.contains("a second retry", s.Run("dispatch", "retry", s.run).Stderr, "nothing to retry")
	}},
	{name: "a checkpoint does not load", play: func(s *scene) {
		s.train(training{flags: "--crash 1@12 --unloadable 10", recovery: "outageWait: 0"})
		if last := s.finishes("worker-failed", "worker-failed", "worker-failed").Attempts[3]; !strings.HasSuffix(last.ResumedFrom, "checkpoint-5") {
			s.t.Errorf("it fell back to %q", last.ResumedFrom)
		}
		s.contains("the output", s.log(), "checkpoint-10; falling back")
	}},
	{name: "the site refuses the standby", play: func(s *scene) {
		s.RefuseSubmissions()
		s.train(training{gated: true})
		s.WaitForWorker("out", 1, 12)
		s.Eventually("status says that the unit is unprotected", func() bool { return s.unit().Unprotected != nil })
		s.contains("status", s.MustRun("dispatch", "status", s.run), "unprotected", "sbatch")
		s.WriteFile("go", "")
		s.finishes()
	}},
	{name: "the supervisor is killed", play: func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(0)
		s.Kill(old.Node, s.supervisor(old.Node), syscall.SIGKILL)
		s.successor(old)
		s.contains("the message", s.finishes("supervisor-lost").Attempts[0].Message, "lost its supervisor")
	}},
	{name: "records cannot be written", play: func(s *scene) {
		s.train(training{gated: true, job: "teardown: 'prlimit --pid $PPID --fsize=unlimited:'"})
		old := s.protected(0)
		if result := s.OnNode(old.Node, "prlimit", "--pid", strconv.Itoa(s.supervisor(old.Node)), "--fsize=100:"); result.Code != 0 {
			s.t.Fatal(result)
		}
		s.WriteFile("go", "")
		s.finishes()
		s.contains("status", s.MustRun("dispatch", "status", s.run), "the record could not be written")
	}},
	{name: "the controller is away", play: func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(1)
		s.StopController()
		if unit := s.unit(); unit.State != status.Running {
			s.t.Errorf("in the outage the unit is %s: %s", unit.State, unit.Message)
		}
		// The length of the outage, several leases, is what is being tested.
		back := time.Now().Add(max(60*s.w.second, 7*time.Second))
		s.Eventually("the worker outlives the outage", func() bool { return s.WaitForWorker("out", 1, 12).LastSeen.After(back) })
		s.StartController()
		s.WriteFile("go", "")
		if unit := s.finishes(); unit.Attempts[0].ID != old.Attempt {
			s.t.Errorf("the attempt %s became %s", old.Attempt, unit.Attempts[0].ID)
		}
	}},
	{name: "the controller is away before nodeSetup", play: func(s *scene) {
		s.submit("setup: echo ready; until [ -e go ]; do sleep 0.1; done\nnodeSetup: echo >> prepared\ncommand: [test, -e, prepared]")
		s.WaitForText(s.logPath(), "ready")
		s.StopController()
		s.WriteFile("go", "")
		s.WaitForText(s.logPath(), "waiting for Slurm's controller")
		s.StartController()
		s.ends(0, status.Succeeded, "succeeded")
	}},
	{name: "a worker dies while the controller is away", play: func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(1)
		s.StopController()
		s.Kill(old.Node, old.PID, syscall.SIGKILL)
		s.WaitForText(s.logPath(), "waiting for Slurm's controller")
		s.StartController()
		s.successor(old)
		s.finishes("worker-failed")
	}},
}

func (s *scene) supervisor(node string) int {
	s.t.Helper()
	for _, p := range s.Processes(node) {
		if strings.Contains(p.Command, " supervise ") {
			return p.PID
		}
	}
	s.t.Fatalf("no supervisor runs on %s", node)
	return 0
}
