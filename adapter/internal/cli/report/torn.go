package report

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// lastIntactSave is for attempts that have ended with a torn save, which may have been written over a good one. It
// returns the time of their newest save that is still whole, or zero if there is none.
func lastIntactSave(attempts []record.Attempt) (saved time.Time, anyTorn bool) {
	var torn []string
	for _, attempt := range slices.Backward(attempts) {
		if !attempt.Progress.Started.IsZero() {
			if attempt.Ending != nil && attempt.Ending.Reason != record.Succeeded {
				torn = append(torn, attempt.Progress.Torn...)
			}
			break
		}
		for _, skipped := range attempt.Progress.Skipped {
			torn = append(torn, skipped.Path)
		}
	}
	for _, attempt := range attempts {
		for _, save := range attempt.Saves() {
			if !slices.Contains(torn, save.Path) && save.Time.After(saved) {
				saved = save.Time
			}
		}
	}
	return saved, len(torn) > 0
}
