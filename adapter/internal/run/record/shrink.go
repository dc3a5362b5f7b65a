package record

import (
	"path/filepath"
	"slices"
	"time"
)

// Shrink is written by dispatch shrink once Slurm has taken memory back from a job.
type Shrink struct {
	Versioned
	Megabytes int64     `json:"megabytes"` // on each node
	Time      time.Time `json:"time"`
}

const shrinkFile = "shrink.json"

// SaveShrink writes shrink.json.
func (r *Run) SaveShrink(key Key, turn Turn, shrink *Shrink) error {
	return Write(filepath.Join(r.JobDir(key, turn), shrinkFile), shrink)
}

// Shrunk reports whether a job has less memory than it asked for.
func (r *Run) Shrunk(key Key, turn Turn) bool {
	names, _ := Names(r.JobDir(key, turn))
	return slices.Contains(names, shrinkFile)
}
