package supervisor_test

import (
	"strings"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

const standinLaunch = `
launch:
  train: {command: [standin, --dir, out]}
  checkpoint: {root: out, resumeFlag: --resume, framework: generic, pattern: "checkpoint-{step}", complete: [done]}`

func oneNode(world) cluster.Options { return cluster.Options{Nodes: 1} }

// callCases are commands that do more than call launch train once.
var callCases = []faultCase{
	{"a failure after training is not its checkpoint's", oneNode, func(s *scene) {
		s.submit("recovery: {outageWait: 0}\ncommand: launch train; exit 3" + standinLaunch)
		s.ends(3, status.Failed, strings.Fields(strings.Repeat("worker-failed ", 5))...)
		if strings.Contains(s.log(), "falling back") {
			s.t.Errorf("the checkpoint was blamed:\n%s", s.log())
		}
	}},
	{"a later call does not hide the saves of an earlier one", oneNode, func(s *scene) {
		s.WriteFile("eval.yaml", `train: {command: '(($(wc -l <rounds) == 3))'}`)
		s.submit("recovery: {retries: 1}\ncommand: echo >>rounds; launch train -- --steps $((5 * $(wc -l <rounds))); launch train -f eval.yaml" + standinLaunch)
		s.ends(0, status.Succeeded, "worker-failed", "worker-failed", "succeeded")
	}},
	{"a second root's first save is torn", oneNode, func(s *scene) {
		s.WriteFile("tune.yaml", `train: {command: [standin, --dir, tuned, --crash-in-save, 0@5]}
checkpoint: {root: tuned, resumeFlag: --resume, framework: generic, pattern: "checkpoint-{step}", complete: [done]}`)
		s.submit("command: launch train; launch train -f tune.yaml" + standinLaunch)
		s.ends(0, status.Succeeded, "worker-failed", "succeeded")
	}},
	{"a job that the command submits has its own launcher", oneNode, func(s *scene) {
		s.WriteFile("launch.yaml", `train: {command: 'echo "child of $DISPATCH_ATTEMPT."'}`)
		s.submit(`command: sbatch -o child.log --wrap 'launch train; echo >ended'; until [ -e ended ]; do sleep 0.05; done; launch train
launch: {train: {command: [echo, parent]}}`)
		s.ends(0, status.Succeeded, "succeeded")
		s.contains("the child's output", s.ReadFile("child.log"), "child of launch-")
	}},
}
