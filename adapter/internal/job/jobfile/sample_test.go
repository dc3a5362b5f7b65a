package jobfile

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

// pointsOf fills a text in for each point.
func pointsOf(t *testing.T, sweep plan.Sweep, text string) (points []string) {
	t.Helper()
	for index := range sweep.Size() {
		point, err := sweep.Point(index).Text(text)
		if err != nil {
			t.Fatal(err)
		}
		points = append(points, point)
	}
	return points
}

func TestValuesThatGoTogether(t *testing.T) {
	const text = "{{size.width}} {{size.lr}} {{seed}}"
	job := mustLoad(t, "command: [a, '"+text+"']\nsweep:\n  size: [{width: 256, lr: 1e-3}, {lr: 3e-4, width: 1024}]\n  seed: [0, 1]")
	same(t, "the points", []string{"256 1e-3 0", "256 1e-3 1", "1024 3e-4 0", "1024 3e-4 1"}, pointsOf(t, job.Stages[0].Work.Sweep, text))
	same(t, "the warnings", 0, len(job.Warnings))
	job = mustLoad(t, "command: [a, '{{size.width}}']\nsweep: {size: [{width: 1}, {width: 2}]}", "sweep.size.1.width=7")
	same(t, "after --set", []string{"1", "7"}, pointsOf(t, job.Stages[0].Work.Sweep, "{{size.width}}"))
	// Only the pairs that are listed need to be valid.
	mustLoad(t, `launch: {train: {command: [a]}, checkpoint: {root: "{{index}}", framework: "{{s.kind}}", latest: "{{s.latest}}"}}
sweep: {s: [{kind: generic, latest: tracker}, {kind: hf, latest: ""}]}`)
}

const sampled = `command: [a, "{{decay}}", "{{beta}}", "{{size.width}}", "{{size.lr}}", "{{shift}}"]
sweep:
  decay: {logUniform: [1e-4, 1e-1]}
  beta: {uniform: [0.999, 0.9999]}
  size: [{width: 256, lr: 1e-3}, {width: 1024, lr: 3e-4}]
  shift: {uniform: [-50000, 50000]}
sample: {count: 4}
`

// These values are a promise: users' checkpoint roots are named after them. Never change them.
func TestASeedAlwaysGivesTheSamePoints(t *testing.T) {
	const text = "{{decay}} {{beta}} {{size.width}} {{size.lr}} {{shift}}"
	points := func(sets ...string) []string {
		return pointsOf(t, mustLoad(t, sampled, sets...).Stages[0].Work.Sweep, text)
	}
	want := []string{
		"0.0001544 0.9996086 1024 3e-4 40790",
		"0.06993 0.9991723 1024 3e-4 39510",
		"0.0001044 0.9994184 256 1e-3 7322",
		"0.01368 0.9994714 256 1e-3 -16940",
	}
	same(t, "seed 0", want, points())
	same(t, "the start of a larger sample", want, points("sample.count=50")[:4])
	same(t, "beside another axis", want, points("sweep.other=[1, 2, 3]"))
	same(t, "seed 7", []string{"0.05617 0.9998419 1024 3e-4 19910"}, points("sample={count: 1, seed: 7}"))
}

func TestSamplesAreSpreadAndNeverRepeat(t *testing.T) {
	sweep := mustLoad(t, sampled, "sample.count=3000").Stages[0].Work.Sweep
	decades := map[int]int{}
	for _, text := range pointsOf(t, sweep, "{{decay}}") {
		value, _ := strconv.ParseFloat(text, 64)
		_, exponent, _ := strings.Cut(fmt.Sprintf("%e", min(value, 0.0999)), "e")
		decade, _ := strconv.Atoi(exponent)
		decades[decade]++
	}
	for decade, count := range decades {
		if decade < -4 || decade > -2 || count < 900 || count > 1100 {
			t.Errorf("logUniform gave %v", decades)
		}
	}
	const grid = "command: [a, '{{a}}', '{{f}}']\nsweep: {a: {range: 0-9}, f: {files: '*.wav'}}\n-- x.wav --\n-- y.wav --\n"
	for count, want := range map[int]int{1: 1, 19: 19, 20: 20, 21: 20} {
		job, seen := mustLoad(t, grid, fmt.Sprint("sample.count=", count)), map[string]bool{}
		for _, point := range pointsOf(t, job.Stages[0].Work.Sweep, "{{a}} {{f}}") {
			seen[point] = true
		}
		if size := job.Stages[0].Work.Sweep.Size(); len(seen) != want || size != want || len(job.Warnings) != count-want {
			t.Errorf("a sample of %d has %d points, %d of them different, and the warnings %v", count, size, len(seen), job.Warnings)
		}
	}
	huge := "command: [a, '{{index}}']\nsample: {count: 5}\nsweep:\n"
	for axis := range 8 {
		huge += fmt.Sprintf("  a%d: {range: 1-1000}\n", axis)
	}
	same(t, "a sample of a grid beyond the limit", 5, mustLoad(t, huge).Stages[0].Work.Sweep.Size())
}

func TestStagesShareASampleUnlessTheyDrawTheirOwn(t *testing.T) {
	stages := mustLoad(t, `sweep: {lr: {uniform: [0, 1]}}
sample: {count: 3}
stages: [{name: a, command: [a]}, {name: b, command: [b]}, {name: c, command: [c], sample: {seed: 1}}, {name: d, command: [d], sweep: null}]`).Stages
	same(t, "the second stage's points", stages[0].Work.Sweep, stages[1].Work.Sweep)
	same(t, "who shares", []bool{true, false}, []bool{stages[1].SharesSweep, stages[2].SharesSweep})
	same(t, "a stage with no sweep", 0, len(stages[3].Work.Sweep))
}

func TestFaultsOfSweepsAndContinueOn(t *testing.T) {
	const draws, uses = "sample: {count: 2}\n", "command: [a, '{{index}}']\n"
	for job, want := range map[string]string{
		uses + "sweep: {s: [{a: 1, b: 2}, {a: 1}]}":                            "2:27: this item of the axis s has no b",
		uses + "sweep: {s: [{a: 1}, {a: 1, b: 2}]}":                            "2:28: the first item of the axis s has no b",
		uses + "sweep: {s: [{a: 1}, 2]}":                                       "2:21: the axis s mixes",
		uses + "sweep: {s: [2, {a: 1}]}":                                       "2:16: the axis s mixes",
		uses + "sweep: {s: [{}]}":                                              "2:13: the first item of the axis s is empty",
		uses + "sweep: {s: [{a.b: 1}]}":                                        `2:14: "a.b" cannot name a placeholder`,
		uses + "sweep: {s: [{a: 1}]}\nresources: {nodes: '{{s.a}}'}":           "same for all points of a sweep",
		"command: [a, '{{s.a}}', '{{s}}']\nsweep: {s: [{a: 1}]}":               "did you mean {{s.a}}?",
		"command: [a, '{{s.widht}}']\nsweep: {s: [{width: 1}]}":                "did you mean {{s.width}}?",
		"command: [a, '{{s.a}}']\nsweep: {s: [{a: 1, b: 2}]}":                  "nothing uses {{s.b}}",
		uses + "sweep: {a: {uniform: [0, 1]}}":                                 "add sample: {count: 20}",
		uses + draws + "sweep: {a: {uniform: [1, 0]}}":                         "smaller number first",
		uses + draws + "sweep: {a: {uniform: [0, inf]}}":                       "takes two numbers",
		uses + draws + "sweep: {a: {uniform: [nan, 1]}}":                       "takes two numbers",
		uses + draws + "sweep: {a: {uniform: []}}":                             "takes two numbers",
		uses + draws + "sweep: {a: {logUniform: [-4, -1]}}":                    "give the values themselves",
		uses + draws + "sweep: {a: {uniform: [0, 1], range: 0-3}}":             "needs one of",
		uses + draws + "sweep: {a: {uniform: [0, 1], chunks: 3}}":              "chunks is for files",
		uses + "sample: {seed: 1}\nsweep: {a: [1]}":                            "sample.count is missing",
		uses + "sample: {count: 100001}\nsweep: {a: [1]}":                      "from 1 to 100000",
		uses + "sample: {count: 3}\nsweep: {a: {uniform: [1, 1.00000000001]}}": "different points were found",
		uses + draws: "sample does nothing without a sweep",

		uses + "recovery: {continueOn: [preempted, timelimit]}":   `2:36: "timelimit" is no reason after which a unit can go on; did you mean "time-limit"?`,
		uses + "recovery: {continueOn: cancelled}":                "use time-limit, preempted",
		uses + "recovery: {continueOn: []}":                       "write maxJobs: 1",
		uses + "recovery: {continueOn: preempted, maxJobs: 1}":    "maxJobs is 1",
		uses + "recovery: {continueOn: preempted, doneFile: end}": "does not have unfinished",
	} {
		loaded, err := load(t, job)
		if err == nil {
			err = loaded.Warnings
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %q, want %q", job, err, want)
		}
	}
}

func TestContinueOnAllowsFurtherJobs(t *testing.T) {
	work := mustLoad(t, "command: [a]\nrecovery: {continueOn: [preempted, node-lost]}").Stages[0].Work
	if r := work.Recovery; r.MaxJobs != 20 || !r.PreemptionsAreFree || r.Retries != 0 || work.Saves() {
		t.Errorf("got %+v; it is asked to save before a limit that ends it: %v", r, work.Saves())
	}
	if work := mustLoad(t, "command: [a]\nrecovery: {continueOn: time-limit}").Stages[0].Work; !work.Saves() {
		t.Error("a job that goes on after its time limit is not asked to save")
	}
}
