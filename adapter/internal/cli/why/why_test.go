package why

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
)

func TestDiagnose(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n"
	for _, c := range []struct{ output, kind, evidence string }{
		{traceback + "[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "cuda-out-of-memory", "torch.OutOfMemoryError: CUDA"},
		{"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)", "cuda-out-of-memory", "RuntimeError"},
		{traceback + "MemoryError", hostMemory, "MemoryError"},
		{"RuntimeError: [enforce fail at alloc_cpu.cpp:117] DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes", hostMemory, "RuntimeError"},
		{"RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", hostMemory, "RuntimeError"},
		{"slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.", hostMemory, "slurmstepd"},
		{"[rank1]:[E ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5)\nterminate called after throwing\n  what():  an error", "nccl-timeout", "[E ProcessGroupNCCL"},
		{traceback + "[2] ModuleNotFoundError: No module named 'flash_attn'", "import-error", "ModuleNotFoundError"},
		{"ImportError: cannot import name 'x' from 'y'\n...\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "import-error", "ImportError"},
		{"python: can't open file '/x/trian.py': [Errno 2] No such file or directory", missingProgram, "python: can't open"},
		{"command: line 1: pyhton: command not found", missingProgram, "command: line 1"},
		{"OSError: [Errno 122] Disk quota exceeded\n\nDuring handling of the above exception, another exception occurred:\n\n" + traceback + "ValueError: closed", "disk-full", "OSError"},
		{"RuntimeError: unable to write to file </torch_1_2>: No space left on device (28)", "shared-memory-full", "RuntimeError"},
		{"CUDA out of memory, halving the batch\n" + traceback + "KeyError: 'loss'", "", "KeyError: 'loss'"},
		{"UserWarning: ImportError: no apex, going on\ndone", "", ""},
		{traceback + "FileNotFoundError: [Errno 2] No such file or directory: 'data'", "", "FileNotFoundError"},
	} {
		evidence, found := diagnose(strings.Split(c.output, "\n"))
		kind := ""
		if found != nil {
			kind = found.kind
		}
		if kind != c.kind || !strings.HasPrefix(evidence, c.evidence) || c.evidence == "" && evidence != "" {
			t.Errorf("%q: got %q from %q, want %q from %q", c.output, kind, evidence, c.kind, c.evidence)
		}
	}
}

func failedRun(t *testing.T, attempts ...record.Attempt) *status.Run {
	final := *attempts[len(attempts)-1].Ending
	final.Message += "; gave up"
	unit := &status.Unit{
		ID: "r-0", Outcome: status.Outcome{State: status.Failed, Done: true, Message: final.Message, ExitCode: final.ExitCode}, Final: &final,
		Jobs: []record.Job{{Attempts: attempts}}, Attempts: make([]status.Attempt, len(attempts)),
	}
	return &status.Run{ID: "r", Outcome: unit.Outcome, Units: []*status.Unit{unit}, Record: &record.Run{ID: "r", Dir: t.TempDir(), Stages: []record.Stage{{}}}}
}

func shown(run *status.Run) string {
	page := &terminal.Page{Screen: terminal.Screen{Columns: 80}}
	Show(page, run, Explain(run, time.Now()))
	return page.String()
}

func TestFiftyFailuresFitOneScreen(t *testing.T) {
	var attempts []record.Attempt
	lines := append(strings.Fields(strings.Repeat(strings.Repeat("x", 400)+"\x1b[2J ", 19)), "RuntimeError: CUDA out of memory.")
	for n := 1; n <= 50; n++ {
		attempts = append(attempts, record.Attempt{Number: n, Rank: new(3), Node: "n2", Ending: &record.Ending{
			Reason: record.WorkerFailed, ExitCode: new(1), Message: "rank 3 on n2 exited with code 1", LastLines: lines,
		}})
	}
	text := shown(failedRun(t, attempts...))
	for _, want := range []string{"a GPU ran out of memory", "rank 3 on n2", "47 earlier attempts", "stopped; gave up", "smaller batch"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
	if strings.Count(text, "\n") > 23 || strings.Contains(text, "\x1b") {
		t.Errorf("this does not fit, or is not plain:\n%s", text)
	}
}

func TestAKillIsNotBlamedOnAnErrorThatWasSurvived(t *testing.T) {
	run := failedRun(t, record.Attempt{Number: 1, Ending: &record.Ending{Reason: record.WorkerFailed, ExitCode: new(137), LastLines: []string{"ImportError: optional", "step 9"}}})
	e := Explain(run, time.Now())[0]
	if f := e.Failure; f.Kind != nil || f.Exception != nil || *f.Signal != "SIGKILL" || !strings.Contains(fmt.Sprint(e.Advice), "resources.mem") {
		t.Errorf("got %+v with %q", f, e.Advice)
	}
}

func TestAHangNamesTheRankThatFellSilentFirst(t *testing.T) {
	attempt := record.Attempt{Number: 1, Ending: &record.Ending{Reason: record.Hung, Message: "hung"}}
	for rank := range 8 {
		attempt.Ranks = append(attempt.Ranks, link.RankResult{Rank: rank, Node: "n", LastLine: "step 9", LastOutput: time.Unix(100, 0)})
	}
	attempt.Ranks[6].LastLine, attempt.Ranks[6].LastOutput = "loading", time.Unix(50, 0)
	if text := shown(failedRun(t, attempt)); !strings.Contains(text, "ranks       rank 6 on n last printed: loading") || !strings.Contains(text, "4 more ranks") {
		t.Error(text)
	}
}

func TestASweepThatSucceededTellsWhatItCameThrough(t *testing.T) {
	run := failedRun(t, record.Attempt{Number: 1, Ending: &record.Ending{Reason: record.NodeLost, Message: "n2 was lost", Time: time.Unix(1, 0)}})
	run.Units[0].State, run.Units[0].Index = status.Succeeded, 1
	run.Units = []*status.Unit{{Outcome: status.Outcome{State: status.Succeeded, Done: true}}, run.Units[0]}
	if run.Summarize(); !strings.Contains(shown(run), "in attempt 1, n2 was lost") {
		t.Error(shown(run))
	}
}

func TestAdviceNamesTheFileAndStageAsAShellNeedsThem(t *testing.T) {
	run := failedRun(t, record.Attempt{Number: 1, Ending: &record.Ending{Reason: record.SetupFailed}})
	run.Record.File, run.Record.Stages[0].Name, run.Units[0].Stage = "/a b/job.yaml", "train", "train"
	if advice := Explain(run, time.Now())[0].Advice; !strings.Contains(advice[0], "dispatch shell '/a b/job.yaml' --stage train") {
		t.Errorf("got %q", advice)
	}
}
