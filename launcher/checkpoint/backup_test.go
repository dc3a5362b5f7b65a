package checkpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
)

var oneFile = launchfile.Checkpoint{Framework: "generic", Pattern: "ckpt.pt", Backup: true}

func numbered(n int) string { return torchZip(2, "iter_num", n) }

// attempt begins one, and lets it end when the test does.
func (r *root) attempt(request Request) (Resolution, *Watcher) {
	r.t.Helper()
	resolution, w, err := r.Begin(request)
	must(r.t, err)
	r.t.Cleanup(func() { ends(w) })
	return resolution, w
}

// ends returns the last warnings, when no copy is under way any more.
func ends(w *Watcher) []string {
	update, _ := w.Finish()
	if w.copier == nil {
		return update.Warnings
	}
	<-w.copier.done
	late, _ := w.Finish()
	return append(update.Warnings, late.Warnings...)
}

// keep publishes what has been written, and backs it up.
func (r *root) keep(name string) {
	r.t.Helper()
	r.resolves(Request{}, name)
	must(r.t, r.backUp(r.t.Context(), name))
}

func (r *root) holdsText(name, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(r.at(name)); err != nil || string(got) != want {
		r.t.Fatalf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func (r *root) glob(pattern string) []string {
	paths, err := filepath.Glob(r.at(pattern))
	must(r.t, err)
	return paths
}

func TestATornSaveGivesWayToItsBackup(t *testing.T) {
	r := newRoot(t, oneFile)
	_, w := r.attempt(Request{})
	for n := 1; n <= 3; n++ {
		r.write(".", tree{"ckpt.pt": numbered(n)})
		polls(t, w.Poll, UnknownStep)
	}
	third := r.resolves(Request{}, "ckpt.pt").Checkpoint
	ends(w)

	// The attempt that follows a restoration makes a new backup.
	for round := 1; round <= 2; round++ {
		r.write(".", tree{"ckpt.pt": numbered(4)[:100]})
		r.stops(Request{}, "truncated")
		if pending := r.PendingRestore(); !strings.Contains(pending, "will put its backup") {
			t.Errorf("got %q", pending)
		}
		got, w := r.attempt(Request{})
		if *got.Checkpoint != *third || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "is torn (the file is truncated), so its backup") {
			t.Fatalf("resumed from %+v with %q, want %+v", got.Checkpoint, got.Warnings, third)
		}
		r.holdsText("ckpt.pt", numbered(3))
		ends(w)
		if torn, copies := r.glob(".dispatch/torn-*"), r.glob(".dispatch/backup/copy-*"); len(torn) != round || len(copies) != 1 {
			t.Errorf("the torn saves are %q, and the copies %q", torn, copies)
		}
	}
}

func TestAFoldersBackup(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "accelerate", Pattern: "runs/last", Backup: true})
	r.write("runs/last", accelerateSave(2).with(tree{"unet/config.json": "{}"}))
	r.keep("runs/last")
	r.write("runs/last", tree{"model.safetensors": safetensors, "optimizer.bin": numbered(2)})
	got, _ := r.attempt(Request{WorldSize: 2})
	r.holdsText("runs/last/optimizer.bin", tensors)
	r.holdsText("runs/last/unet/config.json", "{}")
	if info, err := os.Stat(r.at("runs/last")); err != nil || info.Mode().Perm() != 0o700 || got.Checkpoint == nil {
		t.Errorf("got %v, %v and %+v", info, err, got)
	}
}

// midCopy is a context that acts when the copy of a file is about to begin.
type midCopy struct {
	context.Context
	act func() error
}

func (m midCopy) Err() error { return m.act() }

func TestAFailedCopyLeavesTheBackupAsItWas(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(*root) error
		want error
	}{
		"rewritten whole": {func(r *root) error { r.write(".", tree{"ckpt.pt": numbered(3)}); return nil }, errChanged},
		"cut short":       {func(r *root) error { r.write(".", tree{"ckpt.pt": ""}); return nil }, errChanged},
		"given up":        {func(*root) error { return context.Canceled }, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, oneFile)
			r.write(".", tree{"ckpt.pt": numbered(1)})
			r.keep("ckpt.pt")
			r.write(".", tree{"ckpt.pt": numbered(2)})
			r.resolves(Request{}, "ckpt.pt")
			if err := r.backUp(midCopy{t.Context(), func() error { return c.act(r) }}, "ckpt.pt"); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			if copies := r.glob(".dispatch/backup/copy-*"); len(copies) != 1 {
				t.Errorf("the copies are %q", copies)
			}
			r.write(".", tree{"ckpt.pt": ""})
			r.attempt(Request{})
			r.holdsText("ckpt.pt", numbered(1))
		})
	}
}

func TestADamagedBackupIsNotPutBack(t *testing.T) {
	r := newRoot(t, oneFile)
	r.write(".", tree{"ckpt.pt": numbered(1)})
	r.keep("ckpt.pt")
	must(t, os.Truncate(r.glob(".dispatch/backup/copy-*")[0], 50))
	r.write(".", tree{"ckpt.pt": "PK"})
	if got, _, err := r.Begin(Request{}); !isUnusable(err) || !strings.Contains(strings.Join(got.Warnings, ""), "its backup is of no use") {
		t.Errorf("got %v and %q", err, got.Warnings)
	}
	r.holdsText("ckpt.pt", "PK")
}

func TestASaveThatIsMissing(t *testing.T) {
	prepare := func(t *testing.T) *root {
		r := newRoot(t, oneFile)
		r.write(".", tree{"ckpt.pt": numbered(1)})
		r.keep("ckpt.pt")
		r.write(".", tree{"ckpt.pt": gone})
		return r
	}
	t.Run("the program removed it to write the next", func(t *testing.T) {
		r := prepare(t)
		r.attempt(Request{Saved: []string{r.at("ckpt.pt")}})
		r.holdsText("ckpt.pt", numbered(1))
	})
	t.Run("a restoration was cut short", func(t *testing.T) {
		r := prepare(t)
		b, err := r.readBackup()
		must(t, err)
		must(t, os.WriteFile(r.tornPath(b), nil, 0o600))
		r.attempt(Request{})
		r.holdsText("ckpt.pt", numbered(1))
	})
	t.Run("someone removed it to start afresh", func(t *testing.T) {
		r := prepare(t)
		own := Request{OwnSince: time.Now(), Restarts: 1}
		first, _ := r.attempt(Request{})
		r.write(".", tree{"ckpt.pt": "PK"})
		if second, _ := r.attempt(own); first.Checkpoint != nil || second.Checkpoint != nil {
			t.Errorf("the old run came back: %+v, %+v", first.Checkpoint, second.Checkpoint)
		}
	})
}

func TestABackupOutlivesRotation(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "accelerate", Backup: true})
	request := Request{Saved: []string{r.at("step_1")}}
	r.write("step_1", accelerateSave(1))
	r.keep("step_1")
	r.write(".", tree{"step_1": gone}.with(accelerateSave(1).under("step_2")))
	got, w := r.attempt(request)
	if ends(w); got.Checkpoint.Step != 2 || len(r.glob("step_*")) != 1 {
		t.Fatalf("a save that was rotated away came back: %+v", got)
	}
	r.write(".", tree{"step_2": gone, "step_3/model.safetensors": ""})
	if got, _ := r.attempt(request); got.Checkpoint.Step != 2 || len(got.Skipped) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestABackupThatCannotBeMadeWarnsOnce(t *testing.T) {
	r := newRoot(t, oneFile)
	r.write(".", tree{"elsewhere": numbered(1)})
	must(t, os.Symlink("elsewhere", r.at("ckpt.pt")))
	_, w := r.attempt(Request{})
	r.write(".", tree{"elsewhere": numbered(2)})
	warnings := append(polls(t, w.Poll, UnknownStep).Warnings, ends(w)...)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "it is a symbolic link") {
		t.Errorf("got %q", warnings)
	}
}

func TestAStoredBackupOpens(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "last", Complete: []string{"state.json"}, Backup: true})
	must(t, os.CopyFS(r.Root(), os.DirFS("../../testdata/records/backup")))
	// Git keeps no times.
	must(t, os.Chtimes(r.glob(".dispatch/backup/copy-*/state.json")[0], time.Time{}, time.Unix(1798515000, 0)))
	r.attempt(Request{})
	r.holdsText("last/state.json", "{\"step\": 3}\n")
}
