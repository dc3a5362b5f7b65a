//go:build slurm

package hooks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// evaluation reads every file of the save, and the step that Trainer has written into it.
const evaluation = `import json, pathlib, sys
save, step = pathlib.Path(sys.argv[1]), int(sys.argv[2])
assert json.loads((save / "trainer_state.json").read_text())["global_step"] == step
assert len((save / "model.safetensors").read_bytes()) > 100_000
pathlib.Path(f"result-{step}").touch()
print(f"score {step / 100}")
`

// Trainer keeps two saves, so the others are gone by the time that they are evaluated. If it kept one, a signal's save
// could remove a periodic one before dispatch had seen it.
func TestTrainerIsSteeredToItsEndWithEverySaveEvaluatedAndOneMessage(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Strict: true})
	u.WriteFile("project/eval.py", evaluation)
	u.MustRun("cp", u.Payload("hf.py"), "project/train.py")
	run := u.submit(`
workdir: project
snapshot: true
resources: {time: 30m}
vars: {steps: 1000}
notify: {url: '{{env.HOOK}}'}
sbatch: ["--mail-type=END,FAIL"]
metrics: {score: 'score (\S+)'}
launch:
  train:
    procsPerNode: 1
    command: [python, train.py, --output_dir, out, --steps, '{{steps}}', --save_every, 10, --step_seconds, 0.5, --save_total_limit, 2, --enable_jit_checkpoint]
  checkpoint: {root: out, framework: hf, resumeFlag: --resume_from_checkpoint, onMismatch: resume}
onCheckpoint:
  backlog: 100
  setup: until [ -e "$HOME/go" ]; do sleep 0.5; done
  command: [python, eval.py, '{{checkpoint}}', '{{step}}']`)
	steps := func() (steps []int) {
		var document struct {
			Runs []struct {
				Units []struct{ Evaluations []struct{ Step int } }
			}
		}
		if err := json.Unmarshal([]byte(u.MustRun("dispatch", "status", run, "--json")), &document); err != nil {
			t.Fatal(err)
		}
		for _, e := range document.Runs[0].Units[0].Evaluations {
			steps = append(steps, e.Step)
		}
		return steps
	}
	u.Eventually("there is a save", func() bool { return len(steps()) > 0 })
	u.sees("dispatch update "+run+" --set resources.time=40m && dispatch restart "+run, 0)
	u.awaits("dispatch logs --attempt 2 --rank 0", "\nstep ")
	u.sees("dispatch pause "+run, 0)
	u.awaits("dispatch status --json | grep '\"state\"'", "paused")
	u.heard()

	last := slices.Max(steps())/10*10 + 20
	u.sees(fmt.Sprintf("dispatch resume %s --set vars.steps=%d && dispatch wait %[1]s", run, last), 0)
	u.sees("ls project/out", 0, fmt.Sprint("checkpoint-", last), "!checkpoint-10\n")
	u.sees("touch go; dispatch wait --evaluations", 0)
	all := steps()
	for step := 10; step <= last; step += 10 {
		if !slices.Contains(all, step) || !u.Exists(fmt.Sprint("project/result-", step)) {
			t.Errorf("step %d was not evaluated; those that were are %v", step, all)
		}
	}
	// Trainer saves a step again if the save signal meets a periodic save, and the first of the two then gives way.
	succeeded := strings.Count(u.MustRun("bash", "-c", "cat .dispatch/runs/*/units/*/evaluations/*/output.log"), "\nscore ")
	if distinct := len(slices.Compact(slices.Clone(all))); succeeded != distinct {
		t.Errorf("the command ran %d times for the saves %v", succeeded, all)
	}
	u.sees("dispatch results --json", 0, `"score"`, fmt.Sprintf(`"last": %v`, float64(last)/100), `"min": 0.1`)
	u.sees("find project/out/.dispatch", 0, "!evaluating/")
	u.mailed("Name=job Ended*COMPLETED")
	u.heard("succeeded")
}

const buildImage = `set -e
mkdir -p root/{bin,usr/bin,etc} project
touch root/etc/{passwd,group}
for name in bash sh cat; do
	cp -L "$(command -v $name)" root/bin/
	for library in $(ldd "$(command -v $name)" | grep -o '/[^ ]*'); do cp -L --parents "$library" root; done
done
apptainer build --sandbox eval.sif root`

// Each point overwrites one file, outside workdir. The evaluation of the second point is killed outright.
func TestASweepsSavesAreEvaluatedInAContainer(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Strict: true})
	u.MustRun("bash", "-c", buildImage)
	run := u.submit(`
workdir: project
sweep: {lr: [1, 2]}
checkpoint: {root: '../saves/{{lr}}', framework: generic, pattern: last, complete: [model]}
command: mkdir -p ../saves/{{lr}}/last; echo score 0.{{lr}} >../saves/{{lr}}/last/model # $DISPATCH_RESUME is never set
metrics: {score: 'score (\S+)'}
onCheckpoint:
  container: {image: ../eval.sif}
  setup: if [ {{lr}} = 2 ]; then scancel --batch --signal=KILL $SLURM_JOB_ID; sleep 600; fi
  command: test -n "$APPTAINER_CONTAINER" && cat {{checkpoint}}/model`)
	u.sees("dispatch wait --evaluations", 0)
	u.sees("dispatch status "+run, 0, "1 succeeded, 1 failed")
	u.sees("dispatch logs --point 0 --evaluation last", 0, "score 0.1")
	u.sees("dispatch results --json", 0, `"last": 0.1`, `!"last": 0.2`)
	u.sees("find saves", 0, "saves/2/last/model", "!evaluating/")
}
