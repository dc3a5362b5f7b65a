package clean

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/link"
)

var longAgo = time.Now().Add(-90 * 24 * time.Hour)

// A place is a home, and a Slurm that answers with the file "queue".
type place struct {
	*testing.T
	home  record.Home
	tools string
}

func newPlace(t *testing.T) place {
	p := place{t, record.Home(t.TempDir()), t.TempDir()}
	p.must(os.WriteFile(filepath.Join(p.tools, "squeue"), []byte("#!/bin/sh\nwhile read -r job; do echo \"$job\"; done <\"${0%/*}/queue\"\n"), 0o700))
	t.Setenv("PATH", p.tools)
	p.queue()
	return p
}

func (p place) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// queue takes jobs as "ID STATE COMMENT".
func (p place) queue(jobs ...string) {
	text := ""
	for _, job := range jobs {
		f := strings.Fields(job)
		text += strings.Join([]string{f[0], f[0], "N/A", f[1], "None", "", "batch", "0", "0", "0", "0", f[2], "\n"}, "|")
	}
	p.must(os.WriteFile(filepath.Join(p.tools, "queue"), []byte(text), 0o600))
}

func (p place) write(names ...string) {
	for _, name := range names {
		p.must(os.MkdirAll(filepath.Dir(p.home.Path(name)), 0o700))
		p.must(os.WriteFile(p.home.Path(name), nil, 0o600))
	}
}

// run records one that succeeded long ago, as far as change leaves it so.
func (p place) run(id string, change func(*record.Run, *record.Job)) *record.Run {
	run := &record.Run{ID: id, Name: id, Created: longAgo, Stages: []record.Stage{{Workdir: "/"}}}
	p.must(p.home.ClaimRun(run))
	job := &record.Job{Turn: record.Turn{Round: 1, Number: 1}, SlurmJob: "1", Worked: true, Updated: longAgo, Final: &record.Ending{Reason: record.Succeeded}}
	if change != nil {
		change(run, job)
	}
	submission := record.Submission{Indexes: "0", Job: job.SlurmJob, Array: len(run.Stages[0].Sweep) > 0}
	p.must(cmp.Or(run.Save(), run.ClaimRound(1), run.SaveRound(&record.Round{Number: 1, Created: longAgo, Complete: true, Submissions: []record.Submission{submission}})))
	p.must(cmp.Or(run.ClaimTurn(record.Key{}, job.Turn), record.Write(run.JobPath(record.Key{}, job.Turn), job)))
	p.write("runs/" + id + "/job.sbatch")
	return run
}

func (p place) clean(dryRun bool) *Result {
	p.Helper()
	result, err := Clean(p.Context(), p.home, Request{Before: time.Now().Add(-30 * 24 * time.Hour), DryRun: dryRun})
	p.must(err)
	return result
}

func (p place) files(dir string) (names []string) {
	p.must(fs.WalkDir(os.DirFS(p.home.Path(dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func (p place) same(what string, got []string, want ...string) {
	p.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (p place) names(dir string) []string {
	names, err := record.Names(p.home.Path(dir))
	p.must(err)
	return names
}

func TestWhichRunsStay(t *testing.T) {
	p := newPlace(t)
	p.run("old", nil)
	p.run("recent", func(_ *record.Run, job *record.Job) { job.Updated = time.Now() })
	p.run("cancelled-today", func(_ *record.Run, job *record.Job) {
		job.Final = &record.Ending{Reason: record.Cancelled, Time: time.Now()}
	})
	p.run("standby", nil)
	p.run("damaged", nil)
	p.write("runs/damaged/units/job.0/job-1.1/job.json", "runs/.DS_Store")
	p.must(p.run("retried", nil).ClaimRound(2))
	p.must(record.Write(p.home.Path("runs/retried/round-2/round.json"), &record.Round{Number: 2, Created: time.Now()}))
	p.run("host", nil)
	p.run("guest-host", func(run *record.Run, _ *record.Job) { run.Stages[0].Workdir = p.home.Path("runs/host/snapshot/tree") })
	p.run("live", func(run *record.Run, job *record.Job) {
		run.Stages[0].Workdir, job.SlurmJob, job.Final = p.home.Path("runs/guest-host"), "7", nil
	})
	p.queue("7 RUNNING dispatch:live:job.0:1.1", "8 COMPLETING dispatch:standby:job.0:1.2", "9 COMPLETED dispatch:old:job.0:1.1")

	before := p.files("runs")
	if result := p.clean(true); len(result.Runs) != 1 {
		t.Errorf("a dry run would remove %v", result.Runs)
	}
	p.same("after a dry run", p.files("runs"), before...)
	var kept []string
	for _, run := range p.clean(false).Kept {
		why, _, _ := strings.Cut(run.Why, " (")
		kept = append(kept, run.ID+": "+why)
	}
	p.same("kept", kept, "live: it is running", "standby: its Slurm job 8 is still in the queue", "damaged: its records cannot be read",
		"guest-host: live works in its folder", "host: guest-host works in its folder")
	p.same("files", p.files("runs"), slices.DeleteFunc(before, func(name string) bool { return strings.HasPrefix(name, "old/") })...)
}

func TestOnlyDispatchsFilesGo(t *testing.T) {
	p := newPlace(t)
	p.run("r", func(run *record.Run, job *record.Job) {
		run.Stages[0].Sweep = plan.Sweep{{Name: "x", Values: []string{"a"}}}
		job.Attempts = []record.Attempt{{Progress: link.Progress{Published: []link.Checkpoint{{Path: run.Dir + "/units/job.0/attempt-1/last.ckpt"}}}}}
	})
	theirs := []string{"model.pt", "output/train.log", "round-30/model.pt", "round-1/weights.json", "units/job.0/attempt-1/last.ckpt", "snapshot/tree/unlisted"}
	for _, name := range append([]string{"output/job-0.log", "round-1/cancel.job", "units/job.0/attempt-1/rank-0.log", "units/job.0/attempt-1/bin/srun"}, theirs...) {
		p.write("runs/r/" + name)
	}
	p.write("elsewhere/rank-0.log")
	p.must(os.Symlink(p.home.Path("elsewhere"), p.home.Path("runs/r/units/job.0/attempt-2")))

	if left := p.clean(false).Runs[0].Left; len(left) != len(theirs)+1 {
		t.Errorf("it says that it has left %q", left)
	}
	p.same("left", p.files("runs/r"), append(theirs, "units/job.0/attempt-2")...)
	p.same("behind a link", p.files("elsewhere"), "rank-0.log")
}

func TestTheLogsOfARoleGo(t *testing.T) {
	p := newPlace(t)
	p.run("r", nil)
	const attempt = "runs/r/units/job.0/attempt-1/"
	p.write(attempt+"step-critic/rank-0.log", attempt+"step-critic/stacks-0.txt", attempt+"step-critic/usage-node1.json", attempt+"step-100/model.pt")
	p.clean(false)
	p.same("folders", p.names(attempt), "step-100")
	p.same("files", p.files(attempt+"step-100"), "model.pt")
}

func TestTheNextCleanFinishesOneThatWasStopped(t *testing.T) {
	p := newPlace(t)
	run := p.run("r", nil)
	p.write("runs/r/output.log", "runs/being-submitted/job.sbatch")
	p.must(cmp.Or(run.ClaimRound(2), os.Rename(p.home.Path("runs/r/run.json"), p.home.Path("runs/r", removing))))
	p.clean(false)
	p.same("runs", p.names("runs"), "being-submitted")
}

func TestARetryThatCameFirstWins(t *testing.T) {
	p := newPlace(t)
	run := p.run("r", nil)
	state := status.NewView(t.Context()).Run(run, record.Selection{})
	p.must(run.ClaimRound(2))
	before := p.files("runs")
	if removed, err := remove(state, nil, false); removed != nil || err == nil {
		t.Errorf("got %v, %v", removed, err)
	}
	p.same("files", p.files("runs"), before...)
}

func TestWhichBinariesStay(t *testing.T) {
	p := newPlace(t)
	hash := func(digit string) string { return strings.Repeat(digit, 16) }
	unused, ofRun, ofShell, justUsed, crowded := hash("0"), hash("1"), hash("2"), hash("3"), hash("4")
	p.write("bin/" + crowded + "/notes")
	for _, name := range []string{unused, unused + ".77.removed", ofRun, ofShell, justUsed, crowded, "dispatch-1.0"} {
		if p.write("bin/" + name + "/dispatch"); name != justUsed {
			p.must(os.Chtimes(p.home.Path("bin", name), longAgo, longAgo))
		}
	}
	p.run("old", func(run *record.Run, _ *record.Job) { run.Binary = p.home.Path("bin", unused, "dispatch") })
	p.run("recent", func(run *record.Run, job *record.Job) {
		run.Binary, job.Updated = p.home.Path("bin", ofRun, "dispatch"), time.Now()
	})
	p.queue("5 PENDING dispatch:binary:" + ofShell + ":")

	p.write("runs/damaged/run.json")
	if result := p.clean(true); len(result.Binaries) > 0 {
		t.Errorf("a damaged run may need %q", result.Binaries)
	}
	p.must(os.RemoveAll(p.home.Path("runs/damaged")))
	p.clean(false)
	p.same("binaries", p.names("bin"), ofRun, ofShell, justUsed, crowded, "dispatch-1.0")

	// A submit has touched the folder after clean looked at it.
	if gone, err := removeBinary(p.home.Path("bin", justUsed)); gone || err != nil {
		t.Errorf("got %v, %v", gone, err)
	}
	p.same("the binary that is wanted", p.files("bin/"+justUsed), "dispatch")
}
