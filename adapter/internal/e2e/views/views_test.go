package views

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestThreeAttempts(t *testing.T) { threeAttempts(onFake(t, cluster.Options{})) }

func threeAttempts(u user) {
	u.WriteFile("train.yaml", `
resources: {nodes: 2, mem: 2G, time: 1h}
launch:
  train:
    procsPerNode: 2
    command: [standin, --dir, out, --crash, 0@7, --exit, 3@13, --wait, "17:go", --message, "RuntimeError: CUDA out of memory \e[2J<script>"]
  checkpoint: {root: out, framework: generic, pattern: "checkpoint-{step}", complete: [done], resumeFlag: --resume}
`)
	u.sees("dispatch submit train.yaml", 0)
	var followed bytes.Buffer
	follower := u.Command("dispatch", "logs", "train", "-f")
	if follower.Stdout = &followed; follower.Start() != nil {
		u.t.Fatal("cannot follow")
	}
	u.awaits("dispatch status", "step 15")
	u.awaits("dispatch status train", "is queued behind it")
	u.sees("dispatch status", 0, " running ", " 3        node[1-2]", "LEFT", "OUTPUT", "!\x1b")
	u.sees("dispatch status train", 0, "rank 0 on node1 was killed by SIGKILL", "left in this Slurm job", "out/checkpoint-15")
	u.sees("dispatch status train --json", 0, `"step": 15`, `"lastOutput": "20`, `"pendingReason": null`, `!"secondsLeft": null`)
	u.sees("dispatch shell train --node node2 -- bash -c 'echo on $SLURMD_NODENAME for $DISPATCH_UNIT; exit 3'", 3, "on node2 for train-")
	u.sees("dispatch shell train --node elsewhere", 64, "runs on node[1-2]")
	u.sees("dispatch clean train", 64, "it is running")
	u.awaits("dispatch report train", "of 2G on the fullest node") // a sample has seen the workers
	u.WriteFile("go", "")
	if err := follower.Wait(); err != nil {
		u.t.Fatal(err)
	}
	u.sees("dispatch wait train", 0)

	if all := u.sees("dispatch logs train", 0, "attempt 1 of", "attempt 2 of", "attempt 3 of", "!\x1b"); all != followed.String() {
		u.t.Errorf("logs -f printed\n%s\nand logs\n%s", &followed, all)
	}
	for attempt := 1; attempt <= 3; attempt++ {
		if text := u.sees(fmt.Sprint("dispatch logs train --attempt ", attempt), 0); strings.Count(text, "rank 2 of 4") != 1 {
			u.t.Errorf("attempt %d printed\n%s", attempt, text)
		}
	}
	u.sees("dispatch logs train --rank 3 --attempt 2 -n1", 0, "CUDA out of memory", "!rank 3 of 4", "!\x1b")
	u.sees("dispatch why train", 0, "a GPU ran out of memory", "rank 3 on node2", "restarted in the same allocation, from checkpoint-10", "attempt-2/rank-3.log", "!\x1b")
	u.sees("dispatch report train", 0, "productive", "of 2G on the fullest node", "resources:")
	u.sees("dispatch report train --html", 0, "<!doctype html>", "<figure>")
	var report struct {
		Stages []struct{ Seconds map[string]float64 }
	}
	if u.decodes("dispatch report train --json", &report); report.Stages[0].Seconds["work"] == 0 || report.Stages[0].Seconds["lost"] == 0 {
		u.t.Errorf("the report has %v", report)
	}
}

func TestLogsFollowsIntoTheNextSlurmJob(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.WriteFile("job.yaml", `
output: job-%j.log
error: errors.log
recovery: {maxJobs: 3, doneFile: finished}
command: |
  printf 'in job %s\n' $SLURM_JOB_ID
  printf '1%%\r100%% of %s' $DISPATCH_RUN >&2
  if [ -e begun ]; then touch finished; fi; touch begun
`)
	text := u.sees("dispatch submit job.yaml --follow", 0, "in job 1\n", "in job 2\n", "!1%")
	first, _, _ := strings.Cut(text, "\n")
	second := u.MustRun("dispatch", "submit", "job.yaml", "--wait")
	u.sees("dispatch logs "+first, 0, "100% of "+first+"\n", "!"+second)
	u.sees("dispatch logs", 0, "100% of "+second, "!"+first)
	u.sees("dispatch logs --path "+first, 0, "job-1.log\n", "job-2.log\n", "errors.log\n")
	u.sees("cp $(dispatch logs --path | head -1) job-1.log; dispatch logs "+first, 1, "job-1.log has been replaced", "in job 2\n", "!in job 1", "!in job 4")
}

func TestSweepsAreSummedUp(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.submit("grid", `
sweep: {x: [ok, missing, missing2, full]}
command: case {{x}} in missing*) no-such-program ;; full) echo x > /dev/full ;; esac; echo fine
`)
	u.sees("dispatch wait grid", 127)
	u.sees("dispatch status", 0, "4/4: 1 succeeded, 3 failed")
	u.sees("dispatch status grid", 0, "3 x=full", "dispatch why grid-")
	u.sees("dispatch why", 0, "a program or script was not found", "points 2", "1 unit: a disk is full")
	u.sees("dispatch why grid --point 3 --json", 0, `"kind": "disk-full"`)
	u.sees("dispatch logs grid", 0, "[point 0] fine\n")
	u.sees("dispatch why 1_3", 0, "--point 3", "a disk is full", "!not found")
	u.sees("dispatch cancel grid --point 010", 64, "has no point 10")
	u.sees("dispatch wait grid --point 1 --point 0", 0, "takes one --point, and uses the last, 0")
	u.sees("dispatch logs grid --index 00 -n 09", 0, "fine")
	u.sees("dispatch cancel 1_4", 64, "has no Slurm job 1_4")
	u.sees("dispatch clean 1_3", 64, "whole runs")
	u.sees("dispatch report grid", 0, "0 x=ok", "the largest")
}

func TestSetupFailureIsExplained(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.submit("job", "setup: no-such-tool\ncommand: ['true']")
	u.sees("dispatch wait", 127)
	u.sees("dispatch why", 0, "setup failed with exit code 127 at line 1", "command not found", "output.log", "!dispatch retry")
	u.sees("dispatch report", 0, "no usage was recorded")
}

func TestOneSqueueServesAllRuns(t *testing.T) {
	u := onFake(t, cluster.Options{})
	for range 3 {
		u.submit("held", "sbatch: [--hold]\n"+waits)
	}
	calls := func(line string, texts ...string) int {
		before := len(u.Calls("squeue"))
		u.sees(line, 0, texts...)
		return len(u.Calls("squeue")) - before
	}
	if n := calls("dispatch status", "it is held; 'scontrol release 3'"); n != 1 {
		t.Errorf("three live runs took %d calls", n)
	}
	u.sees("dispatch logs", 0, "has no output: queued: it is held")
	u.sees("for job in 1 2 3; do dispatch cancel $job; done; dispatch status", 0)
	if n := calls("dispatch status; dispatch status held --watch", "cancelled", "!\x1b"); n != 0 {
		t.Errorf("finished runs took %d calls", n)
	}
}

func TestStatusWhenSlurmSaysLittle(t *testing.T) {
	for _, sacct := range []string{"disabled", "down", "late"} {
		t.Run(sacct, func(t *testing.T) {
			u := onFake(t, cluster.Options{Accounting: sacct != "disabled", MinJobAge: 100 * time.Millisecond})
			if sacct != "disabled" {
				u.Inject("sacct", sacct)
			}
			u.submit("gone", "sbatch: [--hold]\n"+waits)
			u.submit("odd", waits)
			u.awaits("dispatch logs odd", "begun")
			u.MustRun("scancel", "1")
			u.Eventually("the job is forgotten", func() bool { return u.JobState("1") == "" })
			u.sees("dispatch status gone", 0, "  unknown\n", "Slurm no longer says why")
			u.sees("dispatch why gone --json", 0, `"state": "unknown"`)
			u.Inject("state", "2=HIBERNATING")
			u.sees("dispatch status odd", 0, "  unknown\n", "HIBERNATING")
			u.Inject("state", "off")
			u.StopController()
			u.sees("dispatch status", 0, "running", "warning: this is what the records last said")
			u.sees("dispatch nodes", 69, "cannot reach Slurm")
			u.sees("dispatch doctor", 69, "failed   slurm")
			u.sees("dispatch clean --older-than 0s", 69, "nothing was removed")
		})
	}
}

func TestADamagedRecordHidesNoOther(t *testing.T) {
	u := onFake(t, cluster.Options{})
	var ids []string
	for _, name := range []string{"run", "job", "sound"} {
		ids = append(ids, u.submit(name, "command: [echo, hello]"))
		u.sees("dispatch wait", 0)
	}
	u.awaitsQueue(0)
	for _, path := range []string{ids[0] + "/run.json", ids[1] + "/units/job.0/job-1.1/job.json"} {
		if err := os.Truncate(u.Path(".dispatch/runs/"+path), 20); err != nil {
			t.Fatal(err)
		}
	}
	u.sees("dispatch status", 0, "run.json is damaged", "job.json is damaged", "succeeded")
	u.sees("dispatch logs job", 1, "hello", "job.json is damaged")
	u.sees("dispatch logs job -f", 1, "hello", "job.json is damaged")
	u.sees("dispatch why job; dispatch report job; dispatch status job", 0, "job.json is damaged")
	u.sees("dispatch clean --older-than 0s", 0, "removed "+ids[2], "kept "+ids[0], "kept "+ids[1])
}

func TestBadUsage(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.sees("dispatch status", 0, "there are no runs yet")
	for line, want := range map[string]string{
		"why": "there are no runs", "status nothing": "no run has the id", "status --point 1": "need a run", "status -w --interval 10ms": "at least 2s", "status -w --interval 5": "a number and a unit",
		"logs --attempt 0": "from 1, or last", "logs --rank -1": "negative", "logs --step ../x": "not the name of a step", "logs --path --follow": "keep one",
		"report --html --json": "keep one", "shrink x": "--mem 35G", "shrink x --mem lots": "must be a size", "shrink --mem 1G": "name the run",
		"clean --older-than 7": "a number and a unit", "nodes gpu": "there are batch, scavenge, urgent", "shell": "missing argument",
		"shell none.yaml": "none.yaml", "completion tcsh": "bash, zsh or fish",
	} {
		if out := u.sees("dispatch "+line, 64, want); strings.HasPrefix(out, `{"error":`) != strings.Contains(line, "--json") || out != "" && out[0] != '{' {
			t.Errorf("%s printed %q", line, out)
		}
	}
}

func TestCompletionAndManPage(t *testing.T) {
	u := onFake(t, cluster.Options{})
	id := u.submit("train", "sbatch: [--hold]\n"+waits)
	for words, want := range map[string]string{
		"dispatch sh": "shell shrink", "dispatch logs --ra": "--rank --raw", "dispatch why t": id, "dispatch submit tr": "train.yaml",
		"dispatch shell tr": "train.yaml " + id, "launch publish r": "resolve", "dispatch logs --rank ''": "", "dispatch meas": "",
	} {
		line := `source <(dispatch completion bash); COMP_WORDS=(` + words + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _dispatch; echo "${COMPREPLY[*]}"`
		if got := strings.TrimSpace(u.sees(line, 0)); got != want {
			t.Errorf("%s: got %q, want %q", words, got, want)
		}
	}
	u.sees("dispatch man", 0, ".TH dispatch 1", "dispatch logs -f", "!measure-memory")
}
