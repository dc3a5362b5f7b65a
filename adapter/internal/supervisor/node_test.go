package supervisor_test

import (
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// slowToNotice has Slurm's default SlurmdTimeout, so that only heartbeats can find a loss in time.
func slowToNotice(world) cluster.Options { return cluster.Options{SlurmdTimeout: 300 * time.Second} }

func quickToNotice(w world) cluster.Options { return cluster.Options{SlurmdTimeout: 15 * w.second} }

// losesPower crashes a rank's node, and checks that the work goes on without it in the given time.
func (s *scene) losesPower(rank int, limit time.Duration) (first, second status.Attempt) {
	s.t.Helper()
	old := s.protected(rank)
	crashed := time.Now()
	s.Crash(old.Node)
	s.within("workers ran again", crashed, s.successor(old).Start, limit)
	attempts := s.finishes("node-lost").Attempts
	if slices.Contains(attempts[1].Nodes, old.Node) {
		s.t.Errorf("%s was lost, and the next attempt ran on %v", old.Node, attempts[1].Nodes)
	}
	s.contains("the message", attempts[0].Message, old.Node)
	s.contains("the remembered nodes", s.MustRun("dispatch", "bad-nodes"), old.Node)
	s.Boot(old.Node)
	return attempts[0], attempts[1]
}

// guardedBy waits until the node's watcher has had time for a new beat, which tells it of any update.
func (s *scene) guardedBy(node string) {
	s.t.Helper()
	s.Eventually("a watcher runs", func() bool {
		return slices.ContainsFunc(s.Processes(node), func(p cluster.Process) bool { return strings.Contains(p.Command, "dispatch watch ") })
	})
	time.Sleep(5 * time.Second) // two beats of the default lease, which leave no trace
}

// isCutOff cuts the batch node's network. Its processes live on, and see the file system.
func (s *scene) isCutOff() {
	s.t.Helper()
	old := s.protected(0)
	s.Cut(old.Node)
	s.successor(old)
	s.finishes("node-lost")
	for _, node := range s.Nodes() {
		if remembered := s.MustRun("dispatch", "bad-nodes"); node != old.Node && strings.Contains(remembered, node) {
			s.t.Errorf("%s was cut off, and another node is blamed:\n%s", old.Node, remembered)
		}
	}
	s.Mend(old.Node)
}

var nodeCases = []faultCase{
	{"a worker node loses power", slowToNotice, func(s *scene) {
		s.train(training{gated: true})
		if first, second := s.losesPower(1, 45*time.Second); first.SlurmJob == second.SlurmJob {
			s.t.Error("the job had no spare, and went on")
		}
	}},
	{"a worker node loses power, with a spare", slowToNotice, func(s *scene) {
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		if first, second := s.losesPower(1, 30*time.Second); first.SlurmJob != second.SlurmJob {
			s.t.Error("the spare was not used")
		}
	}},
	{"the batch node loses power", slowToNotice, func(s *scene) {
		s.train(training{gated: true})
		s.guardedBy(s.protected(1).Node)
		s.losesPower(0, 45*time.Second)
	}},
	{"the only node loses power", quickToNotice, func(s *scene) {
		s.train(training{gated: true, resources: "nodes: 1"})
		old := s.protected(0)
		s.Crash(old.Node)
		s.successor(old)
		s.ends(0, status.Succeeded, "node-lost", "succeeded")
		s.Boot(old.Node)
	}},
	{"the batch node loses power, with a spare", slowToNotice, func(s *scene) {
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		s.guardedBy(s.protected(1).Node)
		s.losesPower(0, 3*time.Minute)
	}},
	{"the batch node is cut off", quickToNotice, func(s *scene) {
		s.train(training{gated: true})
		s.isCutOff()
	}},
	{"the batch node is back when a watcher ends its job", slowToNotice, func(s *scene) {
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		old := s.protected(0)
		// These are the watcher's two acts.
		s.WriteFile(s.MustRun("find", ".dispatch/runs/"+s.run, "-name", "job-1.1")+"/watch.json", `{"version": 1, "node": "`+old.Node+`", "by": "node2", "time": "`+time.Now().Format(time.RFC3339Nano)+`"}`)
		s.MustRun("scancel", old.Job)
		s.successor(old)
		s.contains("the message", s.finishes("node-lost").Attempts[0].Message, "lost its batch node "+old.Node)
	}},
	{"the only node is cut off", quickToNotice, func(s *scene) {
		s.train(training{gated: true, resources: "nodes: 1"})
		old := s.protected(0)
		s.Cut(old.Node)
		s.successor(old)
		s.ends(0, status.Succeeded, "node-lost", "succeeded")
		s.AssertNoOverlap("out")
		s.Mend(old.Node)
	}},
	{"the batch node stalls past its lease, with a spare", slowToNotice, func(s *scene) {
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		s.guardedBy(s.protected(1).Node)
		old := s.protected(0)
		s.Pause(old.Node)
		s.Eventually("the next job has begun", func() bool { return s.Exists(".dispatch/runs/" + s.run + "/units/job.0/job-1.2") })
		s.Resume(old.Node)
		s.successor(old)
		s.finishes("node-lost")
	}},
	{"nodes pause briefly", slowToNotice, func(s *scene) {
		s.w.lease = "" // the default, since a busy machine can add seconds to a pause
		s.train(training{gated: true, recovery: "spareNodes: 1"})
		s.protected(1)
		for rank := range 2 {
			node := s.WaitForWorker("out", rank, 12).Node
			s.Pause(node)
			time.Sleep(8 * s.w.second) // the fault itself
			s.Resume(node)
		}
		s.WriteFile("go", "")
		s.finishes()
	}},
}
