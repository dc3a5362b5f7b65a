package workflows

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func testStepsExample(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	s.example("steps.yaml")
	s.WriteFile("fetch.py", `note "fetch $CUDA_VISIBLE_DEVICES $SLURM_CPUS_PER_TASK"; echo fetched`)
	s.WriteFile("embed.py", `note "gpu$CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE"; echo "I embed $1"
[[ $1 == images ]] || { await trapped; echo "no vocabulary" >&2; exit 42; }
trap 'note stopped; exit' TERM; touch trapped; await never`)
	s.WriteFile("index.py", `note index`)
	run := s.submit("steps.yaml")
	s.holds(s.finish(run, 42, "failed")[0].Message, "step texts failed with exit code 42 on node")
	s.same("the first attempt", []string{"fetch 0,1 8", "gpu0 4", "gpu1 4", "stopped"}, s.sortedNotes())
	s.holds(s.MustRun("dispatch", "logs", run), "\nfetched\n", "[images] I embed images\n", "[texts] no vocabulary\n")
	s.same("the log of one step", "dispatch: attempt 1\nfetched", s.MustRun("dispatch", "logs", run, "--step", "fetch"))
	s.holds(s.MustRun("dispatch", "why", run), "no vocabulary")

	s.WriteFile("embed.py", `note "$1"`)
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 0, "succeeded")
	s.same("the retry", []string{"images", "index", "texts"}, s.sortedNotes())
	s.AssertClean()
}

func testStepsShareAnAllocation(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	// Each task waits for all the others, so none may be waiting for Slurm.
	s.WriteFile("p.py", `note "$DISPATCH_STEP $SLURMD_NODENAME gpus=$((${#CUDA_VISIBLE_DEVICES} / 2 + (${#CUDA_VISIBLE_DEVICES} > 0))) cpus=$SLURM_CPUS_ON_NODE"
until (($(wc -l <notes) >= $1)); do sleep 0.05; done`)
	// On 26.05, steps with GPUs of their own cannot share a CPU, and the manual asks for one each.
	cpus, request := "1", ""
	if s.SlurmVersion() >= "26.05" {
		cpus, request = "2", ", cpusPerTask: 2"
	}
	for _, c := range []struct{ resources, steps, want string }{
		{"nodes: 2, gres: 'gpu:a100:2'" + request, "{name: a, gpus: 1}, {name: b, gpus: 1}, {name: c, gpus: 2}, {name: d}",
			"a node1 gpus=1 cpus=1;b node1 gpus=1 cpus=1;c node2 gpus=2 cpus=" + cpus + ";d node1 gpus=2 cpus=" + cpus},
		{"nodes: 2, gpusPerNode: 'a100:3', cpusPerTask: 10", "{name: a, nodes: 2, gpus: 4}, {name: b, gpus: 1}, {name: c, cpusPerTask: 2}",
			"a node1 gpus=2 cpus=4;a node2 gpus=2 cpus=4;b node1 gpus=1 cpus=4;c node1 gpus=0 cpus=2"},
		{"nodes: 2, cpusPerTask: 2", "{name: a, nodes: 1}, {name: b, nodes: 1}", "a node1 gpus=0 cpus=2;b node2 gpus=0 cpus=2"},
	} {
		want := strings.Split(c.want, ";")
		steps := strings.ReplaceAll(c.steps, "}", ", command: [python, p.py, "+strconv.Itoa(len(want))+"]}")
		s.finish(s.submitText("resources: {"+c.resources+"}\nsteps: [{parallel: ["+steps+"]}]"), 0, "succeeded")
		s.same(c.steps, want, s.sortedNotes())
		s.AssertClean() // or the next job gets other nodes
	}

	s.WriteFile("p.py", `[[ $SLURM_PROCID != 1 ]] || exit 3; await never`)
	u := s.finish(s.submitText("resources: {nodes: 2}\nsteps: [{name: a, nodes: 2, command: [python, p.py]}]"), 3, "failed")[0]
	s.holds(u.Message, "step a failed with exit code 3 in task 1 on node2")
	s.AssertClean()
	u = s.finish(s.submitText("steps: [{command: srun --overlap false || true}, {command: [nosuch]}]"), 127, "failed")[0]
	s.holds(u.Message, "step step2 failed with exit code 127 on node1")
	s.AssertClean()
}

func testPreemptedStepIsNotDone(t *testing.T, start cluster.Start) {
	for _, tracker := range []string{"linuxproc", "cgroup"} {
		t.Run(tracker, func(t *testing.T) {
			t.Parallel()
			s := open(t, start, cluster.Options{Proctrack: tracker})
			s.WriteFile("p.py", `note "$1"`)
			s.WriteFile("sub/keep", "")
			s.WriteFile("save.py", `[[ ! -e saved ]] || { note resumed; exit; }
trap 'sleep 0.3; touch saved; exit 0' TERM; note working; await never`)
			run := s.submitText(`resources: {partition: scavenge}
recovery: {maxJobs: 3}
steps:
  - {name: first, command: [python, p.py, first]}
  - {name: list, command: [python, save.py]}
  - {name: text, command: "cd sub; python ../save.py; python ../p.py after"}
  - {name: train, command: [launch, train]}
launch: {train: {command: [python, p.py, train]}}
`)
			for _, notes := range []int{2, 4} {
				s.awaitNotes(notes)
				s.Preempt(s.units(run)[0].SlurmJob)
			}
			s.same("attempts", "preempted preempted succeeded", reasons(s.finish(run, 0, "succeeded")[0]))
			s.same("what ran", strings.Fields("first working resumed working resumed after train"), s.notes())
			s.AssertClean()
		})
	}
}

func testStepMovesToASpareNode(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 3})
	s.WriteFile("p.py", `note "$1 $SLURMD_NODENAME"; [[ $1 == first || $DISPATCH_NODES == *node3 ]] || await never`)
	run := s.submitText(`resources: {nodes: 2}
recovery: {spareNodes: 1, retries: 1, lease: 3s}
steps: [{command: [python, p.py, first]}, {nodes: 2, command: [python, p.py, wide]}]`)
	s.awaitNotes(3)
	s.WaitForWatcher(run, "node2", 1)
	s.Crash("node2")
	s.same("attempts", "node-lost succeeded", reasons(s.finish(run, 0, "succeeded")[0]))
	s.same("what ran", []string{"first node1", "wide node1", "wide node1", "wide node2", "wide node3"}, s.sortedNotes())
}

// freePort looks below the ports that the kernel gives out, which another test could get while the server is down.
func freePort(t *testing.T) string {
	for port := 20000 + os.Getpid()%10000; port < 32768; port++ {
		if listener, err := net.Listen("tcp", "localhost:"+strconv.Itoa(port)); err == nil {
			listener.Close()
			return strconv.Itoa(port)
		}
	}
	t.Fatal("no port is free")
	return ""
}

func testServerExample(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	self, _ := os.Executable()
	binary, err := os.ReadFile(self)
	if err == nil {
		err = os.WriteFile(filepath.Join(s.Bin(), "server"), binary, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	port := "vars.port=" + freePort(t)
	s.example("server.yaml")
	s.install("vllm", "#!/bin/bash\nexec python vllm.py \"$4\"")
	s.Setenv("http_proxy", "http://localhost:1")

	s.WriteFile("vllm.py", `echo "no such model"; exit 3`)
	s.WriteFile("client.py", `note client`)
	run := s.submit("server.yaml", "--set", port)
	s.holds(s.finish(run, 3, "failed")[0].Message, "background step serve failed with exit code 3", "before it was ready")
	s.holds(s.MustRun("dispatch", "why", run), "no such model")

	s.WriteFile("vllm.py", `echo "reading weights"; exec server "$1"`)
	late := s.submit("server.yaml", "--set", port, "--set", "steps.serve.ready.timeout=1s")
	s.holds(s.finish(late, 1, "failed")[0].Message, "background step serve was not ready after 1s")
	s.same("the client", []string(nil), s.notes())

	// The client's failure is seen first, and the server's is the cause.
	s.WriteFile("vllm.py", `server "$1" & await asked; kill $!; echo "CUDA error"; sleep 0.2; exit 6`)
	s.WriteFile("client.py", `note "client $(ls loaded)"; touch asked; exit 1`)
	s.MustRun("dispatch", "retry", run)
	s.WaitForText(".dispatch/runs/"+run+"/output.log", "[serve] still loading")
	s.WriteFile("loaded", "")
	s.holds(s.finish(run, 6, "failed")[0].Message, "background step serve failed with exit code 6")
	s.holds(s.MustRun("dispatch", "why", run), "CUDA error")

	// Slurm may signal the child first, so the shell must not end with it.
	s.WriteFile("vllm.py", `trap 'note "server stops"; exit 9' TERM; server "$1" & await never`)
	s.WriteFile("client.py", `: </dev/tcp/localhost/$2 && note "served by $DISPATCH_STEP_NODES_SERVE"`)
	s.AssertClean() // or the next job gets another node
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 0, "succeeded")
	s.same("what ran", []string{"client loaded", "served by node1", "server stops"}, s.notes())
	s.AssertClean()
}

// The last element of an array has the number of the whole, and its steps share their names with the others'.
func testPointStopsItsOwnServer(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	s.WriteFile("serve.py", `trap "note server $1 stops; exit" TERM; echo fresh >ready$1; await never`)
	s.WriteFile("use.py", `[[ $(<ready$1) != stale ]] || exit 9; touch using$1; await using0; [[ $1 == 1 ]] || await go; note "client $1 ends"`)
	s.WriteFile("ready0", "stale")
	run := s.submitText(`sweep: {i: [0, 1]}
steps:
  - {background: true, ready: {file: "ready{{i}}"}, command: "sleep 0.3; exec python serve.py {{i}}"}
  - {command: [python, use.py, "{{i}}"]}`)
	s.MustRun("dispatch", "wait", run, "--point", "1")
	s.WriteFile("go", "")
	s.finish(run, 0, "succeeded succeeded")
	s.same("what happened", []string{"client 1 ends", "server 1 stops", "client 0 ends", "server 0 stops"}, s.notes())
}

func testStepsBesideTraining(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	// The trainer needs the server for its save, and waits for the other step's.
	s.WriteFile("serve.py", `trap 'note server saves; exit' USR1; touch up; await crash; echo "CUDA error"; exit 6`)
	s.WriteFile("score.py", `trap 'note scorer saves; touch scored; exit' USR1; note working; await never`)
	s.WriteFile("train.py", `trap 'await scored; note trainer saves; exit' USR1; note working; await never`)
	run := s.submitText(`resources: {time: 10m}
signal: {name: USR1, grace: 56s}
steps:
  - {name: serve, background: true, ready: {file: up}, command: [python, serve.py]}
  - parallel: [{name: score, command: [python, score.py]}, {name: train, command: [launch, train]}]
launch: {train: {command: [python, train.py]}}
`)
	s.awaitNotes(2)
	s.CutLimit(s.units(run)[0].SlurmJob, time.Now().Add(time.Minute))
	s.same("attempts", "time-limit", reasons(s.finish(run, 75, "failed")[0]))
	s.same("what happened", []string{"working", "working", "scorer saves", "trainer saves", "server saves"}, s.notes())

	s.MustRun("dispatch", "retry", run)
	s.awaitNotes(2)
	s.WriteFile("crash", "")
	s.holds(s.finish(run, 6, "failed")[0].Message, "background step serve failed with exit code 6")
	s.same("the launcher was killed", false, strings.Contains(s.MustRun("dispatch", "logs", run), "did not say that its workers had stopped"))

	run = s.submitText(`recovery: {hangTimeout: 2s}
steps: [{name: stuck, command: [sleep, 600]}, {name: train, command: [launch, train]}]
launch: {train: {command: [true]}}
`)
	s.same("attempts", "hung", reasons(s.finish(run, 75, "failed")[0]))
	s.AssertClean()
}

// Each launch has work for two devices, and one process fails once: a's second, then b's first.
func testEveryLaunchDoesAllItsWork(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	s.WriteFile("p.py", `work=$2$PART$(cat part)$RANK; [[ $work != a1 && $work != b0 ]] || ! mkdir "$DISPATCH_RUN-$work" || exit 1; note "$work"`)
	for work, want := range map[string]string{
		"steps: [{command: [launch, train, --, a]}, {command: [launch, train, --, b]}]":                                                 "a0 a1 b0 b1",
		"command: export OWN=$DISPATCH_ATTEMPT; launch train -- a":                                                                      "a0 a1",
		"command: launch train -- a; launch train -- b":                                                                                 "a0 a1 a1 b0 b1",
		"command: for p in a b; do [ -e $p ] || PART=$p launch train; touch $p; done":                                                   "a0 a1 b0 b1",
		"command: for p in a b; do echo $p >part; launch train; done":                                                                   "a0 a0 a1 b0 b1 b1",
		"command: for p in c d; do [ -e $p ] || { [ $p = c ] || ! mkdir once || exit 1; echo $p >part; launch train; touch $p; }; done": "c0 c1 d0 d1",
	} {
		s.WriteFile("part", "")
		s.finish(s.submitText("resources: {gpusPerNode: 'a100:2'}\nrecovery: {retries: 2}\n"+work+`
launch: {train: {runner: perDevice, command: [python, p.py, part]}, gpu: {health: off}}`), 0, "succeeded")
		s.same(work, strings.Fields(want), s.sortedNotes())
	}
}

func testStepsRunAgainOnNewInput(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 1})
	s.WriteFile("p.py", `note "$1"; [[ $1 == collect || -e $1 ]]`)
	run := s.submitText(`stages:
  - {name: train, command: [python, p.py, train]}
  - {name: report, needs: train, when: always, steps: [{command: [python, p.py, collect]}, {command: [python, p.py, check]}]}`)
	s.finish(run, 1, "failed failed")
	s.WriteFile("train", "")
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 1, "succeeded failed")
	s.WriteFile("check", "")
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 0, "succeeded succeeded")
	s.same("what ran", strings.Fields("train collect check train collect check check"), s.notes())
}
