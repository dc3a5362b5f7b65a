package checkpoint

// These tests are of what a file system that several nodes share does differently from a local disk.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
)

func TestNoFileIsTouchedWhileTheMarkerIsAbsent(t *testing.T) {
	shard := tree{"shard.pt": tensors}
	for name, c := range map[string]struct {
		config       launchfile.Checkpoint
		save         string
		begun, ended tree // below the save
	}{
		"hf":        {launchfile.Checkpoint{Framework: "hf"}, "checkpoint-1", shard, hfSave(1, 1)},
		"dcp":       {launchfile.Checkpoint{Framework: "dcp"}, "step1", tree{"__0_0.distcp": "a"}, dcpSave()},
		"lightning": {launchfile.Checkpoint{Framework: "lightning"}, "step=1.ckpt", shard, dcpSave().with(tree{"meta.pt": tensors})},
		"glob":      {launchfile.Checkpoint{Framework: "generic", Complete: []string{"a/*.done"}}, "checkpoint-1", shard, tree{"a/0.done": ""}},
		"latest":    {launchfile.Checkpoint{Framework: "generic", Latest: "latest"}, "checkpoint-1", shard, tree{"../latest": "1"}},
		"manual":    {launchfile.Checkpoint{Framework: "manual"}, "checkpoint-1", shard, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, c.config)
			w := r.Watch(r.resolves(Request{}, ""))
			r.write(c.save, c.begun)
			polls(t, w.Poll)
			first := w.saves[c.save].save
			for i := range 100 {
				if i < 10 {
					r.write(c.save, tree{"more": strings.Repeat("x", i)})
				}
				polls(t, w.Poll)
			}
			if w.saves[c.save].save != first {
				t.Error("its files were looked at again")
			}
			if r.write(c.save, c.ended); c.ended == nil {
				_, err := r.Commit(r.at(c.save), 0)
				must(t, err)
			}
			if r.framework.traits().mustSettle {
				polls(t, w.Poll)
			}
			polls(t, w.Poll, 1)
		})
	}
}

func TestWatchWarnsOfAMarkerThatNeverComes(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Complete: []string{"DONE"}})
	w := r.Watch(r.resolves(Request{}, ""))
	r.write(".", tree{"checkpoint-1/done": "", "checkpoint-2/done": ""})
	var warnings []string
	for range 4 * stuckAfter {
		warnings = append(warnings, polls(t, w.Poll).Warnings...)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "DONE is missing") {
		t.Errorf("got %q", warnings)
	}
}

func TestAWriterWhoseClockIsAhead(t *testing.T) {
	for name, config := range map[string]launchfile.Checkpoint{
		"dcp":     {Framework: "dcp", Pattern: "last"},
		"generic": {Framework: "generic", Pattern: "last", Complete: []string{".metadata"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, config)
			w := r.Watch(r.resolves(Request{}, ""))
			writeAhead := func(files tree) {
				r.write("last", files)
				must(t, os.Chtimes(r.at("last/__1_0.distcp"), time.Time{}, r.clock.Add(3*time.Minute)))
			}
			for range 2 {
				writeAhead(dcpSave().with(tree{".metadata": gone}))
				polls(t, w.Poll)
				r.write("last", tree{".metadata": dcpIndex})
				polls(t, w.Finish, UnknownStep)
				r.resolves(Request{}, "last")
			}
			r.write("last", tree{"eval.json": "{}"})
			r.resolves(Request{}, "last")

			// The same times, but the marker is an earlier save's.
			writeAhead(tree{"__1_0.distcp": "cccc"})
			polls(t, w.Finish)
			r.stops(Request{}, "__1_0.distcp is newer than .metadata")
		})
	}
}

func TestAServerWhoseClockIsBehind(t *testing.T) {
	r := hfRoot(t)
	r.clock = time.Now().Add(-time.Hour)
	started := time.Now()
	w := r.Watch(r.resolves(Request{Job: "7", OwnSince: started}, ""))
	r.write("checkpoint-1", hfSave(1, 1).with(tree{hfState: gone}))
	r.stops(Request{Job: "8", OwnSince: started, Restarts: 1}, "no usable checkpoint") // nobody saw it begin
	polls(t, w.Poll)
	r.resolves(Request{Job: "8", OwnSince: started, Restarts: 1}, "", "checkpoint-1")
	r.stops(Request{Job: "9", OwnSince: time.Now().Add(time.Second), Restarts: 1}, "no usable checkpoint") // a later unit
}

func TestUnlistedLooksUpNothingThatIsMissing(t *testing.T) {
	top := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(top, "runs", "a"), 0o700))
	must(t, os.Symlink("nowhere", filepath.Join(top, "link")))
	for name, want := range map[string]bool{
		"runs/a": false, "runs/A": false, "runs/b": true, "new/deep/root": true, "link": false, "link/a": false, ".snapshot/a": false,
	} {
		var asked []string
		got := unlisted(filepath.Join(top, name), func(folder string) bool {
			asked = append(asked, folder)
			return strings.HasPrefix(folder, top)
		})
		if got != want || slices.Contains(asked, filepath.Join(top, "new")) {
			t.Errorf("%s: got %v after a look at %q, want %v", name, got, asked, want)
		}
	}
	if Unlisted(filepath.Join(top, "new")) != onNFS(top) {
		t.Error("a listing stands in for a lookup outside NFS")
	}
}

func TestWatchFindsARootThatIsMadeLater(t *testing.T) {
	r := hfRoot(t)
	w := r.Watch(Resolution{rootless: true})
	r.write("checkpoint-1", hfSave(1, 1))
	polls(t, w.Poll, 1)
}
