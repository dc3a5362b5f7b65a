package roles

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

type site struct {
	*cluster.Cluster
	t   *testing.T
	run string
}

// noting is "noted PROGRAM...", which writes down where it runs and then becomes the program.
const noting = `#!/bin/bash
echo "$DISPATCH_STEP ${RANK:-0} $SLURMD_NODENAME $$ ${CUDA_VISIBLE_DEVICES:-none} $DISPATCH_ATTEMPT" >>"$HOME/starts"
exec "$@"
`

// server is ready at once, and leaves a daemon behind that only a sweep can find.
const server = `#!/bin/bash
(setsid sleep 7777 </dev/null >/dev/null 2>&1 &)
echo "$DISPATCH_STEP has loaded"; date +%N >"up-$DISPATCH_STEP"
exec sleep 600
`

const standinSaves = `framework: generic, pattern: "checkpoint-{step}", complete: [done], resumeFlag: --resume`

func open(t *testing.T, start cluster.Start, options cluster.Options) *site {
	s := &site{Cluster: start(t, options), t: t}
	s.Patience = 5 * time.Minute
	s.WriteFile(s.Bin()+"/noted", noting)
	s.WriteFile(s.Bin()+"/server", server)
	return s
}

func (s *site) submit(job string, args ...string) {
	s.t.Helper()
	s.run = s.MustRun(append([]string{"dispatch", "submit", s.WriteFile("job.yaml", job)}, args...)...)
}

// start is one line of noted.
type start struct {
	node, attempt string
	pid           int
	gpus          []string
}

// starts lists those of one rank of a step, oldest first. A rank of -1 stands for all.
func (s *site) starts(step string, rank int) (all []start) {
	for line := range strings.Lines(s.ReadFile("starts")) {
		if f := strings.Fields(line); len(f) == 6 && f[0] == step && (rank < 0 || f[1] == strconv.Itoa(rank)) {
			pid, _ := strconv.Atoi(f[3])
			all = append(all, start{node: f[2], pid: pid, gpus: strings.Split(f[4], ","), attempt: f[5]})
		}
	}
	return all
}

// awaitStart returns the nth start, from 1.
func (s *site) awaitStart(step string, rank, n int) start {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("rank %d of %s has started %d times", rank, step, n), func() bool { return len(s.starts(step, rank)) >= n })
	return s.starts(step, rank)[n-1]
}

func (s *site) kill(victim start) { s.Kill(victim.node, victim.pid, syscall.SIGKILL) }

func (s *site) nodesOf(step string, rank int) string {
	var nodes []string
	for _, start := range s.starts(step, rank) {
		nodes = append(nodes, start.node)
	}
	return strings.Join(nodes, " ")
}

// noGPUShared fails if two of the steps have ever had the same GPU.
func (s *site) noGPUShared(steps ...string) {
	s.t.Helper()
	owners := map[string]string{}
	for _, step := range steps {
		for _, start := range s.starts(step, -1) {
			for _, gpu := range start.gpus {
				gpu = start.node + ":" + gpu
				if other := owners[gpu]; other != "" && other != step || strings.HasSuffix(gpu, "none") {
					s.t.Fatalf("%s has GPU %s, and so has %q:\n%s", step, gpu, other, s.ReadFile("starts"))
				}
				owners[gpu] = step
			}
		}
	}
}

type unit struct {
	Message, SlurmJob string
	Attempts          []struct {
		SlurmJob, Reason, Message string
		Nodes                     []string
		Roles                     []struct {
			Name, State, Checkpoint string
			Restarts                int
		}
	}
}

func (s *site) unit() unit {
	s.t.Helper()
	var document struct{ Runs []struct{ Units []unit } }
	if err := json.Unmarshal([]byte(s.MustRun("dispatch", "status", s.run, "--json")), &document); err != nil {
		s.t.Fatal(err)
	}
	return document.Runs[0].Units[0]
}

func (s *site) log() string { return ".dispatch/runs/" + s.run + "/output.log" }

func (s *site) awaitLines(text string, count int) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("the log has %q %d times", text, count), func() bool { return strings.Count(s.ReadFile(s.log()), text) >= count })
}

// finish waits for the run, and checks its exit code and the reasons of its attempts.
func (s *site) finish(code int, reasons string) unit {
	s.t.Helper()
	if result := s.Run("dispatch", "wait", s.run); result.Code != code {
		s.t.Fatalf("want exit code %d, got %v", code, result)
	}
	u := s.unit()
	var got []string
	for _, attempt := range u.Attempts {
		got = append(got, attempt.Reason)
	}
	s.same("the attempts", reasons, strings.Join(got, " "))
	return u
}

func (s *site) daemons(node string) int {
	return len(slices.DeleteFunc(s.Processes(node), func(p cluster.Process) bool { return !strings.Contains(p.Command, "7777") }))
}

func (s *site) same(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// holds ignores how the text is wrapped and aligned.
func (s *site) holds(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			s.t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func runAll(t *testing.T, start cluster.Start) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, cluster.Start){
		"ARangeShrinksAndGrows":           testARangeShrinksAndGrows,
		"ARangeLosesItsBatchNode":         testARangeLosesItsBatchNode,
		"ADeadNodeIsLeftOutOfARange":      testADeadNodeIsLeftOutOfARange,
		"ADeadNodeIsLeftOutOfTheNextJob":  testADeadNodeIsLeftOutOfTheNextJob,
		"ADeadNodeDoesNotFailNodeSetup":   testADeadNodeDoesNotFailNodeSetup,
		"ADeadSpareIsFoundByTheWatchers":  testADeadSpareIsFoundByTheWatchers,
		"ThreeRolesOnOneNode":             testThreeRolesOnOneNode,
		"ALostServerMovesToASpare":        testALostServerMovesToASpare,
		"AServerRunsOutOfRestarts":        testAServerRunsOutOfRestarts,
		"ALaunchedServerOutlivesTraining": testALaunchedServerOutlivesTraining,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start)
		})
	}
}

func TestOnFakeSlurm(t *testing.T) { runAll(t, cluster.Fake) }
