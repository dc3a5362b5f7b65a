package plan

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// SlurmTime returns the limit that Slurm makes of text, which is whole minutes, or 0 for no limit.
func SlurmTime(text string) (time.Duration, bool) {
	if strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") {
		return 0, true
	}
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	days, clock, hasDays := strings.Cut(text, "-")
	parts := strings.Split(text, ":")
	switch {
	case hasDays:
		parts = append([]string{days}, strings.Split(clock, ":")...)
	case len(parts) == 3:
		units = units[1:]
	default:
		units = units[2:]
	}
	if len(parts) > len(units) {
		return 0, false
	}
	var limit time.Duration
	for i, part := range parts {
		count, err := strconv.ParseUint(part, 10, 32)
		// Ten years is far from overflow, and beyond any cluster's life.
		if err != nil || time.Duration(count) > 10*366*24*time.Hour/units[i] {
			return 0, false
		}
		limit += time.Duration(count) * units[i]
	}
	return (limit + time.Minute - 1).Truncate(time.Minute), true
}

// Saves reports whether the command is asked to save before its Slurm job ends. One that could not go on
// afterwards is left to use all of its time.
func (w *Work) Saves() bool {
	return w.Signal.Grace > 0 && (w.Recovery.Checkpoints || w.Recovery.ContinuesOn("time-limit") || w.Signal.Explicit || w.Signal.Name != "TERM")
}

// ContinuesOn reports whether a further Slurm job may follow one that ends for a reason, while the budgets last.
func (r Recovery) ContinuesOn(reason string) bool {
	return r.MaxJobs > 1 && (len(r.ContinueOn) == 0 || slices.Contains(r.ContinueOn, reason))
}
