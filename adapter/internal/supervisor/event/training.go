package event

import "dispatch-slurm/launcher/progress"

// Trained says where the numbered attempt's training stands, by what it has printed.
type Trained struct {
	Attempt int
	Status  *progress.Status
}
