package status

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// notePause finds a unit paused that dispatch pause has marked, and that no job is working on. That command takes
// pending jobs out of the queue, which Slurm reports as a cancel. Only a cancel that a working supervisor has recorded,
// as ownCancel says, is known to be the user's.
func notePause(unit *Unit, round *record.Round, ownCancel bool) {
	if !round.Paused(unit.Key()) || round.Cancelled(unit.Key()) || ownCancel {
		return
	}
	if unit.State == Running {
		unit.Message = "being paused: it saves, and then gives its allocation up"
	} else if slices.Contains([]State{Pending, Cancelled}, unit.State) || unit.State == Unknown && unit.Done {
		unit.end(recovery.Pause(time.Time{}))
	}
}
