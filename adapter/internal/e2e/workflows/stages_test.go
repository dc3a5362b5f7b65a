package workflows

import (
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func pipeline(t *testing.T, start cluster.Start) site {
	s := open(t, start, cluster.Options{})
	s.example("pipeline.yaml")
	s.WriteFile("prepare.py", `note "prepare $SLURM_MEM_PER_NODE $CUDA_VISIBLE_DEVICES."`)
	s.WriteFile("train.py", trainer)
	s.WriteFile("evaluate.py", `note "evaluate $(ls "$1/final.json")"`)
	return s
}

func testEvaluationFollowsTheThirdTrainingJob(t *testing.T, start cluster.Start) {
	s := pipeline(t, start)
	s.Setenv("TRAIN", "--wait 3:never --wait 7:never")
	run := s.submit("pipeline.yaml", standinSaves("stages.train.")...)
	for _, step := range []int{3, 7} {
		s.Preempt(s.WaitForWorker("runs/model", 0, step).Job)
	}
	units := s.finish(run, 0, allSucceed(3))
	s.same("training", "preempted preempted succeeded", reasons(units[1]))
	s.same("training", cluster.Final{Digest: cluster.Digest(10), ResumedFrom: 7, WorldSize: 2}, s.Final("runs/model"))
	s.AssertClean()
	s.same("the other stages", []string{"prepare 102400 .", "evaluate runs/model/final.json"}, s.notes())
}

func testEvaluationIsSkipped(t *testing.T, start cluster.Start) {
	s := pipeline(t, start)
	s.WriteFile("train.py", "exit 9")
	run := s.submit("pipeline.yaml", standinSaves("stages.train.")...)
	s.finish(run, 9, "succeeded failed skipped")
	s.AssertClean()
	s.same("the exit code for the skipped stage", 1, s.Run("dispatch", "wait", run, "--stage", "evaluate").Code)
	early := s.Run("dispatch", "retry", run, "--stage", "evaluate")
	s.same("exit code", 64, early.Code)
	s.holds(early.Stderr, "since "+run+"-train-0 failed; retry that")

	s.WriteFile("train.py", "TRAIN='--wait 3:never'\n"+trainer)
	s.MustRun("dispatch", "retry", run)
	s.WaitForWorker("runs/model", 0, 3)
	s.MustRun("dispatch", "cancel", run, "--stage", "train")
	s.finish(run, 75, "succeeded cancelled skipped")
	s.AssertClean()

	s.WriteFile("train.py", "TRAIN='--wait 7:never'\n"+trainer)
	s.MustRun("dispatch", "retry", run)
	s.MustRun("scancel", s.WaitForWorker("runs/model", 0, 7).Job)
	s.finish(run, 75, "succeeded cancelled skipped")
	s.AssertClean()
	s.same("the other stages", []string{"prepare 102400 ."}, s.notes())

	s.MustRun("dispatch", "retry", run, "--stage", "train")
	s.finish(run, 0, allSucceed(3))
	s.same("the other stages", []string{"evaluate runs/model/final.json"}, s.notes())
	s.same("status --stage", "evaluate", s.units(run, "--stage", "evaluate")[0].Stage)
	s.holds(s.MustRun("dispatch", "logs", run, "--stage", "train"), "finished with digest")
}

func testConditions(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	const job = `stages:
  - {name: work, command: [python, p.py, work]}
  - {name: next, needs: work, command: [python, p.py, next]}
  - {name: alarm, needs: next, when: failure, command: [python, p.py, alarm]}
  - {name: tidy, needs: work, when: always, command: [python, p.py, tidy]}
`
	s.WriteFile("p.py", `note "$1"; [[ $1 != work ]] || exit 4`)
	run := s.submitText(job)
	s.finish(run, 4, "failed skipped succeeded succeeded")
	s.same("after a failure", []string{"alarm", "tidy", "work"}, s.sortedNotes())

	s.WriteFile("p.py", `note "$1"`)
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 0, "succeeded succeeded skipped succeeded")
	s.same("after a success", []string{"next", "tidy", "work"}, s.sortedNotes())

	s.WriteFile("p.py", `note "$1"; await never`)
	run = s.submitText(job)
	s.awaitNotes(1)
	s.MustRun("scancel", s.units(run)[0].SlurmJob)
	s.finish(run, 75, "cancelled skipped skipped skipped")
	s.AssertClean()
	s.same("after a cancel", []string{"work"}, s.notes())
}

func testPairedSweeps(t *testing.T, start cluster.Start) {
	for name, size := range map[string]int{"one array": 1001, "pieces": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, start, cluster.Options{MaxArraySize: size})
			s.WriteFile("p.py", `case $1 in a1) [[ -e mended ]] || exit 5 ;; a2) await go ;; esac; note "$1"`)
			run := s.submitText(`sweep: {i: {range: 0-2}}
stages:
  - {name: a, command: [python, p.py, "a{{i}}"]}
  - {name: b, needs: a, command: [python, p.py, "b{{i}}"]}
  - {name: all, needs: b, sweep: null, command: [python, p.py, all]}
`)
			s.WaitForText("notes", "b0") // without waiting for a2
			s.WriteFile("go", "")
			s.finish(run, 5, "succeeded failed succeeded succeeded skipped succeeded skipped")
			s.AssertClean()
			s.same("what ran", []string{"a0", "b0", "a2", "b2"}, s.notes())

			s.WriteFile("mended", "")
			s.MustRun("dispatch", "retry", run)
			s.finish(run, 0, allSucceed(7))
			s.same("what ran again", []string{"a1", "b1", "all"}, s.notes())
		})
	}
}

// A stage without a sweep has the index 0, and is no point.
func testPointLeavesOtherStagesAlone(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	s.WriteFile("p.py", `trap 'await stop; exit 1' TERM; note "$1"; await go`)
	run := s.submitText(`sweep: {i: [0, 1]}
stages:
  - {name: prepare, sweep: null, command: [python, p.py, prepare]}
  - {name: train, needs: prepare, command: [python, p.py, "train{{i}}"]}
`)
	s.awaitNotes(1)
	s.MustRun("dispatch", "cancel", run, "--point", "0")
	s.same("the first stage", "running", s.units(run)[0].State)
	s.same("the units of the point", 1, len(s.units(run, "--point", "0")))

	// A retry right after a cancel takes in what is still stopping.
	s.MustRun("dispatch", "cancel", run)
	s.MustRun("bash", "-c", `set -o pipefail; dispatch retry "$0" 2>&1 | while read -r; do touch stop; done`, run)
	s.WriteFile("go", "")
	s.finish(run, 0, allSucceed(3))
	s.same("what ran", strings.Fields("prepare prepare train0 train1"), s.sortedNotes())
}

func testSubmissionFailsHalfWay(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{MaxArraySize: 2})
	s.WriteFile("p.py", `await go; note "$1"`)
	s.WriteFile("job.yaml", `stages:
  - {name: a, command: [python, p.py, a]}
  - {name: b, needs: a, command: [python, p.py, b]}
  - {name: c, needs: b, resources: {partition: nosuch}, command: [python, p.py, c]}
`)
	result := s.Run("dispatch", "submit", "job.yaml")
	s.same("exit code", 64, result.Code)
	s.holds(result.Stderr, "stage c", "nvalid partition", "cancelled what was queued")
	s.AssertClean()

	s.WriteFile("sweep.yaml", `{sweep: {i: {range: 0-4}}, command: [python, p.py, "{{i}}"]}`)
	s.RefuseSubmissionsAfter(2)
	result = s.Run("dispatch", "submit", "sweep.yaml")
	s.same("exit code", 64, result.Code)
	s.holds(result.Stderr, "QOSMaxSubmitJobPerUserLimit", "cancelled what was queued")
	s.AssertClean()
	s.holds(s.MustRun("dispatch", "why", "sweep"), "once Slurm would take it")
	s.AcceptSubmissions()
	s.WriteFile("go", "")
	s.MustRun("dispatch", "retry", "sweep")
	s.finish("sweep", 0, allSucceed(5))
	s.same("what ran", []string{"0", "1", "2", "3", "4"}, s.sortedNotes())

	before := len(s.Jobs("all"))
	for job, words := range map[string]string{
		`stages: [{name: a, needs: b, command: [x]}, {name: b, needs: a, command: [x]}]`:                                       "wait for each other",
		`stages: [{name: a, needs: nosuch, command: [x]}]`:                                                                     "nosuch",
		`{sweep: {i: []}, command: [x, "{{i}}"]}`:                                                                              "is empty",
		`{sweep: {i: {files: "*.wav"}}, command: [x, "{{i}}"]}`:                                                                "no file matches",
		`{sweep: {i: {range: 0-999}, j: {range: 0-99}}, command: [x, "{{i}}{{j}}"]}`:                                           "MaxJobCount",
		`{steps: [{command: [x], nodes: 2}]}`:                                                                                  "asks for 2 nodes",
		`{container: {image: a.sif, mounts: ["a:b"]}, command: [x]}`:                                                           "is not a mount",
		`{resources: {cpusPerTask: 6}, steps: [{parallel: [{command: [x], cpusPerTask: 4}, {command: [x], cpusPerTask: 4}]}]}`: "ask for 8 CPUs",
	} {
		result := s.Run("dispatch", "submit", s.WriteFile("bad.yaml", job))
		s.same(job, 64, result.Code)
		s.holds(result.Stderr, words)
	}
	s.same("jobs", before, len(s.Jobs("all")))
}
