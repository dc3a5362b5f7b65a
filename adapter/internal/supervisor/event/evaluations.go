package event

import "dispatch-slurm/launcher/link"

// SaveKept is the outcome of keeping a save for onCheckpoint. Err says why it is not evaluated.
type SaveKept struct {
	Save link.Checkpoint
	Err  error
}

// EvaluationsQueued is the outcome of a try at queueing the jobs for the saves that are kept.
type EvaluationsQueued struct{ Err error }
