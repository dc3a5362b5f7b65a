package roles

import (
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func testThreeRolesOnOneNode(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	training := func(dir string) string {
		return `launch: {gpu: {health: off}, train: {command: [noted, standin, --dir, ` + dir + `, --steps, 12, --save-every, 5, --wait, "7:go"]},
        checkpoint: {root: ` + dir + `, ` + standinSaves + `}}`
	}
	s.submit(`resources: {gpusPerNode: "a100:4", cpusPerTask: 12}
steps:
  - {name: serve, gpus: 1, background: true, onFailure: restart, ready: {file: up-serve}, command: [noted, server]}
  - parallel:
    - {name: actor, gpus: 2, ` + training("actor") + `}
    - {name: critic, gpus: 1, ` + training("critic") + `}`)
	s.WaitForWorker("actor", 1, 7)
	s.WaitForWorker("critic", 0, 7)
	s.noGPUShared("serve", "actor", "critic")

	s.kill(s.awaitStart("serve", 0, 1))
	s.awaitLines("step serve is ready", 2)
	s.noGPUShared("serve", "actor", "critic")
	s.same("the daemons of the server", 1, s.daemons("node1"))
	s.Eventually("status shows the restart", func() bool { return s.unit().Attempts[0].Roles[0].Restarts == 1 })
	s.holds(s.MustRun("dispatch", "status", s.run), "actor running node1 2", "background step serve failed with exit code 137")

	// Slurm is free to give the trainers each other's GPUs now.
	victim, serving := s.awaitStart("critic", 0, 1), s.awaitStart("serve", 0, 2)
	s.WriteFile("starts", "serve 0 node1 0 "+serving.gpus[0]+" kept\n")
	s.kill(victim)
	s.awaitStart("actor", 1, 1)
	s.awaitStart("critic", 0, 1)
	s.WriteFile("go", "")
	u := s.finish(0, "worker-failed succeeded")
	s.noGPUShared("serve", "actor", "critic")
	s.same("the server's starts", 1, len(s.starts("serve", 0)))
	s.holds(u.Attempts[0].Message, "step critic: rank 0")
	s.same("actor", cluster.Final{Digest: cluster.Digest(12), ResumedFrom: 5, WorldSize: 2}, s.Final("actor"))
	s.same("critic", cluster.Final{Digest: cluster.Digest(12), ResumedFrom: 5, WorldSize: 1}, s.Final("critic"))
	s.holds(s.MustRun("dispatch", "why", s.run), "it has had 1 restart of its own", "serve has loaded", "while serve kept running")
	s.holds(s.MustRun("dispatch", "report", s.run), "ROLE NODES RAN STARTS ALONE serve node1")
	s.holds(s.MustRun("dispatch", "logs", s.run, "--step", "critic", "--rank", "0", "--path"), "attempt-2/step-critic/rank-0.log")
	s.AssertClean()
}

func testALostServerMovesToASpare(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 4, SlurmdTimeout: 10 * time.Minute})
	s.submit(`resources: {nodes: 3}
recovery: {spareNodes: 1, lease: 10s}
checkpoint: {root: out, ` + standinSaves + `}
steps:
  - {name: reward, nodes: 1, background: true, onFailure: restart, command: [noted, server]}
  - {name: serve, nodes: 1, background: true, onFailure: restart, command: [noted, server]}
  - {name: router, background: true, onFailure: restart, command: 'echo "routing to $DISPATCH_STEP_NODES_SERVE"; exec noted server'}
  - {name: train, nodes: 1, launch: {train: {command: [noted, standin, --dir, out, --steps, 12, --save-every, 5, --wait, "7:go"]}}}`)
	s.WaitForWorker("out", 0, 7)
	s.awaitStart("router", 0, 1)
	server := s.awaitStart("serve", 0, 1)
	s.WaitForWatcher(s.run, server.node, 1)
	s.Crash(server.node)
	s.awaitStart("router", 0, 2)
	moved := s.awaitStart("serve", 0, 2)
	s.WriteFile("go", "")
	u := s.finish(0, "node-lost succeeded")
	s.same("the Slurm job", u.Attempts[0].SlurmJob, u.Attempts[1].SlurmJob)
	s.same("the first server", "node1", s.nodesOf("reward", 0))
	s.holds(s.ReadFile(s.log()), "routing to "+moved.node, "stopping step router, since a step whose address it was given has moved")
	s.same("the result", cluster.Final{Digest: cluster.Digest(12), ResumedFrom: 5, WorldSize: 1}, s.Final("out"))
	s.same("daemons", 0, s.daemons(moved.node))
	s.AssertNoOverlap("out")
}

func testAServerRunsOutOfRestarts(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	s.submit(`steps:
  - {name: metrics, background: true, onFailure: ignore, ready: {file: never}, command: [noted, "false"]}
  - {name: serve, background: true, onFailure: restart, restarts: 1, ready: {file: up-serve}, command: [noted, server]}
  - {name: client, command: [noted, sleep, 600]}`)
	s.awaitStart("client", 0, 1)
	s.kill(s.awaitStart("serve", 0, 1))
	s.awaitLines("step serve is ready", 2)
	s.kill(s.awaitStart("serve", 0, 2))
	s.holds(s.finish(137, "worker-failed").Message, "background step serve failed with exit code 137 on node1, after 1 restart")
	s.holds(s.ReadFile(s.log()), "the others go on without it")
	s.same("the starts of the ignored step", 1, len(s.starts("metrics", 0)))

	// A server that was left running for an attempt that never comes is gone before teardown.
	s.submit(`teardown: echo "teardown finds $(cat stopped)"
steps:
  - {name: serve, background: true, onFailure: restart, ready: {file: up}, command: "trap 'echo it stopped >stopped; exit' TERM; touch up; while :; do sleep 0.1; done"}
  - {name: client, command: "exit 3"}`)
	s.finish(3, "worker-failed")
	s.holds(s.ReadFile(s.log()), "teardown finds it stopped")
	s.AssertClean()
}

func testALaunchedServerOutlivesTraining(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 3})
	s.WriteFile("saves", `#!/bin/bash
trap 'echo "$DISPATCH_STEP saves" >>order; exit' USR1; echo >>"trapped-$DISPATCH_STEP"; while :; do sleep 0.1; done`)
	s.submit(`resources: {nodes: 3, time: 30m}
recovery: {retries: 1}
signal: {name: USR1, grace: 56s}
steps:
  - {name: serve, nodes: 2, background: true, onFailure: restart, launch: {train: {command: [noted, ./saves]}}}
  - {name: train, nodes: 1, launch: {train: {command: [noted, ./saves]}}}`)
	s.WaitForText("trapped-serve", "\n\n")
	s.kill(s.awaitStart("serve", 1, 1))
	s.WaitForText("trapped-serve", "\n\n\n\n")
	s.holds(s.ReadFile(s.log()), "step serve: rank 1 on node2")
	s.WaitForText("trapped-train", "\n")
	s.kill(s.awaitStart("train", 0, 1))
	s.WaitForText("trapped-train", "\n\n")
	s.CutLimit(s.unit().SlurmJob, time.Now().Add(time.Minute))
	s.finish(75, "worker-failed time-limit")
	s.same("the server", "node1 node1", s.nodesOf("serve", 0))
	s.same("the saves", "train saves\nserve saves\nserve saves\n", s.ReadFile("order"))
	s.AssertClean()
}
