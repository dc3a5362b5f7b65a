package event

import (
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// PolicyRead is the unit's recovery section as of the numbered change, or later.
type PolicyRead struct {
	Change int
	Policy plan.Recovery
	Err    error
}

// StandbyAmended is the outcome of a try at giving the standby the run's changes up to the numbered one.
type StandbyAmended struct {
	Change int
	Err    error
	// NeedsNewJob says that it could not be changed in place. Replacement is then the try at queueing another.
	NeedsNewJob bool
	Replacement StandbyQueued
}

// CodeSeen is the state of workdir's repository at the start of the numbered attempt.
type CodeSeen struct {
	Attempt int
	Code    record.Code
}
