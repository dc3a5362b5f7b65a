package supervisor_test

import (
	"fmt"
	"strings"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// shellTraining submits two ranks of bash text, in which save STEP writes a checkpoint and $step is the one resumed from.
func (s *scene) shellTraining(recovery, text string) {
	s.t.Helper()
	s.WriteFile("train.sh", `#!/bin/bash
step=${DISPATCH_RESUME##*-}; step=${step:-0}
save() { ((RANK)) || { mkdir -p out/checkpoint-$1; echo >out/checkpoint-$1/done; }; until [ -e out/checkpoint-$1/done ]; do sleep 0.02; done; }
`+text)
	s.submit(`resources: {nodes: 2}
recovery: {` + recovery + `}
launch:
  train: {command: [./train.sh], procsPerNode: 1}
  checkpoint: {root: out, framework: generic, pattern: "checkpoint-{step}", complete: [done]}`)
}

func times(n int, reason string) []string { return strings.Fields(strings.Repeat(reason+" ", n)) }

// failsOnNode2 has the other rank complain of its peer, as NCCL and gloo do.
const failsOnNode2 = `[[ $DISPATCH_NODES == *node2* ]] || exit 0
[ $SLURMD_NODENAME != node2 ] || { echo 'NCCL WARN NET/IB : port error'; touch failed-$DISPATCH_ATTEMPT; exit 1; }
until [ -e failed-$DISPATCH_ATTEMPT ]; do sleep 0.02; done; echo 'Connection closed by peer'; exit 1`

// programCases are programs, and setups, that fail for a cause which is not theirs.
var programCases = []faultCase{
	{name: "an outage is waited out", play: func(s *scene) {
		outage := 120 * s.w.second / 4
		s.shellTraining(fmt.Sprint("outageWait: ", outage), fmt.Sprintf(`((step)) || { save 5; save 10; touch outage; exit 1; }
(($(date +%%s%%3N) - $(date -r outage +%%s%%3N) > %d))`, (outage-s.w.second).Milliseconds()))
		s.MustRun("dispatch", "wait", s.run)
		attempts := s.unit().Attempts
		if last := attempts[len(attempts)-1]; !strings.HasSuffix(last.ResumedFrom, "checkpoint-10") || len(attempts) > 4 {
			s.t.Errorf("attempt %d went on from %q", len(attempts), last.ResumedFrom)
		}
	}},
	{name: "the program fails on one node alone", play: func(s *scene) {
		s.shellTraining("retries: 2", failsOnNode2)
		s.ends(0, status.Succeeded, append(times(3, "worker-failed"), "succeeded")...)
		s.contains("the output", s.log(), "next Slurm job, without node2, where alone")
	}},
	{name: "the program fails on one node alone, beside a spare", play: func(s *scene) {
		s.shellTraining("spareNodes: 1", failsOnNode2)
		s.ends(0, status.Succeeded, "worker-failed", "worker-failed", "succeeded")
		s.contains("the output", s.log(), "same allocation, without node2")
	}},
	{name: "the program fails on every node, and first on one", play: func(s *scene) {
		s.shellTraining("retries: 2", `((RANK)) || sleep 0.5; exit 3`)
		s.ends(3, status.Failed, times(3, "worker-failed")...)
	}},
	{name: "one step, a save, and the same exception", play: func(s *scene) {
		s.shellTraining("", `save $((step + 1)); echo "KeyError: batch $step"; exit 1`)
		s.contains("the message", s.ends(1, status.Failed, times(5, "worker-failed")...).Message, "the same failure just after each of 5 starts")
	}},
	{"setup fails once in the second job", oneNode, func(s *scene) {
		s.submit(`recovery: {maxJobs: 2, doneFile: done, outageWait: 12s}
setup: echo >>setups; [ $(wc -l <setups) != 2 ]
command: if [ $(wc -l <setups) = 3 ]; then touch done; fi`)
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
	}},
	{name: "nodeSetup fails on one node, beside a spare", play: func(s *scene) {
		s.submit(`resources: {nodes: 2}
recovery: {spareNodes: 1, retries: 1}
nodeSetup: if [ $SLURMD_NODENAME = node2 ]; then printf unfinished >&2; exit 4; fi; sleep 1; touch ready-$SLURMD_NODENAME
command: srun --ntasks-per-node=1 sh -c 'test -e ready-$SLURMD_NODENAME'`)
		if nodes := s.ends(0, status.Succeeded, "succeeded").Attempts[0].Nodes; fmt.Sprint(nodes) != "[node1 node3]" {
			s.t.Errorf("the attempt ran on %v", nodes)
		}
		s.contains("status", s.MustRun("dispatch", "status", s.run), "goes on without node2")
	}},
	{"five preemptions between two saves", func(w world) cluster.Options { return cluster.Options{Nodes: 1} }, func(s *scene) {
		s.submit(`resources: {partition: scavenge}
launch:
  train: {command: 'echo "in job $SLURM_JOB_ID." >>starts; [ $(wc -l <starts) = 6 ] || exec sleep 600'}
  checkpoint: {root: out, framework: generic, pattern: "checkpoint-{step}", complete: [done]}`)
		for start := 1; start <= 5; start++ {
			s.Eventually("the next attempt runs", func() bool { return strings.Count(s.ReadFile("starts"), "\n") == start })
			s.Preempt(strings.TrimSuffix(strings.Fields(s.ReadFile("starts"))[3*start-1], "."))
		}
		s.ends(0, status.Succeeded, append(times(5, "preempted"), "succeeded")...)
	}},
}
