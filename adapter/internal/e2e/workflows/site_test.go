package workflows

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/testdata/cluster"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "server" {
		serve(os.Args[1])
	}
	os.Exit(m.Run())
}

func runAll(t *testing.T, start cluster.Start) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, cluster.Start){
		"ContainerExample":                     testContainerExample,
		"ContainerPassesSignalsAndCodes":       testContainerPassesSignalsAndCodes,
		"SnapshotExample":                      testSnapshotExample,
		"EvaluationFollowsTheThirdTrainingJob": testEvaluationFollowsTheThirdTrainingJob,
		"EvaluationIsSkipped":                  testEvaluationIsSkipped,
		"Conditions":                           testConditions,
		"SampledPointsByValueAndRange":         testSampledPointsByValueAndRange,
		"PairedSweeps":                         testPairedSweeps,
		"SubmissionFailsHalfWay":               testSubmissionFailsHalfWay,
		"StepsExample":                         testStepsExample,
		"StepsShareAnAllocation":               testStepsShareAnAllocation,
		"PreemptedStepIsNotDone":               testPreemptedStepIsNotDone,
		"StepMovesToASpareNode":                testStepMovesToASpareNode,
		"PointStopsItsOwnServer":               testPointStopsItsOwnServer,
		"EveryLaunchDoesAllItsWork":            testEveryLaunchDoesAllItsWork,
		"StepsRunAgainOnNewInput":              testStepsRunAgainOnNewInput,
		"StepsBesideTraining":                  testStepsBesideTraining,
		"PointLeavesOtherStagesAlone":          testPointLeavesOtherStagesAlone,
		"ServerExample":                        testServerExample,
		"CPUAndGPUExamples":                    testCPUAndGPUExamples,
		"PreemptedPointAloneGoesOn":            testPreemptedPointAloneGoesOn,
		"ArrayExamples":                        testArrayExamples,
		"PiecesKeepMaxParallel":                testPiecesKeepMaxParallel,
		"OnePointIsCancelledAndRetried":        testOnePointIsCancelledAndRetried,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start)
		})
	}
}

// serve stands in for a model server, which answers 503 until the file "loaded" exists.
func serve(port string) {
	fmt.Println(http.ListenAndServe("localhost:"+port, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := os.Stat("loaded"); err != nil {
			fmt.Println("still loading")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})))
	os.Exit(1)
}

// site is a cluster on which python runs bash, so that the examples run as they are.
type site struct {
	*cluster.Cluster
	t *testing.T
}

// The programs have these functions.
const prelude = `#!/bin/bash
await() { until [[ -e $1 ]]; do sleep 0.05; done; }
note() { echo "$*" >>%q; }
source "$1" "${@:2}"
`

// trainer hands a Trainer's arguments to standin, with those in $TRAIN.
const trainer = `args=()
while (($#)); do
	case $1 in
	--output_dir) args+=(--dir "$2") ;;
	--resume_from_checkpoint) args+=(--resume "$2") ;;
	esac
	shift
done
exec standin --save-on TERM --steps 10 "${args[@]}" $TRAIN
`

// standinSaves makes an example take standin's saves for Trainer's.
func standinSaves(prefix string) []string {
	return []string{"--set", prefix + "launch.checkpoint.framework=generic", "--set", prefix + "launch.checkpoint.pattern=checkpoint-{step}",
		"--set", prefix + "launch.checkpoint.complete=[done]"}
}

func open(t *testing.T, start cluster.Start, options cluster.Options) site {
	if options.Nodes == 0 {
		options.Nodes = 2
	}
	options.GraceTime = time.Minute
	s := site{start(t, options), t}
	s.Patience = min(s.Patience, 2*time.Minute)
	s.install("python", fmt.Sprintf(prelude, s.Path("notes")))
	return s
}

func (s site) install(name, content string) { s.WriteFile(filepath.Join(s.Bin(), name), content) }

// example copies a file of docs/examples.
func (s site) example(name string) {
	s.t.Helper()
	text, err := os.ReadFile("../../../../docs/examples/" + name)
	if err != nil {
		s.t.Fatal(err)
	}
	s.WriteFile(name, string(text))
}

func (s site) submit(file string, args ...string) string {
	s.t.Helper()
	return s.MustRun(append([]string{"dispatch", "submit", file}, args...)...)
}

func (s site) submitText(job string) string {
	s.t.Helper()
	return s.submit(s.WriteFile("job.yaml", job))
}

type unit struct {
	Stage, State, Reason, Message, SlurmJob, Standby string
	Index                                            int
	Attempts                                         []struct {
		SlurmJob, Reason, ResumedFrom, Node string
		Rank                                *int
	}
}

func (s site) units(run string, args ...string) []unit {
	s.t.Helper()
	var document struct{ Runs []struct{ Units []unit } }
	if err := json.Unmarshal([]byte(s.MustRun(append([]string{"dispatch", "status", run, "--json"}, args...)...)), &document); err != nil {
		s.t.Fatal(err)
	}
	return document.Runs[0].Units
}

// finish waits for the run, and checks its exit code and its units' states.
func (s site) finish(run string, code int, states string) []unit {
	s.t.Helper()
	if result := s.Run("dispatch", "wait", run); result.Code != code {
		s.t.Fatalf("want exit code %d, got %v", code, result)
	}
	units := s.units(run)
	var got []string
	for _, u := range units {
		got = append(got, u.State)
	}
	s.same("states", strings.Fields(states), got)
	return units
}

// notes returns what the programs have noted, and forgets it.
func (s site) notes() []string {
	text := strings.TrimSpace(s.ReadFile("notes"))
	_ = os.Remove(s.Path("notes"))
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

func (s site) sortedNotes() []string { return slices.Sorted(slices.Values(s.notes())) }

func (s site) awaitNotes(count int) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("there are %d notes", count), func() bool { return strings.Count(s.ReadFile("notes"), "\n") >= count })
}

func (s site) same(what string, want, got any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (s site) holds(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func allSucceed(n int) string { return strings.Repeat("succeeded ", n) }

func reasons(u unit) string {
	var words []string
	for _, attempt := range u.Attempts {
		words = append(words, attempt.Reason)
	}
	return strings.Join(words, " ")
}
