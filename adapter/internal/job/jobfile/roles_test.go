package jobfile

import (
	"strings"
	"testing"
)

const (
	threeNodes = "resources: {nodes: 3, gpusPerNode: 4}\nlaunch: {train: {command: [t]}}\nsteps:\n"
	server     = "- {name: serve, background: true, command: [s], "
	launchStep = "- {name: train, command: [launch, train], "
)

// verdict returns a job's errors, or else its warnings.
func verdict(t *testing.T, text string) string {
	t.Helper()
	job, err := load(t, text)
	if err != nil {
		return "error: " + err.Error()
	}
	return job.Warnings.Error()
}

func checkVerdicts(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		got := verdict(t, c[0])
		want, isError := strings.CutPrefix(c[1], "error: ")
		if !strings.Contains(got, want) || want == "" && got != "" || strings.HasPrefix(got, "error: ") != isError || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %q\nwant %q", c[0], got, c[1])
		}
	}
}

func TestRolesAreChecked(t *testing.T) {
	own := func(name, root string) string {
		return "{name: " + name + ", launch: {train: {command: [t]}, checkpoint: {framework: hf, root: " + root + "}}}"
	}
	checkVerdicts(t, [][2]string{
		{threeNodes + server + "nodes: 1}\n" + launchStep + "nodes: 2}", ""},
		{threeNodes + server + "gpus: 2}\n" + launchStep + "gpus: 8}", ""},
		{threeNodes + server + "}\n" + launchStep + "}", ""},
		{threeNodes + server + "gpus: 2}\n" + launchStep + "}", "step train may train on GPUs that step serve uses; give each of the two"},
		{threeNodes + server + "ready: {tcp: 80}}\n" + launchStep + "nodes: 3}", "give serve its nodes or gpus"},
		{threeNodes + server + "nodes: 1}\n" + launchStep + "nodes: 3}", "error: 5:3: step train does not fit on the job's 3 nodes with 4 GPUs"},
		{threeNodes + server + "gpus: 2}\n" + launchStep + "gpus: 10}", "error: as many GPUs on each"},
		{threeNodes + launchStep + "nodes: 2, gpus: 3}", "error: a multiple of its nodes"},
		{threeNodes + launchStep + "ntasks: 2}", "error: train.procsPerNode"},
		{threeNodes + launchStep + "onFailure: restart}", "error: add background: true"},
		{threeNodes + server + "restarts: 2}\n" + launchStep + "}", "error: the budget of onFailure: restart"},
		{"steps: [{command: [a], launch: {train: {command: [t]}}}]", "error: this step runs another"},
		{"steps: [{launch: {train: {comand: [t], command: [t]}}}]", `error: unknown key "comand"`},
		{"steps: [{launch: missing.yaml}]", "error: write the launch file"},
		{"steps: [{launch: {train: {command: [t], lease: 5s}}}]", "error: set recovery.lease in the job file"},
		{"steps: [" + own("a", "out") + ", " + own("b", "out") + "]", ""},
		{"steps: [{parallel: [" + own("a", "out") + ", " + own("b", "./out") + "]}]", "error: would overwrite each other's saves"},
		{"sweep: {i: [1, 2]}\nsteps: [" + own("a", "out") + "]", "error: points 0 and 1 of the sweep share the checkpoint root"},
		{"sweep: {i: [1, 2]}\nsteps: [" + own("a", "'out/{{i}}'") + "]", ""},
		{"checkpoint: {root: x}\nsteps: [" + own("a", "out") + ", " + own("b", "out2") + "]", "error: move it into theirs"},
	})
}

func TestAStepsLaunchDocumentInheritsFromTheJob(t *testing.T) {
	work := mustLoad(t, `signal: {name: USR1, grace: 30s}
recovery: {lease: 7s}
checkpoint: {root: out, framework: hf}
steps: [{name: a, launch: a.yaml}]
-- a.yaml --
train: {command: [t], procsPerNode: "{{env.N}}"}`).Stages[0].Work
	step := work.Steps[0][0]
	for _, want := range []string{"USR1", "30s", "7s", "root: out", "{{env.N}}"} {
		if !strings.Contains(step.Launch, want) {
			t.Errorf("no %q in:\n%s", want, step.Launch)
		}
	}
	same(t, "the job", []any{"", "", 3, []string{"launch", "train"}}, []any{work.Launch, work.Checkpoint, work.Recovery.Retries, step.Command.Argv})
}
