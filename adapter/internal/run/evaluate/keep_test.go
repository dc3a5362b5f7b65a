package evaluate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/link"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666))
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

// newUnit returns a unit, and its checkpoint root.
func newUnit(t *testing.T) (Unit, string) {
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, ".dispatch", "published"), 0o777))
	work := &plan.Work{OnCheckpoint: plan.OnCheckpoint{Every: 1, Backlog: 5, Script: "#!/bin/bash\n#SBATCH --nodes=1\n"}}
	run := &record.Run{ID: "run", Dir: filepath.Join(t.TempDir(), "runs", "run"), Stages: []record.Stage{{}}}
	must(t, os.MkdirAll(run.Dir, 0o700))
	return Unit{Run: run, Round: &record.Round{}, Work: work}, root
}

// kept keeps a save that has just been written, and returns its evaluation and the path that the command gets.
func kept(t *testing.T, u Unit, path string, step int64) (*record.Run, string) {
	t.Helper()
	must(t, u.Keep(t.Context(), Save{Checkpoint: link.Checkpoint{Path: path, Step: step, Time: time.Now()}}))
	all := open(u.Run, u.Key)
	return all[len(all)-1], all[len(all)-1].Evaluation.Values.Scalars["checkpoint"]
}

func TestANestedSaveWithLinksOutlastsItsFolder(t *testing.T) {
	u, root := newUnit(t)
	write(t, root+"/step-7/model/shards/0", "weights")
	write(t, root+"/blob", "shared")
	must(t, os.Symlink("../../blob", root+"/step-7/model/config"))
	run, path := kept(t, u, root+"/step-7/model", 7)
	original, _ := os.Stat(root + "/step-7/model/shards/0")
	if linked, _ := os.Stat(path + "/shards/0"); !os.SameFile(original, linked) {
		t.Error("it was copied, and takes room")
	}
	must(t, os.RemoveAll(root+"/step-7"), os.Remove(root+"/blob"), Check(run))
	holds(t, path+"/shards/0", "weights")
	holds(t, path+"/config", "shared")
	if run.Home() != u.Run.Home() || !strings.HasPrefix(run.TokenPrefix(), u.Run.TokenPrefix()) {
		t.Errorf("its home is %s, and its tokens start with %s", run.Home(), run.TokenPrefix())
	}

	write(t, path+"/results.json", "mine")
	must(t, release(run), release(run))
	holds(t, path+"/results.json", "mine")
	if entries, _ := os.ReadDir(path); len(entries) != 1 || len(open(u.Run, u.Key)) > 0 {
		t.Errorf("left are %v", entries)
	}
}

func TestASaveThatIsOverwrittenInPlaceIsCopied(t *testing.T) {
	u, root := newUnit(t)
	write(t, root+"/last.ckpt", "first")
	run, path := kept(t, u, root+"/last.ckpt", 7)
	write(t, root+"/last.ckpt", "second")
	holds(t, path, "first")
	must(t, Check(run), release(run))
	if _, err := os.Stat(run.Evaluation.Kept); err == nil {
		t.Error("its folder is left")
	}
	holds(t, root+"/last.ckpt", "second")
}

func TestAStepThatIsSavedAgainIsNotEvaluatedHalfWritten(t *testing.T) {
	u, root := newUnit(t)
	write(t, root+"/step-7/model", "weights")
	run, _ := kept(t, u, root+"/step-7", 7)
	write(t, root+"/step-7/model", "we")
	if err := Check(run); err == nil || !strings.Contains(err.Error(), "step-7/model") {
		t.Errorf("got %v", err)
	}
}

func TestASaveThatIsGoneOrReplacedIsSkippedOnce(t *testing.T) {
	u, root := newUnit(t)
	write(t, root+"/last.ckpt", "newer")
	for i, name := range []string{"step-7", "last.ckpt"} {
		save := Save{Checkpoint: link.Checkpoint{Path: filepath.Join(root, name), Step: 7, Time: time.Now().Add(time.Duration(i-2) * time.Hour)}}
		if err := u.Keep(t.Context(), save); !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		}
		must(t, u.Keep(t.Context(), save))
		if all := u.Run.Evaluations(u.Key); len(all) != i+1 || all[i].Evaluation.Skipped == "" || len(open(u.Run, u.Key)) > 0 {
			t.Errorf("%s: got %+v", name, all)
		}
	}
}

func TestAStoredEvaluationOpens(t *testing.T) {
	run := &record.Run{Dir: filepath.Join("..", "..", "..", "..", "testdata", "records", "evaluation-v1")}
	all := open(run, record.Key{})
	if len(all) != 1 {
		t.Fatalf("got %v", all)
	}
	var files manifest
	must(t, record.Read(filepath.Join(all[0].Dir, manifestFile), &files))
	e := all[0].Evaluation
	if e.Run != "train-k3f9ab" || e.Save.Step != 500 || e.Values.Scalars["step"] != "500" || !strings.HasPrefix(e.Kept, e.Root) ||
		len(files.Files) != 1 || files.Files[0] != (file{"checkpoint-500/model.safetensors", 4096, 1798515600000000000}) {
		t.Errorf("got %+v, %+v", e, files)
	}
}
