package event

import (
	"time"

	"dispatch-slurm/launcher/checkpoint"
)

// SaveChosen says where the numbered attempt of a job with a checkpoint section of its own starts. Under launch train,
// a LauncherReported says that.
type SaveChosen struct {
	Attempt    int
	Resolution checkpoint.Resolution
	// Started is when the command starts, or zero if it cannot.
	Started time.Time
}

// SavesPublished holds what a look at the root of such an attempt has found.
type SavesPublished struct {
	Attempt int
	Update  checkpoint.Update
}
