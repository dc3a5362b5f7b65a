package jobfile

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

const (
	ownSaves   = "checkpoint: {root: r, framework: hf}\n"
	ownResumes = "checkpoint: {root: r, framework: hf, resumeFlag: --r}\n"
)

func TestACheckpointSectionProtectsAnyCommand(t *testing.T) {
	for _, runs := range []string{"command: [a]", "command: a | b", "steps: [{command: a}]"} {
		work := mustLoad(t, ownSaves+runs, "checkpoint.onMismatch=refuse").Stages[0].Work
		same(t, runs, []any{true, 3, 20, "", "checkpoint:\n  root: r\n  framework: hf\n  onMismatch: refuse\n"},
			[]any{work.Recovery.Checkpoints, work.Recovery.Retries, work.Recovery.MaxJobs, work.Launch, work.Checkpoint})
	}
	stages := mustLoad(t, ownSaves+"stages: [{name: a, command: a}, {name: b, command: b, checkpoint: null}, {name: c, command: c, checkpoint: {root: c}}]").Stages
	same(t, "stages", []any{true, false, "checkpoint:\n  root: c\n  framework: hf\n"},
		[]any{stages[0].Work.Recovery.Checkpoints, stages[1].Work.Recovery.Checkpoints, stages[2].Work.Checkpoint})
}

func TestUnderTheLauncherTheSectionJoinsItsDocument(t *testing.T) {
	inside := mustLoad(t, "launch: {train: {command: [a]}, "+ownSaves+"}").Stages[0].Work
	beside := mustLoad(t, "launch: {train: {command: [a]}}\n"+ownSaves).Stages[0].Work
	same(t, "the work", []any{inside.Launch, inside.Recovery, ""}, []any{beside.Launch, beside.Recovery, beside.Checkpoint})
}

func TestFaultsOfACheckpointSection(t *testing.T) {
	for job, want := range map[string]string{
		"command: a\ncheckpoint: {root: r}":                                                "job.yaml:2:13: checkpoint.framework is missing",
		"command: a\ncheckpoint: out":                                                      "job.yaml:2:13: ",
		"command: a\ncheckpoint: {root: r, framework: generic}":                            "cannot tell when a save is complete",
		"command: a\ncheckpoint: {root: r, framework: hf, onMismatch: stop}":               "warn, refuse",
		"command: a\ncheckpoint: {root: 'gs://bucket/run', framework: hf}":                 `job.yaml:2:20: checkpoint.root "gs://bucket/run" is a URL`,
		"launch: {train: {command: a}, checkpoint: {root: 's3://b', framework: hf}}":       "is a URL",
		"command: a\nvars: {o: 'hf://x'}\ncheckpoint: {root: '{{o}}/run', framework: hf}":  "is a URL",
		ownSaves + "command: a {{x}}\nsweep: {x: [1, 2]}":                                  "points 0 and 1 of the sweep share the checkpoint root",
		ownSaves + "stages: [{name: a, command: a}, {name: b, command: b}]":                "move checkpoint into the stage that trains",
		ownSaves + "launch: {train: {command: a}, checkpoint: {root: q, framework: hf}}\n": "checkpoint.root conflicts with the launch document's",
		ownSaves + "command: launch train -f x.yaml | tee":                                 "does not reach 'launch train -f'",
	} {
		if _, err := load(t, job); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", job, err, want)
		}
	}
}

// An empty want means that the job loads with no warning.
func TestWarningsOfLostWork(t *testing.T) {
	for job, want := range map[string]string{
		ownResumes + "command: [python, a.py]":                                       "",
		ownResumes + "command: python a.py":                                          `add "$@"`,
		ownResumes + "command: python a.py ${1:-x}":                                  `add "$@"`,
		ownResumes + `command: python a.py "$@"`:                                     "",
		ownResumes + "command: python a.py $DISPATCH_RESUME":                         "",
		ownResumes + "command: [srun, bash, -c, python a.py]":                        "bash -c drops the resume arguments",
		ownResumes + `command: [bash, -c, 'python a.py "$@"', _]`:                    "",
		ownResumes + "command: [bash, r.sh]\n-- r.sh --\npython a.py":                `r.sh uses neither "$@"`,
		ownResumes + "command: [./r.sh]\n-- r.sh --\npython a.py \"$@\"":             "",
		ownResumes + "steps: [{command: [a]}, {command: [b]}]":                       "nothing says which step",
		ownResumes + "steps: [{command: [a], background: true}, {command: [b]}]":     "",
		"command: a\ncheckpoint: {root: 'o/{{env.SLURM_JOB_ID}}', framework: hf}":    "each Slurm job would start from zero",
		"command: a\ncheckpoint: {root: 'o/{{env.SLURM_JOB_NAME}}', framework: hf}":  "",
		"command: [python, a.py, --lr, '{{learning_rate}}']":                         "job.yaml:1:31: {{learning_rate}} has no value",
		"launch: {train: {command: 'a --lr {{learning_rate}}'}}":                     "{{learning_rate}} has no value",
		"command: [a, '{{ message }}', '{{.State}}']":                                "",
		"command: [a, '{{message}}']\nvars: {message: '{{message}}'}":                "",
		"command: a\ncheckpoint: {root: 'runs/{{learning_rate}}', framework: hf}\n ": "{{learning_rate}} has no value",
	} {
		if got := mustLoad(t, job+"\n").Warnings.Error(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s\ngot %q, want %q", job, got, want)
		}
	}
}

func TestWhichStepsResume(t *testing.T) {
	for _, c := range []struct{ steps, getArguments, mayLoad string }{
		{"{name: a, command: [x]}", "a", "a"},
		{"{name: a, command: x}", "", "a"},
		{"{name: a, command: [x], background: true}, {name: b, command: [y]}", "b", "b"},
		{`{name: a, command: [x]}, {name: b, command: 'y "$@"'}, {name: c, command: z}`, "b", "b"},
		{"{name: a, command: [x, '{{env.DISPATCH_RESUME}}']}, {name: b, command: [y]}", "", "a"},
		{"{name: a, command: [x]}, {name: b, command: [y]}", "", "a b"},
	} {
		steps := mustLoad(t, ownSaves+"steps: ["+c.steps+"]").Stages[0].Work.Steps
		same(t, c.steps, []string{c.getArguments, c.mayLoad},
			[]string{strings.Join(plan.ResumingSteps(steps), " "), strings.Join(plan.TrainingSteps(steps), " ")})
	}
}
