package supervisor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// A siteCase plays on a cluster that earlier cases have used.
type siteCase struct {
	name string
	play func(s *scene)
}

// inTurn plays the cases one after another on one cluster.
func (w world) inTurn(t *testing.T, options cluster.Options, cases ...siteCase) {
	t.Parallel()
	s := w.scene(t, options)
	for _, c := range cases {
		t.Log(time.Now().Format(time.TimeOnly), c.name)
		// A node that has just been put back takes no job for a moment, and the cases count on Slurm's first choice.
		s.Eventually("all nodes are idle", func() bool { return s.MustRun("sinfo", "-h", "-p", "batch", "-o", "%t") == "idle" })
		c.play(s)
		s.AssertClean()
		if t.Failed() {
			return // the logs are of this case
		}
		s.MustRun("rm", "-rf", "out", "out.standin", "go", ".dispatch/bad-nodes")
	}
}

func TestRequeuesOnFakeSlurm(t *testing.T) {
	t.Parallel()
	for _, c := range slices.Concat(administratorCases, refusedCases) {
		t.Run(c.name, func(t *testing.T) { fake.inTurn(t, cluster.Options{Nodes: 3, SlurmdTimeout: 5 * time.Second}, c) })
	}
}

// requeue requeues a job as an administrator, and returns when it is pending. It is held, since the fake would start it at once.
func (s *scene) requeue(job string) {
	s.t.Helper()
	s.Admin("scontrol", "update", "JobId="+job, "Requeue=1")
	if !s.IsReal() {
		s.MustRun("scontrol", "hold", job)
	}
	s.Admin("scontrol", "requeue", job)
	s.WaitForState(job, "PENDING")
}

func (s *scene) startNow(job string) {
	s.t.Helper()
	if s.IsReal() {
		s.Admin("scontrol", "update", "JobId="+job, "StartTime=now+2")
	} else {
		s.MustRun("scontrol", "release", job)
	}
}

// requeueable waits until the unit's record says that its job takes the place of the standby.
func (s *scene) requeueable() {
	s.t.Helper()
	s.Eventually("status says that the job will be requeued", func() bool {
		unit := s.unit()
		return unit.Unprotected != nil && strings.Contains(*unit.Unprotected, "requeued instead")
	})
}

// comesBack checks that training finishes in the Slurm job in which it began.
func (s *scene) comesBack(old cluster.Worker, reason string) {
	s.t.Helper()
	if next := s.successor(old); next.Job != old.Job {
		s.t.Errorf("job %s went on, and not %s", next.Job, old.Job)
	}
	s.finishes(reason)
}

var administratorCases = []siteCase{
	{"a requeued job takes the next turn, twice", func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(1)
		for range 2 {
			standby := s.standby()
			s.requeue(old.Job)
			unit := s.unit()
			if unit.State != status.Pending || *unit.SlurmJob != old.Job || unit.Standby == nil || *unit.Standby != standby {
				s.t.Fatalf("the unit is %s in job %s: %s", unit.State, *unit.SlurmJob, unit.Message)
			}
			s.contains("why", s.MustRun("dispatch", "why", s.run), "was requeued", "starts again by itself")
			s.startNow(old.Job)
			s.WaitForState(standby, "CANCELLED")
			s.Eventually("workers run again", func() bool { return s.WaitForWorker("out", 1, 12).Attempt != old.Attempt })
			old = s.protected(1)
			s.Eventually("the job is no longer requeueable", func() bool { return s.JobField(old.Job, "Requeue") == "0" })
		}
		s.WriteFile("go", "")
		s.finishes("preempted", "preempted")
		s.contains("why", s.MustRun("dispatch", "why", s.run), "went on in Slurm job "+old.Job+", which was requeued")
	}},
	{"scancel ends a requeued job for good", func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(1)
		s.requeue(old.Job)
		s.MustRun("scancel", old.Job)
		s.AssertClean()
		s.ends(75, status.Cancelled, "preempted")
	}},
	{"dispatch cancel takes a requeued job and its standby", func(s *scene) {
		s.train(training{gated: true})
		s.requeue(s.protected(1).Job)
		s.MustRun("dispatch", "cancel", s.run)
		s.ends(75, status.Cancelled, "preempted")
	}},
	{"a requeued job that may not go on leaves the queue", func(s *scene) {
		s.train(training{gated: true, recovery: "maxJobs: 1"})
		job := s.WaitForWorker("out", 1, 12).Job
		s.Admin("scontrol", "update", "JobId="+job, "Requeue=1")
		s.Admin("scontrol", "requeue", job)
		s.ends(75, status.Failed, "preempted")
		s.contains("why", s.MustRun("dispatch", "why", s.run), "was requeued", "raise recovery.maxJobs")
	}},
}

// atTheLimit trains without a standby until the job's time is up.
func (s *scene) atTheLimit(job string) {
	s.train(training{gated: true, saves: true, resources: "time: 1h", launch: "signal: {grace: 4s}", job: job})
	old := s.WaitForWorker("out", 1, 12)
	s.requeueable()
	s.CutLimit(old.Job, time.Now().Add(10*time.Second))
	expired := time.Now()
	s.comesBack(old, "time-limit")
	s.within("the requeued job has finished", expired, time.Now(), 100*time.Second) // without the two minutes' hold
}

var refusedCases = []siteCase{
	{"without a standby, the job requeues itself at its time limit, after its teardown", func(s *scene) {
		s.RefuseSubmissions()
		s.atTheLimit("teardown: 'sleep 1; echo $DISPATCH_REASON >> out/teardowns'")
		s.contains("the teardowns", s.ReadFile("out/teardowns"), "time-limit\nsucceeded\n")
	}},
	{"without a standby, scancel is final", func(s *scene) {
		s.RefuseSubmissions()
		s.train(training{gated: true})
		job := s.WaitForWorker("out", 1, 12).Job
		s.requeueable()
		s.MustRun("scancel", job)
		s.ends(75, status.Cancelled, "cancelled")
	}},
	{"without a standby, scancel during the teardown is final", func(s *scene) {
		s.RefuseSubmissions()
		s.submit("recovery: {maxJobs: 3, doneFile: never}\ncommand: 'true'\nteardown: scancel $SLURM_JOB_ID")
		s.AssertClean()
		s.ends(75, status.Cancelled, "unfinished")
	}},
	{"without a standby, maxJobs bounds the requeues", func(s *scene) {
		s.RefuseSubmissions()
		s.submit("recovery: {maxJobs: 2, doneFile: never}\ncommand: 'true'")
		s.contains("the message", s.ends(75, status.Failed, "unfinished", "unfinished").Message, "maxJobs")
	}},
	{"without a standby, a job that Slurm times out in its teardown comes back", func(s *scene) {
		s.RefuseSubmissions()
		s.submit("resources: {time: 1h}\nrecovery: {maxJobs: 2, doneFile: out/done}\n" +
			"command: if mkdir out; then until [ -e go ]; do sleep 0.1; done; else touch out/done; fi\n" +
			"teardown: \"[ -e out/done ] || { trap '' TERM; echo begun > out/teardown; sleep 600; }\"")
		s.requeueable()
		s.WriteFile("go", "")
		s.WaitForText("out/teardown", "begun")
		s.ExpireAt(*s.unit().SlurmJob, time.Now())
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
	}},
	{"without a standby, a preempted job comes back", func(s *scene) {
		s.RefuseSubmissions()
		s.train(training{gated: true, resources: "partition: scavenge"})
		old := s.WaitForWorker("out", 1, 12)
		s.requeueable()
		s.Preempt(old.Job)
		s.comesBack(old, "preempted")
	}},
	{"without a standby, a job with a spare comes back when its batch node dies", func(s *scene) {
		s.RefuseSubmissions()
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		old := s.WaitForWorker("out", 0, 12)
		s.requeueable()
		s.guardedBy(s.WaitForWorker("out", 1, 12).Node)
		s.Crash(old.Node)
		s.Eventually("the job is requeued", func() bool { return s.JobField(old.Job, "RestartCnt") == "1" })
		s.Boot(old.Node)
		if s.IsReal() {
			s.WaitForState(old.Job, "PENDING")
			s.startNow(old.Job)
		}
		s.comesBack(old, "node-lost")
	}},
	{"without a standby, the job comes back off a lost node", func(s *scene) {
		s.RefuseSubmissions()
		s.train(training{gated: true})
		old := s.WaitForWorker("out", 1, 12)
		s.requeueable()
		s.Crash(old.Node)
		s.Eventually("the node is excluded", func() bool {
			return s.MustRun("squeue", "-h", "-j", old.Job, "-o", "%x") == old.Node
		})
		s.Boot(old.Node)
		s.comesBack(old, "node-lost")
		s.contains("why", s.MustRun("dispatch", "why", s.run), fmt.Sprintf("which was requeued, without %s", old.Node))
	}},
}

func TestASiteWithoutAPrologSeesNoFurtherCall(t *testing.T) {
	t.Parallel()
	s := fake.scene(t, cluster.Options{Nodes: 2})
	s.train(training{gated: true})
	job := s.protected(1).Job
	s.MustRun("scancel", job)
	s.ends(75, status.Cancelled, "cancelled")
	s.AssertClean()
	updates := slices.ContainsFunc(s.Calls("scontrol"), func(call cluster.Call) bool { return slices.Contains(call.Args, "update") })
	if submitted := len(s.Calls("sbatch")); submitted != 2 || len(s.Calls("sinfo")) > 0 || updates {
		t.Errorf("%d jobs, sinfo %v, scontrol %v", submitted, s.Calls("sinfo"), s.Calls("scontrol"))
	}
}
