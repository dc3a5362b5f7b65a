package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/launcher/link"
)

func isUnusable(err error) bool {
	_, ok := errors.AsType[*UnusableError](err)
	return ok
}

func TestNothingIsMadeBeforeTheFirstSave(t *testing.T) {
	r := hfRoot(t)
	polls(t, r.Watch(r.resolves(Request{}, "")).Finish)
	if _, err := os.Stat(r.Root()); err == nil {
		t.Fatal("the root was made")
	}
	r.write("step-5", hfSave(5, 1))
	got := r.resolves(Request{}, "")
	polls(t, r.Watch(got).Finish)
	if entries, _ := os.ReadDir(r.Root()); len(entries) != 1 || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "step-5") {
		t.Errorf("the root holds %v; warnings: %q", entries, got.Warnings)
	}
}

func TestResolveSkipsTornSaves(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-100", hfSave(100, 2).with(tree{"optimizer.pt": tensors[:99]}))
	r.write("checkpoint-20", hfSave(20, 2).with(tree{"rng_state_1.pth": gone}))
	r.write("checkpoint-9", hfSave(9, 2))
	r.write("checkpoint-1", tree{"junk": ""})
	r.write("checkpoint-200.torn", hfSave(200, 2))
	before, err := os.Stat(r.at("checkpoint-9"))
	must(t, err)
	got := r.resolves(Request{WorldSize: 2}, "checkpoint-9", "checkpoint-100: optimizer.pt is truncated", "checkpoint-20: rng_state_1.pth is missing")
	if diff := cmp.Diff([]string{"--resume", r.at("checkpoint-9")}, got.Args); diff != "" {
		t.Error(diff)
	}
	if after, _ := os.Stat(r.at("checkpoint-9")); !after.ModTime().Equal(before.ModTime()) {
		t.Error("the save's folder was written to, which would upset Trainer's rotation")
	}
	r.config.ResumeFlag = "ckpt_path="
	if got, _ := r.Resolve(Request{}); len(got.Args) != 1 || got.Args[0] != "ckpt_path="+r.at("checkpoint-9") {
		t.Errorf("got %q", got.Args)
	}
}

func TestAPublishedSaveThatChangesIsCheckedAgain(t *testing.T) {
	for _, worldSize := range []int{0, 4} {
		r := hfRoot(t)
		r.write("checkpoint-10", hfSave(10, 4))
		r.resolves(Request{WorldSize: worldSize}, "checkpoint-10")
		r.resolves(Request{WorldSize: 2}, "checkpoint-10")
		r.write("checkpoint-10", tree{"rng_state_3.pth": gone})
		r.stops(Request{WorldSize: 3}, "rng_state_3.pth is missing")
		r.write("checkpoint-10", tree{"rng_state_3.pth": tensors, "README.md": "notes"})
		r.resolves(Request{}, "checkpoint-10")
	}
}

func TestAGuessDoesNotOutrankBetterEvidence(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-10", hfSave(10, 3))
	r.resolves(Request{}, "checkpoint-10")
	r.stops(Request{WorldSize: 4}, "the job has 4 ranks")
	_, err := r.Commit(r.at("checkpoint-10"), 0)
	must(t, err)
	r.resolves(Request{WorldSize: 4}, "checkpoint-10")
}

func TestAvoid(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-10", hfSave(10, 1))
	r.write("checkpoint-20", hfSave(20, 1))
	request := Request{Avoid: []link.Checkpoint{*r.resolves(Request{}, "checkpoint-20").Checkpoint}}
	request.Avoid = append(request.Avoid, *r.resolves(request, "checkpoint-10", "checkpoint-20: earlier attempts failed").Checkpoint)
	if warnings := r.resolves(request, "checkpoint-20").Warnings; len(warnings) != 1 {
		t.Errorf("with nothing to fall back to, the warnings are %q", warnings)
	}
	r.write("checkpoint-20", hfSave(20, 1))
	if warnings := r.resolves(request, "checkpoint-20").Warnings; len(warnings) != 0 {
		t.Errorf("a save that was made again is still avoided: %q", warnings)
	}
}

func TestAFlawedSaveStaysAvoidedWithNothingToFallBackTo(t *testing.T) {
	r := hfRoot(t)
	r.write("checkpoint-10", hfSave(10, 1))
	r.write("checkpoint-20", hfSave(20, 1))
	request := Request{Avoid: []link.Checkpoint{{Path: r.at("checkpoint-10")}, {Path: r.at("checkpoint-20"), Flaw: "the loss was NaN"}}}
	r.resolves(request, "checkpoint-10", "checkpoint-20: the loss was NaN")
}

func TestOnlyTheUnitsOwnTornFirstSaveIsPassedOver(t *testing.T) {
	r := hfRoot(t)
	own := Request{OwnSince: time.Now().Add(-time.Minute), Restarts: 1}
	r.write("checkpoint-10", tree{"config.json": "{}"})
	r.resolves(own, "", "checkpoint-10")
	r.stops(Request{}, "trainer_state.json is missing")
	r.stops(Request{OwnSince: r.clock.Add(time.Second)}, "no usable")
	r.write("checkpoint-20", tree{"config.json": "{}"})
	r.stops(own, "and 1 more")
	own.Restarts = 2
	r.resolves(own, "", "checkpoint-20", "checkpoint-10")

	r.write("checkpoint-20", hfSave(20, 1))
	r.resolves(own, "checkpoint-20")
	r.write("checkpoint-20", tree{"optimizer.pt": gone})
	r.stops(own, "optimizer.pt is missing")
}

func TestARequeuedScriptKnowsItsOwnTornSave(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(r.resolves(Request{Job: "17"}, ""))
	r.write("checkpoint-10", tree{"config.json": "{}"})
	polls(t, w.Poll)
	r.resolves(Request{Job: "17"}, "", "checkpoint-10")
	r.stops(Request{Job: "18"}, "no usable")
}

func TestCheckpointsThatVanishAreNotAFreshStart(t *testing.T) {
	r := hfRoot(t)
	elsewhere := r.Root() + "2/checkpoint-1"
	r.stops(Request{Restarts: 1, Saved: []string{elsewhere, r.at("checkpoint-1")}}, "is mounted")
	r.resolves(Request{Restarts: 1, Saved: []string{elsewhere}}, "")
}

func TestNoAnswerIsNotAVerdict(t *testing.T) {
	// A link to itself gives an error that says neither yes nor no, even to root.
	for _, name := range []string{"checkpoint-20/optimizer.pt", "checkpoint-20", ".dispatch", "."} {
		r := hfRoot(t)
		r.write("checkpoint-10", hfSave(10, 1))
		r.write("checkpoint-20", hfSave(20, 1))
		must(t, os.RemoveAll(r.at(name)))
		must(t, os.Symlink(r.at(name), r.at(name)))
		if got, err := r.Resolve(Request{}); err == nil || isUnusable(err) || got.Checkpoint != nil {
			t.Errorf("%s: got %+v and %v", name, got.Checkpoint, err)
		}
	}
	r := hfRoot(t)
	must(t, os.Symlink(filepath.Join(t.TempDir(), "unmounted"), r.Root()))
	if _, err := r.Resolve(Request{}); err == nil || isUnusable(err) {
		t.Errorf("behind a dangling link: got %v", err)
	}
}

func TestRecordsAreNotNeededToResume(t *testing.T) {
	for _, obstacle := range []tree{{".dispatch": "a file, so nothing can be written"}, {".dispatch/published/save=checkpoint-10.json": ""}} {
		r := hfRoot(t)
		r.write("checkpoint-10", hfSave(10, 1))
		r.write(".", obstacle)
		got := r.resolves(Request{}, "checkpoint-10")
		if _, blocked := obstacle[".dispatch"]; blocked != (len(got.Warnings) == 1) {
			t.Errorf("%v: warnings are %q", obstacle, got.Warnings)
		}
		w := r.Watch(got)
		r.write("checkpoint-20", hfSave(20, 1))
		polls(t, w.Poll, 20)
	}
}

func TestEnvironmentCarriesTheStore(t *testing.T) {
	r := hfRoot(t)
	name, value, _ := strings.Cut(r.Environment()[0], "=")
	store, err := FromEnvironment(func(asked string) string { return map[string]string{name: value}[asked] })
	if must(t, err); store.Root() != r.Root() || store.rule() != r.rule() {
		t.Errorf("got %+v", store)
	}
}

func BenchmarkResolveAmongAThousand(b *testing.B) {
	r := hfRoot(b)
	for step := range 1000 {
		r.write(fmt.Sprint("checkpoint-", step), hfSave(step, 8))
	}
	for b.Loop() {
		r.resolves(Request{WorldSize: 8, ReadOnly: true}, "checkpoint-999")
	}
}
