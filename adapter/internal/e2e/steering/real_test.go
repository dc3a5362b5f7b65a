//go:build slurm

package steering

import (
	"fmt"
	"slices"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestOnRealSlurm(t *testing.T) { runAll(t, cluster.Strict) }

// Trainer waits behind the step that the var "gate" names, until it is told to save.
const trainer = `
vars: {gate: 2, out: out}
resources: {time: 20m}
launch:
  train: {command: [python, %s, %s, --dir, "{{out}}", --steps, 12, --save-every, 5, --save-on, TERM, --wait, "{{gate}}:never"]}
  checkpoint: {root: "{{out}}", framework: hf, resumeFlag: --resume}
onCheckpoint: {command: 'test -s {{checkpoint}}/model.safetensors && echo {{step}} >>notes'}
notify: {command: 'echo $DISPATCH_EVENT >>notified'}
`

func TestTrainerIsSteeredToItsEnd(t *testing.T) {
	t.Parallel()
	s := scene{cluster.Strict(t, cluster.Options{Nodes: 2}), t}
	run := s.submit(fmt.Sprintf(trainer, s.Payload("faulty.py"), s.Payload("hf.py")))
	s.WaitForWorker("out", 0, 2)
	s.dispatch(0, "is running", "update", run, "--set", "resources.time=30m", "--set", "vars.gate=6")
	s.dispatch(0, "same allocation", "restart", run)
	s.WaitForWorker("out", 0, 6)
	s.dispatch(0, "", "pause", run)
	s.dispatch(0, "", "resume", run, "--set", "vars.gate=99")
	s.same("the limit", "30:00", s.JobField(s.unit(run).SlurmJob, "TimeLimit"))
	s.dispatch(0, "", "wait", run, "--evaluations")
	s.AssertClean()
	s.AssertNoOverlap("out")
	s.same("reasons", "restarted paused succeeded", s.reasons(run))
	s.same("the saves that were evaluated", []string{"10", "12", "3", "5", "7"}, slices.Sorted(slices.Values(s.notes())))
	s.same("notifications", "succeeded\n", s.ReadFile("notified"))

	s.dispatch(0, "", "submit", "job.yaml", "--wait", "--set", "vars={gate: 99, out: calm}", "--set", "onCheckpoint=null")
	s.same("the result", cluster.Final{Digest: s.Final("calm").Digest, ResumedFrom: 7, WorldSize: 1}, s.Final("out"))
}
