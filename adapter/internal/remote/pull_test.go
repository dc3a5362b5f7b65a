package remote

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
)

// submit sends the code and records the run "fit". It returns the folder in which its job would work.
func (p *pair) submit() string {
	p.says(p.send(uncut), "sending")
	run := &record.Run{ID: "fit-abc", Name: "fit", Created: time.Now(), Project: projectName(p.laptop), Stages: []record.Stage{{Workdir: p.cluster}}}
	check(p.t, p.home.ClaimRun(run))
	run.Snapshot = &record.Snapshot{}
	check(p.t, run.Save())
	listing, err := snapshot.List(p.t.Context(), p.cluster, 1<<20, nil)
	check(p.t, err)
	copied, err := listing.Take(p.t.Context(), run.Dir, func(int64) {})
	check(p.t, err)
	return copied.Dir()
}

func (p *pair) pullTo(to string, force bool, paths ...string) string {
	p.notes.Reset()
	s := p.connect(uncut)
	defer s.close()
	return p.told(p.pull(s, Pull{Run: "fit", Paths: paths, To: to, Force: force}))
}

func TestPull(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, "train.py=1")
	job := p.submit()
	p.says(p.pullTo(p.laptop, false), "no outputs yet")
	p.write(p.cluster, "out/a=1", "out/best=>a", "env/pyvenv.cfg=")
	p.write(job, "loss.csv=1")
	p.says(p.pullTo(p.laptop, false), "pulling 3 files")
	p.has(p.laptop, "loss.csv=1", "out/a=1", "out/best=>a", "train.py=1")
	p.says(p.pullTo(p.laptop, false), "nothing is new")
	// Were loss.csv sent back, the job could not return its own.
	p.says(p.send(uncut), "")

	p.write(job, "loss.csv=2")
	p.write(p.laptop, "out/a=mine")
	p.says(p.pullTo(p.laptop, false), "error: kept your newer out/a;")
	p.has(p.laptop, "loss.csv=2", "out/a=mine", "out/best=>a", "train.py=1")
	p.says(p.pullTo(p.laptop, true, "out/"), "pulling 1 file")

	elsewhere, scratch := filepath.Join(t.TempDir(), "new"), t.TempDir()
	p.write(scratch, "saves/9/w=1")
	p.says(p.pullTo(elsewhere, false, "./loss.csv", "out/best", scratch+"/saves", "../"+filepath.Base(scratch)+"/saves/9"), "pulling 4 files")
	p.has(elsewhere, "9/w=1", "loss.csv=2", "out/best=1", "saves/9/w=1")
	p.says(p.pullTo(elsewhere, false, "nothing"), "error: fit-abc has no nothing")
}

func TestPulledCodeCanBeEditedAndSent(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, "uv.lock=1")
	p.submit()
	p.write(p.cluster, "uv.lock=2")
	p.says(p.pullTo(p.laptop, false), "pulling 1 file")
	p.says(p.send(uncut), "")
	p.write(p.laptop, "uv.lock=3")
	p.says(p.send(uncut), "sending 1 file")
	p.has(p.cluster, "uv.lock=3")
}

func TestPullStaysInItsTarget(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, "train.py=1")
	p.submit()
	to, outside := t.TempDir(), t.TempDir()
	p.write(to, "out=>"+outside)
	p.write(p.cluster, "out/a=1", "up=>../x", "whole=1")
	p.says(p.pullTo(to, true), "error: left out what would lead outside")
	p.has(to, "out=>"+outside, "whole=1")
	p.has(outside)

	root, err := os.OpenRoot(to)
	check(t, err)
	defer root.Close()
	for _, f := range []snapshot.File{
		{Name: "../a"}, {Name: "/a"}, {Name: "logs/../../a"}, {Name: "logs/../unasked"}, {Name: "logs/.GIT/config"}, {Name: "unasked"},
		{Name: "logs/a", Mode: fs.ModeSymlink, Link: "/etc"}, {Name: "logs/a", Mode: fs.ModeNamedPipe},
	} {
		if chosen := (Pull{To: to, Paths: []string{"logs"}}).choose(root, []output{{File: f}}); len(chosen.unsafe) != 1 {
			t.Errorf("%+v is taken", f)
		}
	}
}
