package event

import (
	"time"

	"dispatch-slurm/launcher/link"
)

// SaveChosen says where the numbered attempt of a job with a checkpoint section of its own starts. Under launch train,
// a LauncherReported says that.
type SaveChosen struct {
	Attempt     int
	ResumedFrom *link.Checkpoint
	Skipped     []link.Skipped
	// Started is when the command starts, or zero if it cannot.
	Started time.Time
}

// SavesPublished holds saves of such an attempt that have become complete, oldest first.
type SavesPublished struct {
	Attempt int
	Saves   []link.Checkpoint
}
