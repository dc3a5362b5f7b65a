package checkpoint

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"dispatch-slurm/launcher/launchfile"
)

// polls requires one poll to publish exactly these steps.
func polls(t testing.TB, poll func() (Update, error), steps ...int64) Update {
	t.Helper()
	update, err := poll()
	must(t, err)
	var got []int64
	for _, c := range update.Published {
		got = append(got, c.Step)
	}
	if !slices.Equal(got, steps) {
		t.Fatalf("published %v, want %v", got, steps)
	}
	return update
}

// Ranks write with no barrier between them, so the files can come in any order.
func TestASaveIsPublishedOnlyWithItsLastByte(t *testing.T) {
	files := hfSave(20, 3)
	delete(files, hfArgs)
	r := hfRoot(t)
	rapid.Check(t, func(rt *rapid.T) {
		r.write(".", tree{".": gone})
		w := r.Watch(r.resolves(Request{WorldSize: 3}, ""))
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(files))).Draw(rt, "order")[:3] {
			r.write("checkpoint-20", files.with(tree{name: gone}))
			polls(t, w.Finish)
			r.write("checkpoint-20", tree{name: files[name][:rapid.IntRange(0, len(files[name])-1).Draw(rt, "length")]})
			polls(t, w.Finish)
		}
	})
	w := r.Watch(Resolution{request: Request{WorldSize: 3}})
	r.write("checkpoint-20", files)
	polls(t, w.Poll, 20)
	polls(t, w.Finish)
}

func TestWatchReportsOnlyNewSaves(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-5", hfSave(5, 2))
	r.write("checkpoint-10", hfSave(10, 2))
	w := r.Watch(r.resolves(Request{WorldSize: 2}, "checkpoint-10"))
	polls(t, w.Poll)
	r.write("checkpoint-100", hfSave(100, 2))
	r.write("checkpoint-20", hfSave(20, 2))
	polls(t, w.Poll, 20, 100)
	r.write(".", tree{"checkpoint-10": gone, "checkpoint-20": gone})
	polls(t, w.Poll)
	if names, _ := r.publishedNames(); !slices.Equal(names, []string{"checkpoint-100"}) {
		t.Errorf("after a rotation there are records of %q", names)
	}
	r.resolves(Request{WorldSize: 16}, "checkpoint-100")
}

func TestTheWorldSizeOutlivesTheAttempt(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(r.resolves(Request{WorldSize: 4}, ""))
	r.write("checkpoint-10", hfSave(10, 3))
	polls(t, w.Poll)
	r.stops(Request{WorldSize: 3}, "rng_state_3.pth is missing")
}

func TestAnOldMarkerDoesNotCompleteANewSave(t *testing.T) {
	r := hfRoot(t)
	request := Request{WorldSize: 2}
	r.write("checkpoint-10", hfSave(10, 2))
	r.write("checkpoint-20", hfSave(20, 2).with(tree{"rng_state_1.pth": gone}))
	w := r.Watch(r.resolves(request, "checkpoint-10", "checkpoint-20"))
	r.write("checkpoint-20", tree{"rng_state_1.pth": tensors, "model.safetensors": safetensors})
	polls(t, w.Finish)
	for range 2 {
		w = r.Watch(r.resolves(request, "checkpoint-10", "checkpoint-20: it was being saved again"))
	}
	r.write("checkpoint-20", hfSave(20, 2))
	polls(t, w.Poll, 20)
	r.resolves(request, "checkpoint-20")
}

func TestAFileThatIsOverwrittenIsPublishedEachTime(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "lightning"})
	r.write(".", tree{"last.ckpt": lightningSave(1)})
	w := r.Watch(r.resolves(Request{}, "last.ckpt"))
	for step := 2; step < 5; step++ {
		for range 50 {
			polls(t, w.Poll)
		}
		r.write(".", tree{"last.ckpt": lightningSave(step)[:150]})
		polls(t, w.Poll)
		r.write(".", tree{"last.ckpt": lightningSave(step)})
		polls(t, w.Poll, int64(step))
	}
}

func TestAGenericSaveMustHoldStill(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Complete: []string{"state.pkl"}})
	w := r.Watch(r.resolves(Request{}, ""))
	for _, content := range []string{"a", "ab", "abc"} {
		r.write("checkpoint-1", tree{"state.pkl": content})
		polls(t, w.Poll)
	}
	polls(t, w.Poll, 1)
}

func TestWatchSeesACommit(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "manual"})
	w := r.Watch(r.resolves(Request{}, ""))
	for step, name := range []string{"checkpoint-0", "out/iter1"} {
		r.write(name, tree{"state": "a"})
		for range 50 {
			polls(t, w.Poll)
		}
		_, err := r.Commit(r.at(name), 0)
		must(t, err)
		polls(t, w.Poll, int64(step))
	}
}

func TestWatchWarnsOnceOfSavesThatCanNeverComplete(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(r.resolves(Request{}, ""))
	r.write("checkpoint-1", hfSave(1, 1).with(tree{"optimizer.pt": gone}))
	r.write("checkpoint-2", hfSave(2, 1).with(tree{"optimizer.pt": gone}))
	var warnings []string
	for range 50 {
		warnings = append(warnings, polls(t, w.Poll).Warnings...)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "checkpoint-1: optimizer.pt is missing") {
		t.Errorf("got %q", warnings)
	}
}

func TestWatchCatchesUpAfterAnError(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(r.resolves(Request{}, ""))
	r.write("checkpoint-1", hfSave(1, 1))
	loop := r.at("checkpoint-1/loop")
	must(t, os.Symlink(loop, loop))
	if update, err := w.Poll(); err == nil || len(update.Published) > 0 {
		t.Fatalf("got %+v and %v", update, err)
	}
	must(t, os.Remove(loop))
	polls(t, w.Poll, 1)
}

func TestSlotsThatTakeTurnsAreOrderedByTime(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "manual"})
	w := r.Watch(r.resolves(Request{}, ""))
	for _, name := range []string{"slot0", "slot1", "slot0"} {
		r.write(name, tree{"state": "a"})
		_, err := r.Commit(r.at(name), 0)
		must(t, err)
		polls(t, w.Finish, UnknownStep)
		r.resolves(Request{}, name)
	}
}

func TestAFreshCommitOutlivesASaveThatCannotBeSeenYet(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "manual"})
	w := r.Watch(r.resolves(Request{}, ""))
	for _, name := range []string{"step1", "step2"} {
		r.write(name, tree{"state": "a"})
		_, err := r.Commit(r.at(name), 0)
		must(t, err)
		must(t, os.Rename(r.at(name), r.at("hidden-"+name)))
	}
	must(t, os.Chtimes(r.recordPath(publishedFolder, "step1"), time.Time{}, time.Now().Add(-2*cacheTime)))
	polls(t, w.Poll)
	if names, _ := r.publishedNames(); !slices.Equal(names, []string{"step2"}) {
		t.Errorf("there are records of %q", names)
	}
	must(t, os.Rename(r.at("hidden-step2"), r.at("step2")))
	polls(t, w.Poll, 2)
}

func TestSavesThatNoPatternFindsAreNamed(t *testing.T) {
	for _, tt := range []struct {
		framework string
		files     tree
		want      string
	}{
		{"hf", hfSave(1, 1).under("out/checkpoint-1"), "holds out/checkpoint-1, which is not taken for a save"},
		{"hf", hfSave(1, 1).under("a/b/checkpoint-1"), "holds a/b/checkpoint-1,"},
		{"lightning", tree{"models/last.ckpt": tensors}, "holds models/last.ckpt,"},
		{"dcp", dcpSave().under("last"), "holds last,"},
		{"dcp", dcpSave(), "set checkpoint.root to the folder above"},
		{"hf", tree{"runs/Dec25_node1/events": "", "wandb/run-1/files/log": "", "data/train.bin": ""}, ""},
	} {
		r := newRoot(t, launchfile.Checkpoint{Framework: tt.framework})
		w, brief := r.Watch(r.resolves(Request{}, "")), r.Watch(r.resolves(Request{}, ""))
		r.write(".", tt.files)
		var running []string
		for range 3 * searchEvery {
			running = append(running, polls(t, w.Poll).Warnings...)
		}
		next := r.resolves(Request{}, "")
		for when, warnings := range map[string][]string{
			"while running": running,
			"at the end":    polls(t, brief.Finish).Warnings,
			"next time":     append(polls(t, r.Watch(next).Finish).Warnings, next.Warnings...),
		} {
			if len(warnings) != min(len(tt.want), 1) || !strings.Contains(strings.Join(warnings, ""), tt.want) {
				t.Errorf("%s: got %q, want %q", when, warnings, tt.want)
			}
		}
	}
}
