package status

import (
	"math/rand/v2"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

const (
	// A supervisor that has written nothing for silentAfter has missed two heartbeats.
	silentAfter = 40 * time.Second
	// While no supervisor is writing, the time between two looks doubles from firstPause to lastPause.
	firstPause, lastPause = time.Second, time.Minute
)

// A Pacer tells a command that waits for a run when to take a new View, which costs the controller a query.
// It reads only records. While a supervisor goes on writing, the run cannot be done, and no look is due.
// The zero Pacer wants a look at once.
type Pacer struct {
	run *record.Run
	// open holds the units that were not done at the last look.
	open []*watchedUnit
	// orders counts the run's rounds and its cancelled units, so it changes with a retry or a cancel.
	orders int
	// next is when a look is due, and pause the time to the one after it.
	next  time.Time
	pause time.Duration
}

// watchedUnit is what a Pacer has seen of a unit's latest record.
type watchedUnit struct {
	key   record.Key
	round int
	// updated is the record's own time. changed is when it was seen to change, by this machine's clock.
	updated, changed time.Time
	// paused says that its final record is no news, and that only another command can change it.
	final, paused bool
}

// Looked takes note of a look that has found the run not done.
func (p *Pacer) Looked(state *Run) {
	known := map[record.Key]*watchedUnit{}
	for _, unit := range p.open {
		known[unit.key] = unit
	}
	p.run, p.open = state.Record, nil
	for _, unit := range state.Units {
		if unit.Done {
			continue
		}
		seen := known[unit.Key()]
		if seen == nil || seen.round != unit.Round {
			seen = &watchedUnit{key: unit.Key(), round: unit.Round}
			if job := unit.LastJob(); job != nil {
				seen.updated = job.Updated
			}
		}
		seen.final, seen.paused = false, unit.State == Paused
		p.open = append(p.open, seen)
	}
	p.orders = p.countOrders(state.Rounds)
	pause := max(p.pause, firstPause)
	// The jitter keeps commands that were started together from asking together.
	p.next, p.pause = time.Now().Add(pause+rand.N(pause/4)), min(2*pause, lastPause)
}

// Due reports whether it is time for a look.
func (p *Pacer) Due() bool {
	if p.run == nil {
		return true
	}
	if rounds, err := p.run.Rounds(); err == nil && p.countOrders(rounds) != p.orders {
		p.pause = 0
		return true
	}
	ended := 0
	for i, unit := range p.open {
		if unit.final {
			ended++
			continue
		}
		if unit.read(p.run) {
			// It is read first from now on, so that the other units of a sweep need not be read at all.
			p.open[0], p.open[i] = unit, p.open[0]
			p.hurry()
			return false
		}
		if unit.final {
			ended++
			p.hurry()
		}
	}
	return ended == len(p.open) || time.Now().After(p.next)
}

// hurry starts the pauses again. The first gives a next Slurm job the time to show itself in the records.
func (p *Pacer) hurry() { p.next, p.pause = time.Now().Add(firstPause), firstPause }

func (p *Pacer) countOrders(rounds []*record.Round) int {
	count := len(rounds)
	for _, unit := range p.open {
		if slices.ContainsFunc(rounds, func(round *record.Round) bool { return round.Number == unit.round && round.Cancelled(unit.key) }) {
			count++
		}
	}
	return count
}

// read reads the unit's records, and reports whether a supervisor is at work on it.
func (u *watchedUnit) read(run *record.Run) bool {
	jobs, _ := run.Jobs(u.key) // the next look reports any damage
	jobs = slices.DeleteFunc(jobs, func(job record.Job) bool { return job.Version == 0 || job.Turn.Round != u.round })
	if len(jobs) == 0 {
		return false
	}
	last := jobs[len(jobs)-1]
	if !last.Updated.Equal(u.updated) {
		u.updated, u.changed = last.Updated, time.Now()
	}
	u.final = last.Final != nil && !u.paused
	// A job that has an ending is in Slurm's hands, and may be killed before it writes again.
	return !u.final && last.Ending == nil && last.Lost == nil && time.Since(u.changed) < silentAfter
}
