package record

import (
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/slurm"
)

// marker is what a cancel's marker holds. Its name alone cancels, and it may be empty.
type marker struct {
	Versioned
	// Skipped holds, by stage, the ranges of the points that had been skipped before the cancel.
	Skipped map[string]string `json:"skipped,omitempty"`
	// Alone says that the cancel named one stage, and so none that it needs.
	Alone bool `json:"alone,omitempty"`

	skipped map[Key]bool
}

// MarkCancelled records that the selected units of a round must not run again, and which units were skipped already.
func (r *Run) MarkCancelled(round int, selection Selection, skipped ...Key) error {
	names := []string{"cancel"}
	if selection != (Selection{}) {
		names = nil
		for _, stage := range r.Stages {
			switch {
			case !r.picksStage(selection, stage.Name):
			case selection.Points != nil:
				for key := range selection.Points.Keys {
					if key.Stage == stage.Name {
						names = append(names, "cancel."+key.String())
					}
				}
			case selection.Index == nil:
				names = append(names, "cancel."+FileName(stage.Name))
			default:
				names = append(names, "cancel."+Key{stage.Name, *selection.Index}.String())
			}
		}
	}
	indexes := map[string][]int{}
	for _, key := range skipped {
		indexes[key.Stage] = append(indexes[key.Stage], key.Index)
	}
	m := &marker{Skipped: map[string]string{}, Alone: selection.Stage != nil}
	for stage, points := range indexes {
		m.Skipped[stage] = slurm.FormatRanges(slices.Sorted(slices.Values(points)))
	}
	for _, name := range names {
		// An empty file can usually be made on a full disk.
		if path := filepath.Join(r.roundDir(round), name); Write(path, m) != nil {
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

func cancelNames(key Key) []string {
	return []string{"cancel", "cancel." + FileName(key.Stage), "cancel." + key.String()}
}

// Cancelled looks for a unit's marker, and reads nothing else.
func (r *Run) Cancelled(round int, key Key) bool {
	cancelled, _ := r.Marked(round, key)
	return cancelled
}

// Cancelled reports whether a marker covers the unit.
func (r *Round) Cancelled(key Key) bool {
	return len(r.markers) > 0 && slices.ContainsFunc(cancelNames(key), r.hasMarker)
}

// StageCancelled reports whether one marker covers all of a stage.
func (r *Round) StageCancelled(stage string) bool {
	return r.AllCancelled() || r.hasMarker("cancel."+FileName(stage))
}

// AllCancelled reports whether one marker covers the whole run.
func (r *Round) AllCancelled() bool { return r.hasMarker("cancel") }

func (r *Round) hasMarker(name string) bool { return r.markers[name] != nil }

// CancelledFirst reports whether a cancel reached the unit before it was skipped. If what it needs was
// cancelled with it, it counts as skipped.
func (r *Run) CancelledFirst(round *Round, key Key, skip *Ending) bool {
	return len(round.markers) > 0 && slices.ContainsFunc(cancelNames(key), func(name string) bool {
		m := round.markers[name]
		if m == nil {
			return false
		} else if m.skipped == nil {
			m.skipped = map[Key]bool{}
			_ = Read(filepath.Join(r.roundDir(round.Number), name), m) // an empty one has no version
			for stage, ranges := range m.Skipped {
				for _, index := range slurm.ParseRanges(ranges) {
					m.skipped[Key{stage, index}] = true
				}
			}
		}
		return m.Version > 0 && !m.skipped[key] && (m.Alone || skip.Origin != Cancelled)
	})
}
