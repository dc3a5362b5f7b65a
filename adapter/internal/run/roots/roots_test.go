package roots

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/placeholder"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// everyRuns ends a row of squeue with the scripts of all runs, so that one job can stand for the job of each.
const everyRuns = `"(null)|1|$(printf '%s/job.sbatch ' "$RUNS"/*)|"`

const running = "echo '1|1|N/A|RUNNING|None|n1|p|N/A|N/A|N/A|0|'" + everyRuns

// newHome also puts an squeue on PATH that runs the given shell text.
func newHome(t *testing.T, squeue string) record.Home {
	bin := t.TempDir()
	must(t, os.WriteFile(bin+"/squeue", []byte("#!/bin/sh\n"+squeue+"\n"), 0o700))
	t.Setenv("PATH", bin)
	home := record.Home(t.TempDir())
	t.Setenv("RUNS", home.Path("runs"))
	return home
}

func queued(t *testing.T, home record.Home, id string) *record.Run {
	t.Helper()
	run := &record.Run{ID: id, Created: time.Now(), Stages: []record.Stage{{}}}
	must(t, home.ClaimRun(run), run.ClaimRound(1), run.Save(),
		run.SaveRound(&record.Round{Number: 1, Created: run.Created, Complete: true, Submissions: []record.Submission{{Indexes: "0", Job: "1"}}}))
	return run
}

func take(t *testing.T, run *record.Run, root string) error {
	return NewLook(t.Context()).Claim(run, record.Key{}, root)
}

func TestARootIsTakenUnderAllOfItsNames(t *testing.T) {
	home, dir := newHome(t, running), t.TempDir()
	first, second := queued(t, home, "first"), queued(t, home, "second")
	must(t, os.Symlink(dir, dir+"/alias"), take(t, first, dir+"/not/yet"), take(t, first, dir+"/not/yet"))
	for _, root := range []string{dir + "/not/yet", dir + "/not//yet/", dir + "/alias/not/yet"} {
		for _, err := range []error{take(t, second, root), NewLook(t.Context()).Check(home, root)} {
			if taken, ok := errors.AsType[*TakenError](err); !ok || *taken != (TakenError{Root: dir + "/not/yet", Run: "first", Unit: "first-0"}) {
				t.Errorf("%s: %v", root, err)
			}
		}
	}
	must(t, take(t, second, dir+"/not/this"))
	if _, err := os.Stat(dir + "/not"); err == nil {
		t.Error("a claim made the root")
	}
}

func TestWhatFreesARoot(t *testing.T) {
	const root = "/shared/run"
	turn := record.Turn{Round: 1, Number: 1}
	for name, test := range map[string]struct {
		happen func(*record.Run) error
		free   bool
	}{
		"its unit has ended": {func(run *record.Run) error {
			job := &record.Job{Turn: turn, Worked: true, Final: &record.Ending{Reason: record.WorkerFailed}}
			return errors.Join(run.ClaimTurn(record.Key{}, turn), record.Write(run.JobPath(record.Key{}, turn), job))
		}, true},
		"its run was removed": {func(run *record.Run) error { return os.RemoveAll(run.Dir) }, true},
		"the maker of the last claim died": {func(run *record.Run) error {
			empty, long := filepath.Join(folder(run.Home(), root), "2"), time.Now().Add(-time.Hour)
			return errors.Join(os.Mkdir(empty, 0o700), os.Chtimes(empty, long, long))
		}, true},
		"it is cancelled, and its job still runs": {func(run *record.Run) error { return run.MarkCancelled(1, record.Selection{}) }, false},
		"its record is damaged":                   {func(run *record.Run) error { return os.WriteFile(run.Dir+"/run.json", nil, 0o600) }, false},
	} {
		home := newHome(t, running)
		holder := queued(t, home, "holder")
		must(t, take(t, holder, root), test.happen(holder))
		if err := take(t, queued(t, home, "next"), root); (err == nil) != test.free {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAShellHasARootWhileItTrains(t *testing.T) {
	home := newHome(t, running)
	run := queued(t, home, "run")
	_, err := NewLook(t.Context()).ClaimForShell(home, "dead-shell", "9", "/shared/run")
	release, err2 := NewLook(t.Context()).ClaimForShell(home, "shell", "1", "/shared/run")
	must(t, err, err2)
	if taken, ok := errors.AsType[*TakenError](take(t, run, "/shared/run")); !ok || taken.ShellJob != "1" {
		t.Errorf("got %v", taken)
	}
	release()
	must(t, take(t, run, "/shared/run"))
}

func TestAJobWithADeadShellsIDHoldsNoRoot(t *testing.T) {
	home := newHome(t, fmt.Sprintf("echo '1|1|N/A|RUNNING|None|n1|p|N/A|N/A|N/A|0|(null)|%d|a.sh|'", time.Now().Add(time.Hour).Unix()))
	_, err := NewLook(t.Context()).ClaimForShell(home, "shell", "1", "/shared/run")
	must(t, err, NewLook(t.Context()).Check(home, "/shared/run"))
}

func TestOneLookTellsUnitsApart(t *testing.T) {
	home := newHome(t, "echo '1|1|1-2|RUNNING|None|n1|p|N/A|N/A|N/A|0|'"+everyRuns)
	run := &record.Run{ID: "sweep", Created: time.Now(), Stages: []record.Stage{{Sweep: plan.Sweep{{Name: "i", Values: []string{"0", "1", "2", "3"}}}}}}
	must(t, home.ClaimRun(run), run.ClaimRound(1), run.Save(),
		run.SaveRound(&record.Round{Number: 1, Complete: true, Submissions: []record.Submission{{Indexes: "0-3", Array: true, Job: "1"}}}))
	look := NewLook(t.Context())
	for index, live := range []bool{false, true, true, false} {
		root := fmt.Sprint("/shared/", index)
		must(t, look.Claim(run, record.Key{Index: index}, root))
		if _, taken := errors.AsType[*TakenError](look.Check(home, root)); taken != live {
			t.Errorf("point %d: taken is %v", index, taken)
		}
	}
}

func TestSilenceFromSlurmFreesNoRoot(t *testing.T) {
	home := newHome(t, "echo 'Unable to contact slurm controller' >&2; exit 1")
	must(t, take(t, queued(t, home, "holder"), "/shared/run"))
	if err := take(t, queued(t, home, "next"), "/shared/run"); !errors.Is(err, slurm.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestOneOfManyGetsTheRoot(t *testing.T) {
	home := newHome(t, running)
	var group sync.WaitGroup
	var winners atomic.Int32
	for i := range 8 {
		run := queued(t, home, fmt.Sprint("run", i))
		group.Go(func() {
			err := take(t, run, "/shared/run")
			if _, taken := errors.AsType[*TakenError](err); err == nil {
				winners.Add(1)
			} else if !taken {
				t.Error(err)
			}
		})
	}
	if group.Wait(); winners.Load() != 1 {
		t.Errorf("%d units have the root", winners.Load())
	}
}

func TestOf(t *testing.T) {
	work := &plan.Work{Launch: `{train: {command: [x]}, checkpoint: {root: "runs/{{lr}}", framework: hf}}`, Recovery: plan.Recovery{Checkpoints: true}}
	config, err := Of(work, placeholder.Values{Scalars: map[string]string{"lr": "2e-5"}}, "/work")
	if err != nil || config.Root != "/work/runs/2e-5" {
		t.Errorf("got %+v, %v", config, err)
	}
	if config, err := Of(&plan.Work{}, placeholder.Values{}, "/work"); config != nil || err != nil {
		t.Errorf("without checkpoints: %+v, %v", config, err)
	}
}

func TestADamagedHolderIsNamedWithAWayOut(t *testing.T) {
	home := newHome(t, "true")
	holder, root := queued(t, home, "a"), t.TempDir()
	must(t, take(t, holder, root), os.WriteFile(filepath.Join(holder.Dir, "run.json"), []byte("{"), 0o600))
	if err := take(t, queued(t, home, "b"), root); err == nil || !strings.Contains(err.Error(), "move "+holder.Dir+" away") {
		t.Errorf("got %v", err)
	}
}
