package launchfile

import (
	"time"

	"dispatch-slurm/launcher/yamlfile"
)

// Hangs is what a hangTimeout asks for.
type Hangs int

// The kinds of hangTimeout.
const (
	AutoHangs Hangs = iota
	NoHangs
	TimedHangs
)

// HangsOf reads a hangTimeout, which may be nil. A value that is not yet known may turn out to be a duration.
func HangsOf(n *yamlfile.Node) Hangs {
	if n == nil || n.Text == "auto" {
		return AutoHangs
	}
	if duration, err := yamlfile.ParseDuration(n.Text); n.Text == "off" || err == nil && duration == 0 {
		return NoHangs
	}
	return TimedHangs
}

// CheckStallAfter reports a stallAfter that every program would exceed.
func CheckStallAfter(limit time.Duration, at yamlfile.Position, report *yamlfile.Report) {
	if limit < time.Second {
		report.Errorf(at, "a stallAfter of %v would take every pause for a stall; use 1s or more, or hangTimeout: off", limit)
	}
}
