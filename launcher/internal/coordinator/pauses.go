package coordinator

import (
	"fmt"
	"slices"
	"time"
)

// A pause is a time for which this process did not run, as when Slurm suspends the job.
type pause struct {
	end    time.Time
	length time.Duration
}

// forgivePause moves every timeout on if this process has just been paused. That time is nobody's silence:
// the agents were paused too, or their beats are waiting to be read. It must come before any event is handled.
func (c *coordinator) forgivePause(now time.Time) {
	length := now.Sub(c.awake) - margin
	c.awake = now
	if length <= 0 {
		return
	}
	c.pauses = slices.DeleteFunc(c.pauses, func(p pause) bool { return p.end.Before(c.lastActivity()) })
	c.pauses = append(c.pauses, pause{now, length})
	c.begun, c.lastJoin = c.begun.Add(length), c.lastJoin.Add(length)
	for _, n := range c.nodes {
		n.heard = n.heard.Add(length)
	}
	if !c.until.IsZero() && c.phase < killing {
		c.until = c.until.Add(length)
		c.deadline.Reset(c.until.Sub(now))
	}
	// Gang scheduling suspends a job every minute or so.
	if length+margin > c.Config.Train.Lease && !c.notedPause {
		c.notedPause = true
		c.Note(fmt.Sprintf("the launcher did not run for %v, as when a job is suspended; such time counts towards no timeout",
			(length + margin).Round(time.Second)))
	}
}

// lastActivity returns when the workers last started, printed or saved.
func (c *coordinator) lastActivity() time.Time {
	return slices.MaxFunc([]time.Time{c.progress.Started, c.progress.LastOutput, c.lastSave}, time.Time.Compare)
}

// ranBetween returns the time from one moment to a later one, less the pauses that have ended since the first.
func (c *coordinator) ranBetween(from, to time.Time) time.Duration {
	ran := to.Sub(from)
	for _, p := range c.pauses {
		if p.end.After(from) {
			ran -= p.length
		}
	}
	return ran
}
