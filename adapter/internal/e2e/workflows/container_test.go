package workflows

import (
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// buildImage makes a directory image with a few programs, and with a variable of its own.
const buildImage = `set -e
mkdir -p root/{bin,usr/bin,etc}
touch root/etc/{passwd,group}
for name in bash sh sleep mkdir python standin dispatch; do
	path=$(command -v $name)
	[[ $name == dispatch ]] || cp -L "$path" root/bin/
	for library in $(ldd "$path" 2>/dev/null | grep -o '/[^ ]*' || :); do cp -L --parents "$library" root; done
done
apptainer build --sandbox train.sif root
echo 'export INSIDE=yes NCCL_DEBUG=image RANK=image' >train.sif/.singularity.d/env/10-docker2singularity.sh`

// noApptainer takes its place where the tests need nothing but Go. It isolates nothing.
const noApptainer = `#!/bin/bash
until [[ $1 == */train.sif ]]; do shift; done
INSIDE=yes exec "${@:2}"`

func containerSite(t *testing.T, start cluster.Start) site {
	s := open(t, start, cluster.Options{Proctrack: "cgroup"})
	if s.IsReal() {
		s.MustRun("bash", "-c", buildImage)
	} else {
		s.install("apptainer", noApptainer)
		s.WriteFile("train.sif", "")
	}
	return s
}

func testContainerExample(t *testing.T, start cluster.Start) {
	s := containerSite(t, start)
	s.example("container.yaml")
	s.Setenv("SCRATCH", s.Path("scratch"))
	s.WriteFile("scratch/data/corpus", "words")
	s.WriteFile("scratch/run.standin/keep", "")
	s.MustRun("mkdir", "project")
	mounted := "words"
	if !s.IsReal() {
		mounted = ""
	}
	// Nothing is seen inside but what dispatch passes in.
	s.WriteFile("project/train.py", `[[ -e /data/corpus ]] && ! { : >/data/corpus; } 2>/dev/null && corpus=$(</data/corpus)
echo "$INSIDE $RANK/$WORLD_SIZE $CUDA_VISIBLE_DEVICES $NCCL_DEBUG $corpus." >>seen
[[ $RANK != 0 || -z $DISPATCH_RESUME ]] || launch publish commit "$DISPATCH_RESUME" || exit 99
TRAIN='--wait 7:never'
`+trainer)
	run := s.submit("container.yaml", append(standinSaves(""), "--set", "workdir=project", "--set", "container.image=../train.sif",
		"--set", "setup=test -z \"$INSIDE\"", "--set", "container.args=[--cleanenv, --contain, --bind, '{{env.SCRATCH}}/run.standin']")...)
	s.Preempt(s.WaitForWorker("scratch/run", 0, 7).Job)
	s.same("attempts", "preempted succeeded", reasons(s.finish(run, 0, "succeeded")[0]))
	s.same("training", cluster.Final{Digest: cluster.Digest(10), ResumedFrom: 7, WorldSize: 4}, s.Final("scratch/run"))
	for _, rank := range []string{"0", "1", "2", "3"} {
		s.same("starts of rank "+rank, 2, strings.Count(s.ReadFile("project/seen"), "yes "+rank+"/4 0,1 WARN "+mounted+".\n"))
	}
	s.AssertClean()
}

func testContainerPassesSignalsAndCodes(t *testing.T, start cluster.Start) {
	s := containerSite(t, start)
	const odd = `$(echo run) "it's" \ a,b`
	s.WriteFile("p.py", `[[ ! -e saved ]] || { note "$INSIDE $ODD"; exit 42; }
trap 'sleep 0.3; : >saved; exit 0' TERM; note working; await never`)
	for _, work := range []string{"command: [python, p.py]", "command: python p.py; note after", "steps: [{command: python p.py; note after}]"} {
		run := s.submitText("resources: {partition: scavenge}\nrecovery: {maxJobs: 2}\ncontainer: {image: train.sif}\nenv:\n  ODD: " + odd + "\n" + work)
		s.awaitNotes(1)
		job := s.units(run)[0].SlurmJob
		s.WaitForWatcher(run, s.JobField(job, "BatchHost"), 1)
		s.Preempt(job)
		s.same(work, "preempted worker-failed", reasons(s.finish(run, 42, "failed")[0]))
		s.same(work, []string{"working", "yes " + odd}, s.notes())
		s.MustRun("rm", "saved")
	}
	s.holds(s.finish(s.submitText("{container: {image: nosuch.sif}, command: [x]}"), 64, "failed")[0].Message, "nosuch.sif does not exist")
	s.AssertClean()
}
