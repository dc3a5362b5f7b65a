package record

import (
	"os"
	"path/filepath"
	"slices"
)

// A pause's marker is an empty file beside those of cancels. It holds for its round, and resume starts another.

func pauseNames(key Key) []string {
	return []string{"pause." + FileName(key.Stage), "pause." + key.String()}
}

// MarkPaused records that units of a round must stop, and not start again.
func (r *Run) MarkPaused(round int, keys []Key) error {
	marked := map[string]int{}
	for _, key := range keys {
		marked[key.Stage]++
	}
	var names []string
	for _, key := range keys {
		if wholeStage := marked[key.Stage] == r.Stage(key.Stage).Sweep.Size(); wholeStage {
			names = append(names, pauseNames(key)[0])
		} else {
			names = append(names, pauseNames(key)[1])
		}
	}
	for _, name := range slices.Compact(names) {
		if err := os.WriteFile(filepath.Join(r.roundDir(round), name), nil, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Marked looks for a unit's markers, and reads nothing else.
func (r *Run) Marked(round int, key Key) (cancelled, paused bool) {
	names, _ := Names(r.roundDir(round))
	listed := func(name string) bool { return slices.Contains(names, name) }
	return slices.ContainsFunc(cancelNames(key), listed), slices.ContainsFunc(pauseNames(key), listed)
}

// Paused reports whether a pause's marker covers the unit.
func (r *Round) Paused(key Key) bool {
	return len(r.markers) > 0 && slices.ContainsFunc(pauseNames(key), r.hasMarker)
}
