//go:build slurm

package supervisor_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

func TestSitesOnRealSlurm(t *testing.T) {
	t.Parallel()
	w := fake
	w.start, w.second, w.lease = cluster.Real, 250*time.Millisecond, "lease: 10s"
	play := func(name string, options cluster.Options, cases ...siteCase) {
		options.Nodes = 3
		t.Run(name, func(t *testing.T) { w.inTurn(t, options, cases...) })
	}
	play("requeues", cluster.Options{}, slices.Concat(administratorCases, []siteCase{batchNodeCase})...)
	play("refusals", cluster.Options{SlurmdTimeout: 40 * time.Second}, refusedCases...)
	play("limits", cluster.Options{Strict: true, KillWait: 15 * time.Second, Conf: []string{"PreemptMode=CANCEL"}}, limitCases...)
	play("Prolog at the first step", cluster.Options{Prolog: true}, slices.Concat(firstStepCases, prologCases)...)
	play("Prolog at allocation", cluster.Options{Strict: true}, slices.Concat(prologCases, allocationCases)...)
	nohold := "SchedulerParameters=batch_sched_delay=0,sched_interval=1,nohold_on_prolog_fail"
	play("Prolog without a hold", cluster.Options{Prolog: true, Conf: []string{nohold}}, noHoldCase)
}

const twoJobs = "recovery: {maxJobs: 2, doneFile: 'out/done-{{unit}}'}\n" +
	"command: mkdir -p out; mkdir out/$DISPATCH_UNIT || touch out/done-$DISPATCH_UNIT\n"

var limitCases = []siteCase{
	{"one submitted job", func(s *scene) {
		s.SetSubmitLimit(1)
		s.atTheLimit("")
	}},
	{"a preemption that cancels, with no grace", func(s *scene) {
		s.train(training{gated: true, resources: "partition: scavenge"})
		old := s.WaitForWorker("out", 1, 12)
		s.requeueable()
		s.Preempt(old.Job)
		s.comesBack(old, "preempted")
	}},
	{"two submitted jobs, for two stages", func(s *scene) {
		s.SetSubmitLimit(2)
		s.submit("stages:\n  - name: train\n    " + strings.ReplaceAll(twoJobs, "\n", "\n    ") +
			"\n  - {name: eval, needs: [train], command: 'ls out/done-*'}")
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.wentOnInOneJob()
	}},
	{"a sweep that fills the limit", func(s *scene) {
		s.submit("sweep: {seed: [1, 2]}\n" + twoJobs)
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.wentOnInOneJob()
	}},
	{"a limit on minutes", func(s *scene) {
		s.SetSubmitLimit(100)
		s.train(training{gated: true, resources: "time: 1h, cpusPerTask: 16"})
		old := s.protected(1)
		s.Admin("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxTRESMinsPerJob=cpu=1")
		s.WaitForState(old.Job, "TIMEOUT")
		s.contains("why", s.MustRun("dispatch", "why", s.run), "by a limit of its QOS", "resources.qos")
		s.Admin("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxTRESMinsPerJob=cpu=-1")
		s.successor(old)
		s.finishes("time-limit")
	}},
}

func (s *scene) wentOnInOneJob() {
	s.t.Helper()
	if attempts := s.unit().Attempts; attempts[0].SlurmJob != attempts[1].SlurmJob {
		s.t.Errorf("job %s went on after %s, so the site did not refuse it", attempts[1].SlurmJob, attempts[0].SlurmJob)
	}
}

// blamedProlog checks that the run has named the node's Prolog, and has kept off that node since.
func (s *scene) blamedProlog(node string) {
	s.t.Helper()
	s.contains("why", s.MustRun("dispatch", "why", s.run, "--json"), "node-lost", "Prolog failed on node "+node)
	if attempts := s.unit().Attempts; slices.Contains(attempts[len(attempts)-1].Nodes, node) {
		s.t.Errorf("the run went on with %s", node)
	}
	s.Undrain(node)
}

func firstJobFails(node string) siteCase {
	return siteCase{"the first job's Prolog fails on " + node, func(s *scene) {
		s.FailProlog(node)
		s.train(training{})
		s.MustRun("dispatch", "wait", s.run) // the script may have started, and even an attempt, before the cancel came
		s.blamedProlog(node)
	}}
}

// standbyMeets runs a unit that needs two Slurm jobs, and prepares a fault for the second.
func (s *scene) standbyMeets(resources string, fault func(standby string)) (standby string) {
	s.submit("resources: {nodes: 2, " + resources + "}\nrecovery: {maxJobs: 2, doneFile: out/done}\n" +
		"command: srun true; if mkdir out; then echo ready; until [ -e go ]; do sleep 0.1; done; else touch out/done; fi")
	s.WaitForText(s.logPath(), "ready")
	s.Eventually("the standby is queued", func() bool { return s.unit().Standby != nil })
	standby = *s.unit().Standby
	fault(standby)
	s.WriteFile("go", "")
	return standby
}

var prologCases = []siteCase{
	firstJobFails("node1"),
	{"a standby's Prolog fails on its batch node", func(s *scene) {
		s.standbyMeets("", func(string) { s.FailProlog("node1") })
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.blamedProlog("node1")
	}},
	{"a standby is preempted in its Prolog", func(s *scene) {
		standby := s.standbyMeets("partition: scavenge", func(string) { s.HoldProlog("node1") })
		s.Eventually("the standby's Prolog runs", func() bool { return slices.Contains(s.Prologs("node1"), standby) })
		s.Preempt(standby)
		s.ReleaseProlog("node1")
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.contains("why", s.MustRun("dispatch", "why", s.run), "Slurm job "+standby+" was preempted before its script had started")
	}},
	{"scancel during a Prolog is final", func(s *scene) {
		s.HoldProlog("node1")
		s.train(training{})
		job := *s.unit().SlurmJob
		s.Eventually("the Prolog runs", func() bool { return slices.Contains(s.Prologs("node1"), job) })
		s.Admin("scancel", job)
		s.ReleaseProlog("node1")
		s.AssertClean()
		s.ends(75, status.Cancelled)
	}},
	{"without a further job, status names the Prolog", func(s *scene) {
		s.FailProlog("node1")
		s.submit("command: 'true'")
		s.contains("the reason", string(*s.ends(75, status.Failed).Reason), "node-lost")
		s.Undrain("node1")
		s.contains("why", s.MustRun("dispatch", "why", s.run), "Prolog failed on node node1", "recovery.maxJobs")
	}},
}

var firstStepCases = []siteCase{
	{"dispatch cancel takes the backup too", func(s *scene) {
		s.train(training{job: "sbatch: [--hold]"})
		if jobs := s.Jobs("PENDING"); len(jobs) != 2 {
			s.t.Errorf("the queue holds %v", jobs)
		}
		s.MustRun("dispatch", "cancel", s.run)
		s.ends(75, status.Cancelled)
	}},
	{"a later stage waits for the backup", func(s *scene) {
		s.FailProlog("node1")
		s.submit("recovery: {maxJobs: 3}\nstages:\n  - {name: train, command: 'sleep 3; mkdir out'}\n" +
			"  - {name: eval, needs: [train], command: ls out}")
		s.ends(0, status.Succeeded, "succeeded")
		s.Undrain("node1")
	}},
	{"another node's Prolog fails under a running supervisor", func(s *scene) {
		s.HoldProlog("node2")
		s.FailProlog("node2")
		s.train(training{})
		s.running()
		s.ReleaseProlog("node2")
		s.finishes("node-lost")
		s.blamedProlog("node2")
	}},
	{"scancel is final although another job's Prolog has just drained a node", func(s *scene) {
		s.train(training{gated: true})
		old := s.protected(1)
		s.FailProlog(old.Node)
		s.Admin("sbatch", "--no-requeue", "--nodelist="+old.Node, "--mem=1M", "--output=/dev/null", "--wrap=true")
		s.Eventually("the node is drained", func() bool { return strings.Contains(s.MustRun("sinfo", "-R"), "Prolog") })
		s.Admin("scancel", old.Job)
		s.ends(75, status.Cancelled, "cancelled")
		s.Undrain(old.Node)
	}},
}

var allocationCases = []siteCase{
	{"the node is put back before the backup starts", func(s *scene) {
		s.FailProlog("node1")
		s.submit("resources: {nodes: 3}\nrecovery: {maxJobs: 2}\ncommand: srun true")
		s.Eventually("the node is drained", func() bool { return strings.Contains(s.MustRun("sinfo", "-R"), "Prolog") })
		s.Undrain("node1")
		s.MustRun("dispatch", "wait", s.run)
		s.contains("the output", s.log(), "the Prolog failed on")
	}},
	firstJobFails("node2"),
	{"a user's scancel is final although the Prolog then fails", func(s *scene) {
		s.HoldProlog("node2")
		s.FailProlog("node2")
		s.train(training{})
		job := *s.unit().SlurmJob
		s.Eventually("the Prolog runs", func() bool { return slices.Contains(s.Prologs("node2"), job) })
		s.MustRun("scancel", job)
		s.ReleaseProlog("node2")
		s.AssertClean()
		// Some versions start the script, and so an attempt, while another node's Prolog runs.
		if unit := s.unit(); unit.State != status.Cancelled || len(unit.Attempts) > 1 {
			s.t.Errorf("the unit is %s after %d attempts: %s", unit.State, len(unit.Attempts), unit.Message)
		}
	}},
}

var noHoldCase = siteCase{"Slurm starts a standby again after its Prolog has failed", func(s *scene) {
	standby := s.standbyMeets("", func(standby string) {
		s.Eventually("only the standby is requeueable", func() bool {
			return s.JobField(standby, "Requeue") == "1" && s.JobField(*s.unit().SlurmJob, "Requeue") == "0"
		})
		s.FailProlog("node1")
	})
	s.Eventually("the standby is requeued", func() bool { return s.JobField(standby, "RestartCnt") == "1" })
	s.WaitForState(standby, "PENDING")
	s.startNow(standby)
	s.contains("the warnings", strings.Join(s.ends(0, status.Succeeded, "unfinished", "succeeded").Warnings, "\n"), "Prolog")
}}

var batchNodeCase = siteCase{"without a standby or a spare, Slurm brings the job back when its batch node dies", func(s *scene) {
	s.RefuseSubmissions()
	s.train(training{gated: true})
	old := s.WaitForWorker("out", 0, 12)
	s.requeueable()
	s.Crash(old.Node)
	s.WaitForState(old.Job, "PENDING")
	s.startNow(old.Job)
	s.comesBack(old, "preempted") // Slurm does not say why it has requeued the job
	s.Boot(old.Node)
}}
