package steering

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

type story struct {
	name string
	body func(scene)
}

var stories = []story{
	{"update of a queued job", updateQueued},
	{"update of a running job", updateRunning},
	{"scontrol update carries over", carryOver},
	{"retry of one point", retryOnePoint},
	{"restart", restart},
	{"restart with a snapshot", restartWithSnapshot},
	{"restart with a setup that fails", restartWithFailingSetup},
	{"pause and resume", pauseAndResume},
	{"pause during a slow save", pauseDuringSlowSave},
	{"pause of a sweep, and cancel", pauseSweep},
}

func runAll(t *testing.T, start cluster.Start) {
	t.Parallel()
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			s := scene{start(t, cluster.Options{Nodes: 2}), t}
			story.body(s)
			s.AssertClean()
		})
	}
}

func TestOnFakeSlurm(t *testing.T) { runAll(t, cluster.Fake) }

type scene struct {
	*cluster.Cluster
	t *testing.T
}

// training waits at the steps 7 and 8 for the file "go", and saves when it is told to.
const training = `
vars: {lr: first}
env: {LR: "{{lr}}"}
setup: echo "setup $LR" >>~/notes
launch:
  train: {command: [standin, --dir, "{{env.HOME}}/out", --steps, 12, --save-on, TERM, --wait, "7:{{env.HOME}}/go", --wait, "8:{{env.HOME}}/go"], procsPerNode: 1}
  checkpoint: {root: "{{env.HOME}}/out", framework: generic, pattern: "checkpoint-{step}", complete: [done], resumeFlag: --resume}
`

func (s scene) submit(job string, args ...string) string {
	s.t.Helper()
	s.WriteFile("job.yaml", job)
	return s.MustRun(append([]string{"dispatch", "submit", "job.yaml"}, args...)...)
}

// dispatch runs a command that must exit with the code and say the text.
func (s scene) dispatch(code int, text string, args ...string) {
	s.t.Helper()
	result := s.Run(append([]string{"dispatch"}, args...)...)
	if said := strings.Join(strings.Fields(result.Stdout+result.Stderr), " "); result.Code != code || !strings.Contains(said, text) {
		s.t.Fatalf("dispatch %s: want exit code %d and %q, got %s", strings.Join(args, " "), code, text, result)
	}
}

func (s scene) same(what string, want, got any) {
	s.t.Helper()
	if !reflect.DeepEqual(want, got) {
		s.t.Fatalf("%s: want %+v, got %+v", what, want, got)
	}
}

func (s scene) notes() []string { return strings.Split(strings.TrimSpace(s.ReadFile("notes")), "\n") }

type runState struct {
	State      string
	Done       bool
	Args, Sets []string
	Changes    []struct {
		Command string
		Sets    []string
	}
	Units []unitState
}

type unitState struct {
	ID, State, SlurmJob, Standby string
	Attempts                     []struct{ SlurmJob, Reason, ResumedFrom string }
}

func (s scene) state(run string) runState {
	s.t.Helper()
	var document struct{ Runs []runState }
	if err := json.Unmarshal([]byte(s.MustRun("dispatch", "status", run, "--json")), &document); err != nil {
		s.t.Fatal(err)
	}
	return document.Runs[0]
}

func (s scene) unit(run string) unitState { return s.state(run).Units[0] }

func (s scene) states(run string) string {
	var states []string
	for _, unit := range s.state(run).Units {
		states = append(states, unit.State)
	}
	return strings.Join(states, " ")
}

func (s scene) reasons(run string) string {
	var reasons []string
	for _, attempt := range s.unit(run).Attempts {
		reasons = append(reasons, attempt.Reason)
	}
	return strings.Join(reasons, " ")
}

// awaitGate waits until so many attempts have come to wait.
func (s scene) awaitGate(run string, attempts int) {
	s.t.Helper()
	s.Eventually("training waits", func() bool { return strings.Contains(s.output(run), fmt.Sprint("waiting at step ", 6+attempts)) })
}

func (s scene) output(run string) string { return s.ReadFile(".dispatch/runs/" + run + "/output.log") }

func (s scene) awaitStandby(run, not string) (standby string) {
	s.t.Helper()
	s.Eventually("a standby is queued", func() bool { standby = s.unit(run).Standby; return standby != "" && standby != not })
	return standby
}

func (s scene) finishTraining(run string) {
	s.t.Helper()
	s.WriteFile("go", "")
	s.dispatch(0, "", "wait", run)
	s.same("the digest", cluster.Digest(12), s.Final("out").Digest)
	s.AssertNoOverlap("out")
}
