package event

import (
	"time"

	"dispatch-slurm/launcher/stacks"
)

// Advanced says that the numbered attempt's command has printed something other than a repetition.
type Advanced struct {
	Attempt int
	// HasStep says that a step can be read from its output.
	HasStep bool
}

// StacksTaken is the outcome of a look at an attempt that has stalled.
type StacksTaken struct {
	Attempt int
	// Asked is when the look began.
	Asked time.Time
	Look  stacks.Look
	// Err is set if no node answered.
	Err error
	// HasSave says that a save of the attempt's is still as it was when it was found complete.
	HasSave bool
}
