package checkpoint

import (
	"context"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/launcher/launchfile"
)

func TestWhichSavesAreBeingWritten(t *testing.T) {
	zips := launchfile.Checkpoint{Framework: "generic", Pattern: "*.pt"}
	unchecked := launchfile.Checkpoint{Framework: "generic", Complete: []string{"state"}}
	for name, c := range map[string]struct {
		config        launchfile.Checkpoint
		before, after tree
		// lasts is how long it counts as being written, if it stays as it is.
		lasts time.Duration
	}{
		"no root":            {zips, nil, nil, 0},
		"untouched":          {zips, tree{"a.pt": tensors}, nil, 0},
		"torn long ago":      {zips, tree{"a.pt": tensors, "b.pt": "PK"}, nil, 0},
		"finished":           {zips, tree{"a.pt": tensors}, tree{"a.pt": numbered(1)}, 0},
		"emptied":            {zips, tree{"a.pt": tensors}, tree{"a.pt": ""}, stallTime},
		"first":              {zips, nil, tree{"a.pt": tensors[:99]}, stallTime},
		"without its marker": {unchecked, nil, tree{"checkpoint-1/other": "a"}, stallTime},
		"perhaps finished":   {unchecked, nil, tree{"checkpoint-1/state": "a"}, settleTime},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, c.config)
			r.write(".", c.before)
			_, w := r.attempt(Request{})
			r.write(".", c.after)
			sightings, now := map[string]sighting{}, time.Now()
			for _, after := range []time.Duration{0, settleTime / 2, settleTime, stallTime - 1, stallTime} {
				if got := w.beingWritten(sightings, now.Add(after)) != nil; got != (after < c.lasts) {
					t.Errorf("after %v, being written is %v", after, got)
				}
			}
		})
	}
}

func TestWhenAFilesTimeIsBelieved(t *testing.T) {
	for name, c := range map[string]struct{ lastPoll, modified, now, want int64 }{ // in milliseconds
		"between the polls":                       {9970, 10300, 10970, 10300},
		"a clock that is behind":                  {9970, 9900, 10470, 10470},
		"a clock that is ahead":                   {9970, 11300, 10970, 10970},
		"whole seconds":                           {9970, 10000, 10970, 10970},
		"a clock that is behind, and a late poll": {4970, 5950, 10970, 10970},
	} {
		got := whenChanged(time.UnixMilli(c.modified), time.UnixMilli(c.lastPoll), time.UnixMilli(c.now))
		if got.UnixMilli() != c.want {
			t.Errorf("%s: it is dated %d, want %d", name, got.UnixMilli(), c.want)
		}
	}
}

func TestASlowSaveIsWaitedForWhileItGrows(t *testing.T) {
	r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "ckpt.pt"})
	r.clock = time.Now().Add(-time.Hour) // the file server's
	_, w := r.attempt(Request{})
	sightings, now := map[string]sighting{}, time.Now()
	for size := range 5 {
		r.write(".", tree{"ckpt.pt": tensors[:size]})
		if w.beingWritten(sightings, now.Add(time.Duration(size)*stallTime)) == nil {
			t.Fatalf("gave up at %d bytes", size)
		}
	}
}

func TestAwaitSaveEnds(t *testing.T) {
	for name, c := range map[string]struct {
		grace time.Duration
		then  func(r *root, cancel func())
	}{
		"with the save":    {time.Hour, func(r *root, _ func()) { r.write(".", tree{"ckpt.pt": tensors}) }},
		"with the attempt": {time.Hour, func(_ *root, cancel func()) { cancel() }},
		"with the grace":   {time.Second / 2, func(*root, func()) {}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t, launchfile.Checkpoint{Framework: "generic", Pattern: "ckpt.pt"})
			_, w := r.attempt(Request{})
			r.write(".", tree{"ckpt.pt": "PK"})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			began, noted := time.Now(), ""
			w.AwaitSave(ctx, c.grace, func(note string) { noted = note; c.then(r, cancel) })
			if took := time.Since(began); took >= stallTime || c.grace == time.Hour && !strings.Contains(noted, "ckpt.pt is being written") {
				t.Errorf("it took %v, and said %q", took, noted)
			}
		})
	}
}
