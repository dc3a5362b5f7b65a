package submit_test

import (
	"strings"
	"testing"
)

func outputFiles(u user) {
	const command = "name: say\ncommand: echo out; echo err >&2\n"
	run := u.succeed(command)
	u.contains("the default output", u.output(run), "out\n", "err\n")

	run = u.succeed(command + "output: new/deep/%x-%j.out\nerror: errors/%u/%x/100%%.err")
	out := u.ReadFile("new/deep/say-" + u.job(run) + ".out")
	errs := u.ReadFile("errors/" + u.MustRun("id", "-un") + "/say/100%.err")
	u.equal("the lines of output and error", []bool{hasLine(out, "out"), hasLine(out, "err"), hasLine(errs, "out"), hasLine(errs, "err")}, []bool{true, false, false, true})
	u.contains("logs", u.MustRun("dispatch", "logs", run), "out")

	u.WriteFile("kept.log", "earlier\n")
	u.succeed(command + "output: kept.log")
	u.equal("whether the file was appended to", strings.HasPrefix(u.ReadFile("kept.log"), "earlier\n") && hasLine(u.ReadFile("kept.log"), "out"), true)

	run = u.succeed(command + "setup: PLACE=late\noutput: \"units/{{unit}}.out\"\nerror: \"{{env.PLACE}}/err\"")
	u.equal("the lines of files named by placeholders", []bool{hasLine(u.ReadFile("units/"+run+"-0.out"), "out"), hasLine(u.ReadFile("late/err"), "err")}, []bool{true, true})
}

func hasLine(text, line string) bool { return strings.Contains("\n"+text, "\n"+line+"\n") }

func TestBadInputLeavesNothingBehind(t *testing.T) {
	u := onFake(t)
	u.WriteFile("folder/file", "")
	u.WriteFile("job.yaml", "")
	before := u.files(".")
	const ok = "command: [true]\n"
	for _, bad := range []struct {
		job  string
		args []string
		said []string
	}{
		{"", nil, []string{"job.yaml:1:1: "}},
		{ok + "output: new/log\nresources: {gpu: 4, mem: lots}", nil, []string{"job.yaml:3:13: ", "did you mean", "job.yaml:3:26: "}},
		{ok + "workdir: missing", nil, []string{"job.yaml:2:10: ", "missing"}},
		{"launch: missing.yaml", nil, []string{"missing.yaml"}},
		{ok + "output: logs/%j/out", nil, []string{"{{unit}}"}},
		{ok + "name: folder\noutput: \"%x\"", nil, []string{"is the folder"}},
		{ok + "output: new/log\nerror: folder/file/log", nil, []string{"not a directory"}},
		{ok + "output: folder/file/log", []string{"--dry-run"}, []string{"not a directory"}},
		{ok, []string{"--set", "resources.nods=2"}, []string{"nodes"}},
		{ok, []string{"--wiat"}, []string{"wiat", "--help"}},
		{ok, []string{"--set"}, []string{"needs a value"}},
		{ok, []string{"extra"}, []string{`"extra"`}},
		{ok, []string{"--dry-run", "--json"}, []string{"--json"}},
	} {
		u.expect(u.submit(bad.job, bad.args...), 64, bad.said...)
		u.equal("the files after "+bad.job, u.files("."), before)
	}
	for _, args := range [][]string{{"submit"}, {"submit", "missing.yaml"}, {"sumbit"}, {"help", "sumbit"}, {"--wait"}, {"cancel"}, {"wait", "no-run"}, {"cancel", "no-run"}} {
		u.equal("stdout", u.expect(u.Run(append([]string{"dispatch"}, args...)...), 64, "dispatch: "), "")
	}
	u.equal("the files", u.files("."), before)
	u.equal("the calls of sbatch", len(u.Calls("sbatch")), 0)
}

func TestARefusalLeavesNoRun(t *testing.T) {
	u := onFake(t)
	result := u.submit(training("out", "")+"output: new/deep/log", "--set", "resources.partition=nowhere")
	u.equal("stdout", u.expect(result, 64, "nowhere", "nothing was submitted"), "")
	u.equal("the runs", u.files(".dispatch/runs"), []string(nil))
	u.equal("whether folders were left", u.Exists("new") || u.Exists("out"), false)
	u.succeed(training("out", "--steps 1"))
}

func TestLaunchFileErrorsStartWithTheirPlace(t *testing.T) {
	u := onFake(t)
	u.WriteFile("launch.yaml", "train: {command: [true], procs: 2}\n")
	for _, command := range []string{"train", "train -print", "validate", "publish resolve", "publish list"} {
		if result := u.Shell("launch " + command); result.Code != 64 || !strings.HasPrefix(result.Stderr, "launch.yaml:1:26: ") {
			t.Errorf("launch %s: %v", command, result)
		}
	}
}
