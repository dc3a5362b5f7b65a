package status

import (
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// mostCheckpointWarnings bounds them, since a root that changes with each Slurm job brings a new one each time.
const mostCheckpointWarnings = 5

// checkpointWarnings returns what a unit's attempts have warned of about its saves, oldest first. Unlike a Slurm job's
// own warnings, they concern the result, and so outlast their job.
func checkpointWarnings(jobs []record.Job) []string {
	var warnings []string
	for _, attempt := range recovery.Attempts(jobs) {
		for _, warning := range attempt.Progress.Warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	if len(warnings) > mostCheckpointWarnings {
		warnings = slices.Delete(warnings, 2, 2+len(warnings)-mostCheckpointWarnings) // keeps the first and the latest
	}
	return warnings
}
