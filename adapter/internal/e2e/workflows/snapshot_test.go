package workflows

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// DISPATCH_HOME is inside this workdir, as it is for a job in the user's home.
func testSnapshotExample(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{})
	s.example("snapshot.yaml")
	s.WriteFile(".gitignore", "data/\n")
	s.WriteFile("data/large", strings.Repeat("x", 2<<20))
	s.WriteFile("version", "committed")
	s.WriteFile("train.py", `note "$(<version) $(<untracked) $(wc -c <data/large) $DISPATCH_COMMIT"
mkdir -p plots; echo "$DISPATCH_ATTEMPT" >plots/loss; TRAIN='--wait 7:never'
`+trainer)
	commit := ""
	if s.IsReal() {
		commit = s.MustRun("bash", "-c", "git init -q && git add . && git -c user.name=u -c user.email=u@localhost commit -qm first && git rev-parse HEAD")
	}
	s.WriteFile("version", "edited")
	s.WriteFile("untracked", "new")
	args := append(standinSaves(""), "--set", "sbatch=[--hold]", "--set", "resources.partition=scavenge", "--set", "snapshot.maxSize=1M")

	s.WriteFile("stray.bin", strings.Repeat("x", 2<<20))
	refused := s.Run(append([]string{"dispatch", "submit", "snapshot.yaml"}, args...)...)
	s.same("exit code", 64, refused.Code)
	s.holds(refused.Stderr, "snapshot.maxSize", "stray.bin")
	s.MustRun("rm", "stray.bin")

	run := s.submit("snapshot.yaml", args...)
	s.WriteFile("version", "too late")
	s.WriteFile("train.py", "exit 1")
	s.MustRun("scontrol", "release", s.units(run)[0].SlurmJob)
	s.WaitForText("runs/model/checkpoint-5/done", "done") // in workdir while the job runs
	s.WaitForText(".dispatch/runs/"+run+"/output.log", "waiting at step 7")
	s.Preempt(s.units(run)[0].SlurmJob)
	s.finish(run, 0, "succeeded")
	want := strings.TrimSpace("edited new 2097152 " + commit)
	for _, note := range s.notes() {
		s.same("what the job saw", want, strings.TrimSpace(note))
	}
	s.holds(s.ReadFile(".dispatch/runs/"+run+"/run.json"), commit)
	s.AssertClean()

	s.MustRun("dispatch", "clean", run)
	s.same("the run's folder exists", false, s.Exists(".dispatch/runs/"+run))
	s.same("training", cluster.Final{Digest: cluster.Digest(10), ResumedFrom: 7, WorldSize: 1}, s.Final("runs/model"))
	s.same("an output", run+"-0.2\n", s.ReadFile("plots/loss"))
	s.same("the later edit", "too late", s.ReadFile("version"))

	// The first point finds the copy large, so the second leaves its output to the last.
	s.WriteFile("large/p.py", `await ~/go$1; [[ $1 != 0 ]] || mkdir empty{0..1000}; echo $1 >result$1`)
	run = s.submitText(`{workdir: large, snapshot: true, sweep: {i: [0, 1, 2]}, setup: "echo >>~/notes", command: [python, p.py, "{{i}}"]}`)
	s.awaitNotes(3)
	for point, want := range []string{"0", "0", "0 1 2"} {
		s.WriteFile(fmt.Sprint("go", point), "")
		s.MustRun("dispatch", "wait", run, "--point", fmt.Sprint(point))
		s.same("the results", want, s.MustRun("sh", "-c", "echo $(cat large/result*)"))
	}

	run = s.submitText(`{workdir: large, snapshot: true, command: "touch late; kill -9 $PPID"}`)
	s.finish(run, 75, "failed")
	s.holds(s.MustRun("dispatch", "status", run), "newest files may be only in")
}

// The supervisor dies unaware of a cancel, so its standby has nothing to run.
func TestAStandbyReturnsWhatTheJobBeforeItCouldNot(t *testing.T) {
	t.Parallel()
	s := open(t, cluster.Fake, cluster.Options{KillWait: 100 * time.Millisecond})
	run := s.submitText(`snapshot: true
recovery: {maxJobs: 2}
command: |
  echo saved >result
  until [ -e ~/die ]; do sleep 0.05; done
  kill -STOP $PPID; touch "$DISPATCH_RUN_DIR/round-1/cancel"; kill -9 $PPID
`)
	s.Eventually("the standby is queued", func() bool { return s.units(run)[0].Standby != "" })
	s.WriteFile("die", "")
	s.WaitForText("result", "saved")
}
