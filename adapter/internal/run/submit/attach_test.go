package submit_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func firstFailure(u user) {
	// The others never meet rank 3, so nothing but the launcher can stop them.
	run := u.expect(u.submit(`
resources: {nodes: 2}
teardown: "true"
launch:
  train:
    procsPerNode: 2
    command: |
      touch up$RANK
      [ $RANK = 3 ] || { sleep 3600 & wait; }
      until [ -e up0 ] && [ -e up1 ] && [ -e up2 ]; do sleep 0.05; done
      echo last words; exit 42`, "--wait"), 42, "rank 3 on node2 exited with code 42")
	attempt := u.status(run).Units[0].Attempts[0]
	u.equal("the attempt", []any{string(*attempt.Reason), *attempt.Rank, *attempt.Node, *attempt.ExitCode}, []any{"worker-failed", 3, "node2", 42})
	u.contains("the output", u.output(run), "| last words")
	u.AssertClean()

	run = u.expect(u.submit("command: (exit 42) | tee log\nteardown: echo done", "--wait"), 42)
	u.expect(u.Run("dispatch", "wait", run), 42)
	u.contains("Slurm's record", u.MustRun("scontrol", "show", "job", u.job(run)), "ExitCode=42:0")
}

func TestFollow(t *testing.T) {
	u := onFake(t)
	result := u.submit(training("out", "--exit 1@7 --exit-code 3 --always"), "-f", "--set", "recovery.retries=1", "--set", "recovery.outageWait=0")
	run, followed, _ := strings.Cut(u.expect(result, 3, "failed"), "\n")
	u.equal("what was followed", followed, strings.TrimSpace(u.output(run)))
	u.contains("what was followed", followed, "starting from step 0", "starting from step 5")

	result = u.submit("command: [echo, hello]", "--follow", "--json")
	u.equal("the state", string(u.parseStatus(u.expect(result, 0, "hello\n")).State), "succeeded")
	u.equal("the state", string(u.parseStatus(u.queue("command: [true]\nsbatch: [--hold]", "--json")).State), "pending")
}

// foreground starts a command in a process group of its own, as a terminal does. ctrlC interrupts it, and returns how it ended.
func (u user) foreground(args ...string) (ctrlC func() cluster.Result) {
	u.t.Helper()
	create := func(name string) *os.File {
		file, err := os.Create(u.Path(name))
		if err != nil {
			u.t.Fatal(err)
		}
		u.t.Cleanup(func() { file.Close() })
		return file
	}
	cmd := u.Command(args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = create("stdout"), create("stderr"), &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return func() cluster.Result {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		return cluster.Result{Code: wait(cmd), Stdout: u.ReadFile("stdout"), Stderr: u.ReadFile("stderr")}
	}
}

func wait(cmd *exec.Cmd) int {
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func TestCtrlCOnlyDetaches(t *testing.T) {
	for _, flag := range []string{"--wait", "--follow"} {
		t.Run(flag, func(t *testing.T) {
			u := onFake(t)
			u.WriteFile("job.yaml", training("out", "--wait 3:go"))
			ctrlC := u.foreground("dispatch", "submit", "job.yaml", flag)
			run, _, _ := strings.Cut(u.WaitForText("stdout", "\n"), "\n")
			u.WaitForWorker("out", 1, 3)
			u.expect(ctrlC(), 130, "detached", "dispatch cancel "+run)
			u.WriteFile("go", "")
			u.MustRun("dispatch", "wait", run)
			u.equal("the attempts", len(u.status(run).Units[0].Attempts), 1)
		})
	}
}

func TestCtrlCBeforeTheIDIsPrintedLeavesNoJob(t *testing.T) {
	for command, said := range map[string]string{"scontrol": "interrupted; nothing was submitted", "sbatch": "interrupted; cancelled what was queued"} {
		t.Run(command, func(t *testing.T) {
			u := onFake(t)
			u.wrap(command, `$real "$@" >/dev/null; echo slow >answered; exec sleep 3600`)
			u.WriteFile("job.yaml", "command: [true]\nsbatch: [--hold]")
			ctrlC := u.foreground(u.wrapped("dispatch", "submit", "job.yaml")...)
			u.WaitForText("answered", "slow")
			u.equal("stdout", u.expect(ctrlC(), 130, said), "")
			u.AssertClean()
		})
	}
}
