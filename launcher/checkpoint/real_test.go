//go:build slurm

package checkpoint

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
)

// TestRealSaves holds the rules against what the frameworks really write. It needs no cluster.
func TestRealSaves(t *testing.T) {
	out := t.TempDir()
	python := filepath.Join(cmp.Or(os.Getenv("DISPATCH_TEST_PYTHON"), "/opt/dispatch-test/python"), "bin/python")
	cmd := exec.CommandContext(t.Context(), python, "testdata/saves.py", out)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "HF_HUB_OFFLINE=1"), time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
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
