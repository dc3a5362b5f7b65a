//go:build slurm && linux

package checkpoint

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/launcher/launchfile"
)

var (
	torchPrefix = cmp.Or(os.Getenv("DISPATCH_TEST_PYTHON"), "/opt/dispatch-test/python")
	jaxPrefix   = cmp.Or(os.Getenv("DISPATCH_TEST_JAX"), "/opt/dispatch-test/jax")
)

func python(t *testing.T, prefix string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), filepath.Join(prefix, "bin/python"), args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "HF_HUB_OFFLINE=1"), time.Second
	return cmd
}

// needsEachFile requires the fallback to be chosen while any one of the files of a save is away.
func needsEachFile(r *root, request Request, name, fallback string) {
	r.t.Helper()
	files, err := regularFiles(r.at(name), "", nil)
	if must(r.t, err); len(files) < 5 {
		r.t.Fatalf("%s holds only %q", name, files)
	}
	for _, f := range files {
		path, away := r.at(name+"/"+f), r.at("away")
		must(r.t, os.Rename(path, away))
		r.resolves(request, fallback, name)
		must(r.t, os.Rename(away, path))
	}
}

func TestRealOrbaxSaves(t *testing.T) {
	t.Parallel()
	r := newRoot(t, launchfile.Checkpoint{Framework: "orbax"})
	if output, err := python(t, jaxPrefix, "testdata/orbax_saves.py", r.Root()).CombinedOutput(); len(r.glob("4.orbax-checkpoint-tmp*")) != 1 {
		t.Fatalf("it was not killed in its fourth save: %v\n%s", err, output)
	}
	r.resolves(Request{}, "3")
	needsEachFile(r, Request{}, "3", "2")
	must(t, os.Rename(r.glob("4.orbax-checkpoint-tmp*")[0], r.at("4")))
	r.resolves(Request{}, "3", "4: it was never committed")
}

func TestBackupOnARealFullDisk(t *testing.T) {
	r := newRoot(t, oneFile)
	must(t, os.Mkdir(r.Root(), 0o700))
	must(t, unix.Mount("none", r.Root(), "tmpfs", 0, "size=4m"))
	t.Cleanup(func() { must(t, unix.Unmount(r.Root(), 0)) })
	large := func(n int) string { return torchZip(2, strings.Repeat("x", 1<<19), n) }
	fill := func() error {
		if err := os.WriteFile(r.at("filler"), make([]byte, 4<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Errorf("the disk did not fill: %v", err)
		}
		return nil
	}
	r.write(".", tree{"ckpt.pt": large(1)})
	r.keep("ckpt.pt")

	r.write(".", tree{"ckpt.pt": large(2)})
	r.resolves(Request{}, "ckpt.pt")
	if err := r.backUp(midCopy{t.Context(), fill}, "ckpt.pt"); !errors.Is(err, unix.ENOSPC) || len(r.glob(".dispatch/backup/copy-*")) != 1 {
		t.Errorf("a disk that filled in mid-copy gave %v, and left %q", err, r.glob(".dispatch/backup/*"))
	}
	_, w := r.attempt(Request{})
	if warnings := ends(w); len(warnings) != 1 || !strings.Contains(warnings[0], "the disk is nearly full") {
		t.Errorf("the warnings are %q", warnings)
	}

	r.write(".", tree{"ckpt.pt": large(3)[:100]})
	_ = fill()
	r.attempt(Request{})
	r.holdsText("ckpt.pt", large(1))
}

// TestRealSaves holds the rules against what the frameworks really write. It needs no cluster.
func TestRealSaves(t *testing.T) {
	out := t.TempDir()
	if output, err := python(t, torchPrefix, "testdata/saves.py", out).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	open := func(t *testing.T, folder, framework, pattern string) *root {
		store, err := Open(launchfile.Checkpoint{Root: filepath.Join(out, folder), Framework: framework, Pattern: pattern})
		must(t, err)
		return &root{store, t, time.Now()}
	}
	read := func(r *root, name string) string {
		content, err := os.ReadFile(r.at(name))
		must(r.t, err)
		return string(content)
	}
	cut := func(r *root, name string) {
		must(r.t, os.Truncate(r.at(name), int64(len(read(r, name))-1)))
	}

	t.Run("hf", func(t *testing.T) {
		r := open(t, "hf", "hf", "")
		entries, err := r.List(Request{WorldSize: 16})
		if must(t, err); len(entries) != 3 || entries[0].WorldSize != 2 || entries[0].Reason != "" {
			t.Fatalf("the saves should tell their own world size: %+v", entries)
		}
		catchesEveryTruncation(t, read(r, "checkpoint-3/model.safetensors"), checkSafetensors)
		catchesEveryTruncation(t, read(r, "checkpoint-3/optimizer.pt"), checkTorch)
		r.resolves(Request{}, "checkpoint-3")
		cut(r, "checkpoint-3/optimizer.pt")
		r.write("checkpoint-2", tree{"rng_state_1.pth": gone})
		r.resolves(Request{}, "checkpoint-1", "checkpoint-3: optimizer.pt is truncated", "checkpoint-2: rng_state_1.pth is missing")
	})

	t.Run("dcp", func(t *testing.T) {
		r := open(t, "dcp", "dcp", "")
		catchesEveryTruncation(t, read(r, "step-2/.metadata"), checkIndex)
		r.resolves(Request{}, "step-2")
		cut(r, "step-2/__1_0.distcp")
		r.resolves(Request{}, "step-1", "step-2: __1_0.distcp is truncated")
		r = open(t, "dcp-own", "dcp", "")
		r.resolves(Request{}, "step-1")
		r.write("step-1", tree{"__1.metadata": gone})
		r.stops(Request{}, "__1.metadata is missing")
	})

	t.Run("accelerate", func(t *testing.T) {
		const name = "checkpoints/checkpoint_"
		r := open(t, "accelerate", "accelerate", "")
		readOnly := Request{ReadOnly: true}
		r.resolves(readOnly, name+"1", name+"2: random_states_1.pkl is truncated")
		r.write(name+"2", tree{".": gone})
		needsEachFile(r, readOnly, name+"1", name+"0")
	})

	t.Run("lightning", func(t *testing.T) {
		const folder, weights = "lightning_logs/version_0/checkpoints/", "step=9.ckpt: the file has only weights"
		r := open(t, "lightning", "lightning", "")
		cut(r, folder+"epoch=0-step=4.ckpt")
		r.write(folder, tree{"last.ckpt": read(r, folder+"last.ckpt")})
		if got := r.resolves(Request{}, folder+"last.ckpt", weights); got.Checkpoint.Step != 4 {
			t.Errorf("got %+v", got.Checkpoint)
		}
		cut(r, folder+"last.ckpt")
		r.resolves(Request{}, folder+"epoch=0-step=2.ckpt", weights, folder+"last.ckpt: the file is truncated", folder+"epoch=0-step=4.ckpt")

		const bare = "ema.ckpt: the file has only weights"
		fabric := open(t, "fabric", "lightning", "")
		ema := tree{"ema.ckpt": read(fabric, "ema.ckpt")}
		fabric.write(".", ema)
		fabric.resolves(Request{}, "last.ckpt", bare)
		r.write(".", tree{"step=9.ckpt": gone, folder + "last.ckpt": gone, folder + "epoch=0-step=4.ckpt": gone}.with(ema))
		r.resolves(Request{}, folder+"epoch=0-step=2.ckpt", bare)
	})

	t.Run("torch.save", func(t *testing.T) {
		r := open(t, "generic", "generic", "{step}.pt")
		for _, name := range []string{"3.pt", "2.pt", "1.pt"} {
			r.resolves(Request{}, name, "4.pt: the file lacks some of its tensors")
			r.write(".", tree{name: gone})
		}
	})
}
