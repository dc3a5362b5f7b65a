package workflows

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func testCPUAndGPUExamples(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 4})
	s.example("cpu-nodes.yaml")
	s.WriteFile("simulate.py", `note "$SLURMD_NODENAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS"`)
	s.finish(s.submit("cpu-nodes.yaml"), 0, "succeeded")
	var want []string
	for _, node := range s.Nodes() {
		want = append(want, slices.Repeat([]string{node + " 32 2 2"}, 8)...)
	}
	s.same("tasks", want, s.sortedNotes())

	s.example("gpu-conda.yaml")
	s.WriteFile(".bashrc", `[[ $- == *i* ]] || return
module() { export LOADED=$2; }
conda() { export ACTIVE=$2; }`)
	s.WriteFile("train.py", `note "$LOADED $ACTIVE $CUDA_VISIBLE_DEVICES"`)
	s.finish(s.submit("gpu-conda.yaml"), 0, "succeeded")
	s.same("what the program saw", []string{"cuda torch 0,1"}, s.notes())
}

func testPreemptedPointAloneGoesOn(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{Nodes: 5})
	s.example("learning-rates.yaml")
	s.WriteFile("train.py", trainer)
	s.Setenv("TRAIN", "--wait 7:go")
	run := s.submit("learning-rates.yaml", append(standinSaves(""), "--set", "launch.train.procsPerNode=1")...)
	rates := []string{"2e-5", "1e-5", "5e-6", "1e-6", "5e-7"}
	for _, rate := range rates {
		s.WaitForWorker("runs/lr-"+rate, 0, 7)
	}
	// The last element has the number of the whole array, which makes it the one to get wrong.
	s.Preempt(s.units(run)[4].SlurmJob)
	s.WaitForWorker("runs/lr-5e-7", 0, 10)
	s.WriteFile("go", "")
	for i, u := range s.finish(run, 0, allSucceed(5)) {
		want, final := "succeeded", cluster.Final{Digest: cluster.Digest(10), WorldSize: 1}
		if i == 4 {
			want, final.ResumedFrom = "preempted succeeded", 7
		}
		s.same(rates[i], want, reasons(u))
		s.same(rates[i], final, s.Final("runs/lr-"+rates[i]))
	}
	s.AssertClean()
}

// mostAtOnce reads notes of the forms "+ NAME" and "- NAME".
func mostAtOnce(notes []string) (most int, started []string) {
	running := 0
	for _, note := range notes {
		if name, ok := strings.CutPrefix(note, "+ "); ok {
			running, started = running+1, append(started, name)
		} else {
			running--
		}
		most = max(most, running)
	}
	slices.Sort(started)
	return most, started
}

func testArrayExamples(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	s.example("data-chunks.yaml")
	s.WriteFile("process.py", `note "+ $1"; await go; note "- $1"`)
	run := s.submit("data-chunks.yaml")
	s.awaitNotes(5)
	s.WriteFile("go", "")
	s.finish(run, 0, allSucceed(10))
	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprintf("data_chunk_%d.txt", i))
	}
	most, started := mostAtOnce(s.notes())
	s.same("chunks", want, started)
	s.same("points at once", 5, most)

	s.example("transcribe.yaml")
	want = nil
	for i := range 23 {
		name := fmt.Sprintf("audio/it's $(take %02d).wav", i)
		s.WriteFile(name, "")
		want = append(want, name)
	}
	s.WriteFile("transcribe.py", `(($# == 4 || $# == 5)) || exit; shift 2; for file; do note "$file"; done`)
	run = s.submit("transcribe.yaml", "--set", "sbatch=[--hold]")
	s.WriteFile("audio/late.wav", "")
	array, _, _ := strings.Cut(s.units(run)[0].SlurmJob, "_")
	s.MustRun("scontrol", "release", array)
	s.finish(run, 0, allSucceed(10))
	s.same("files", want, s.sortedNotes())
}

func testPiecesKeepMaxParallel(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{MaxArraySize: 3})
	// The even points need a second Slurm job.
	s.WriteFile("p.py", `note "+ $1"; await go; sleep 0.2; [[ -e half$1 || $(($1 % 2)) == 1 ]] && touch done$1; touch half$1; note "- $1"`)
	run := s.submitText(`{sweep: {i: {range: 0-6}}, maxParallel: 2, recovery: {maxJobs: 2, doneFile: "done{{i}}"}, command: [python, p.py, "{{i}}"]}`)
	s.awaitNotes(2)
	s.WriteFile("go", "")
	s.finish(run, 0, allSucceed(7))
	most, started := mostAtOnce(s.notes())
	s.same("starts", strings.Fields("0 0 1 2 2 3 4 4 5 6 6"), started)
	s.same("points at once", 2, most)

	// Point 0 is retried while point 1 has two more Slurm jobs to go.
	s.WriteFile("p.py", `note "+ $1"; echo >>jobs$1; [[ $1 == 0 ]] || await retried; sleep 0.2; note "- $1"
case $1.$(wc -l <jobs$1) in 0.1) exit 1 ;; 0.2 | 1.3) touch end$1 ;; esac`)
	run = s.submitText(`{sweep: {i: [0, 1]}, maxParallel: 1, recovery: {maxJobs: 3, doneFile: "end{{i}}"}, command: [python, p.py, "{{i}}"]}`)
	s.Eventually("point 1 has its standby", func() bool { return s.units(run)[1].Standby != "" })
	s.MustRun("dispatch", "retry", run)
	s.WriteFile("retried", "")
	s.finish(run, 0, allSucceed(2))
	most, _ = mostAtOnce(s.notes())
	s.same("points at once", 1, most)
	s.AssertClean()
}

func testOnePointIsCancelledAndRetried(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{MaxArraySize: 2})
	s.WriteFile("p.py", `echo "I am point $1"; note "$1"; await go; [[ $1 != 0 || -e mended ]] || exit 3`)
	run := s.submitText(`{sweep: {i: {range: 0-3}}, recovery: {maxJobs: 2}, command: [python, p.py, "{{i}}"]}`)
	s.awaitNotes(4)
	s.MustRun("dispatch", "cancel", run, "--point", "3")
	s.Run("dispatch", "wait", run, "--point", "3")
	s.WriteFile("go", "")
	s.finish(run, 3, "failed succeeded succeeded cancelled")
	s.notes()
	if units := s.units(run, "--point", "2"); len(units) != 1 || units[0].Index != 2 {
		t.Fatalf("status --point 2 shows %+v", units)
	}
	logs := s.MustRun("dispatch", "logs", run, "--point", "2")
	s.holds(logs, "I am point 2")
	s.same("points in its log", 1, strings.Count(logs, "I am point"))

	s.MustRun("dispatch", "retry", run, "--point", "3")
	s.finish(run, 3, "failed succeeded succeeded succeeded")
	s.same("what ran again", []string{"3"}, s.notes())
	s.WriteFile("mended", "")
	s.MustRun("dispatch", "retry", run)
	s.finish(run, 0, allSucceed(4))
	s.same("what ran again", []string{"0"}, s.notes())
	s.AssertClean()
}
