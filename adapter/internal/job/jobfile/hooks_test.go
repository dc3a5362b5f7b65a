package jobfile

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

const saving = plain + "checkpoint: {root: 'out/{{index}}', framework: hf}\n"

func TestAnEvaluationTakesTheJobsResourcesForOneNode(t *testing.T) {
	for text, want := range map[string]string{
		"onCheckpoint: {command: [e]}": "--nodes=1 --nice=100",
		"resources: {nodes: 4, gpusPerNode: 8, time: 1h, nodelist: 'n[1-4]'}\nonCheckpoint: {command: [e]}": "--nodes=1 --gpus-per-node=8 --time=01:00:00 --nice=100",
		"resources: {nodes: 2, gpus: 'a100:7', ntasks: 4}\nonCheckpoint: {command: [e]}":                    "--nodes=1 --ntasks-per-node=2 --gpus-per-node=a100:4 --nice=100",
		"resources: {gpus: 8, mem: 9G}\nonCheckpoint: {command: [e], resources: {gres: 'gpu:1', nodes: 2}}": "--nodes=2 --gres=gpu:1 --mem=9G --nice=100",
		"resources: {gpus: 8}\nonCheckpoint: {command: [e], resources: {gpusPerNode: null}}":                "--nodes=1 --nice=100",
		"recovery: {spareNodes: 1}\nsweep: {a: [1, 2]}\nonCheckpoint: {command: [e, '{{a}}']}":              "--nodes=1 --nice=100",
		"sbatch: [-N2, --hold, --mail-type=END, --gres=gpu:4, --tmp=1G, --nice=5]\n" +
			"onCheckpoint: {command: [e], resources: {gpusPerNode: 1}}": "--nodes=1 --gpus-per-node=1 --tmp=1G --nice=5",
	} {
		job := mustLoad(t, saving+text)
		job.Stages = []plan.Stage{*job.Stages[0].OnCheckpoint}
		same(t, text, want, asked(job, 0))
	}
}

func TestAnEvaluationIsForTheStagesThatSave(t *testing.T) {
	job := mustLoad(t, `
vars: {n: 3, steps: 100}
env: {A: a, B: b}
setup: conda activate
nodeSetup: stage data
teardown: upload
onCheckpoint: {command: 'e {{checkpoint}} {{step}}', every: '{{n}}', env: {B: own}}
stages:
  - {name: prepare, command: [p]}
  - {name: train, command: [t], checkpoint: {root: out, framework: hf}}`)
	same(t, "warnings", "", job.Warnings.Error())
	same(t, "the first stage's", (*plan.Stage)(nil), job.Stages[0].OnCheckpoint)
	same(t, "the counts", plan.OnCheckpoint{Every: 3, Backlog: 10}, job.Stages[1].Work.OnCheckpoint)
	e := job.Stages[1].OnCheckpoint
	name, _ := e.Options.Get("job-name")
	same(t, "texts", []string{"job-train-eval", "e {{checkpoint}} {{step}}", "conda activate", "", ""},
		[]string{name, e.Work.Command.Bash, e.Work.Setup, e.Work.NodeSetup, e.Work.Teardown})
	same(t, "env", []plan.Variable{{Name: "A", Value: "a"}, {Name: "B", Value: "own"}}, e.Work.Env)
	same(t, "its jobs", 1, e.Work.Recovery.MaxJobs)
}

func TestNotifyFromAProfile(t *testing.T) {
	const profile = "-- config.yaml --\nnotify: {url: '{{env.HOOK}}'}\n"
	job := mustLoad(t, plain+"vars: {who: me}\nnotify: {mail: '{{who}}@lab'}\n"+profile)
	same(t, "notify", []string{"{{env.HOOK}}", "me@lab", "succeeded", "failed", "stalled"}, append([]string{job.Notify.URL, job.Notify.Mail}, job.Notify.Events...))
	same(t, "when it is turned off", (*plan.Notify)(nil), mustLoad(t, plain+profile, "notify=null").Notify)
}

func TestFaultsOfHooks(t *testing.T) {
	for text, want := range map[string]string{
		plain + "notify: {events: [faild], mail: me}":                `did you mean "failed"?`,
		plain + "notify: {events: [failed]}":                         "add command, url or mail",
		plain + "notify: {url: hooks.example.org/s3cret}":            "starts with https://",
		plain + "notify: {mail: 'a@b c@d'}":                          "commas",
		plain + "notify: {command: [a, '{{unit}}']}":                 "the whole run",
		"stages: [{name: a, command: [a], notify: {mail: me}}]":      "move it to the top level",
		plain + "onCheckpoint: {command: [e]}":                       "add a checkpoint section",
		saving + "onCheckpoint: {every: 2}":                          "has no command",
		saving + "onCheckpoint: {command: [e], every: 0}":            "every",
		saving + "onCheckpoint: {command: [launch, train]}":          "would resume the training",
		saving + "vars: {step: 1}\nonCheckpoint: {command: [e]}":     "rename that",
		saving + "onCheckpoint: {command: [e], sbatch: [--array=1]}": "--array cannot be given",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
