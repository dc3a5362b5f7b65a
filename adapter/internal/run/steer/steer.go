// Package steer has what the user can do to a run between submit and its end: update, restart, pause and resume.
//
// Each writes to the run's folder first, and only then turns to Slurm. Whatever job slips past it finds the
// record when it starts.
package steer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/change"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/run/submit"
	"dispatch-slurm/adapter/internal/terminal"
)

// Command is one call of dispatch for some of a run's units.
type Command struct {
	Run   *record.Run
	Parts []record.Selection
	Wish  change.Wish
	Notef submit.Notef
}

// Check refuses a run whose supervisors could not follow the command.
func (c Command) Check() error {
	verb, typed := c.Wish.Command, c.Wish.Command
	if c.Wish.Command == "retry" {
		verb, typed = "change", "retry --set"
	}
	switch {
	case c.Run.Direct:
		return exit.Usagef("%s was handed to sbatch without dispatch submit, so dispatch cannot %s it; submit the job file", c.Run.ID, verb)
	case !c.Run.Steerable():
		return exit.Usagef("%s was submitted by an earlier dispatch, whose jobs know nothing of '%s'; cancel it and submit it again, which resumes from its newest checkpoint", c.Run.ID, typed)
	}
	return nil
}

func (c Command) picks(unit *status.Unit) bool {
	return slices.ContainsFunc(c.Parts, func(part record.Selection) bool { return c.Run.Picks(part, unit.Key()) })
}

// look returns the state of the whole run, which must be certain.
func (c Command) look(ctx context.Context) (*status.Run, error) {
	state := status.NewView(ctx).Run(c.Run, record.Selection{})
	if state.SlurmError != nil {
		return nil, exit.With(exit.Unavailable, state.SlurmError)
	}
	return state, state.Damage()
}

// live returns the picked units that have not ended, and have not been cancelled.
func (c Command) live(state *status.Run) []*status.Unit {
	return filter(state.Units, func(unit *status.Unit) bool { return c.picks(unit) && isLive(unit) })
}

func isLive(unit *status.Unit) bool { return !unit.Done && unit.State != status.Cancelled }

func isPaused(unit *status.Unit) bool { return unit.State == status.Paused }

func filter(units []*status.Unit, keep func(*status.Unit) bool) []*status.Unit {
	return slices.DeleteFunc(slices.Clone(units), func(unit *status.Unit) bool { return !keep(unit) })
}

func keys(units []*status.Unit) (all []record.Key) {
	for _, unit := range units {
		all = append(all, unit.Key())
	}
	return all
}

func set(units []*status.Unit) map[record.Key]bool {
	all := map[record.Key]bool{}
	for _, unit := range units {
		all[unit.Key()] = true
	}
	return all
}

// among returns those of the units that are in the set.
func among(units []*status.Unit, set map[record.Key]bool) []*status.Unit {
	return filter(units, func(unit *status.Unit) bool { return set[unit.Key()] })
}

// withDependents adds to the units those that need them, directly or through others, and that match.
func withDependents(state *status.Run, units []*status.Unit, matches func(*status.Unit) bool) []*status.Unit {
	picked := set(units)
	for _, unit := range state.Units { // a stage comes after those that it needs
		if matches(unit) && slices.ContainsFunc(status.Needed(state.Record, unit.Key()), func(key record.Key) bool { return picked[key] }) {
			picked[unit.Key()] = true
		}
	}
	return among(state.Units, picked)
}

// names puts units into words.
func names(state *status.Run, units []*status.Unit) string {
	switch {
	case len(units) == len(state.Units):
		return state.ID
	case len(units) == 1:
		return units[0].ID
	}
	return terminal.Count(len(units), "unit") + " of " + state.ID
}

// queueAgain gives units that no job is working on a new round, and takes their old jobs out of the queue. state was
// read before. A cancel or a pause that has come since then holds for the new round too.
func (c Command) queueAgain(ctx context.Context, state *status.Run, units []*status.Unit) error {
	if err := submit.Continue(ctx, state, set(units), c.Notef); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	rounds, err := c.Run.Rounds()
	if err != nil {
		return err
	}
	var old []string
	var cancelled []record.Selection
	var paused []record.Key
	for _, unit := range slices.Backward(units) {
		for _, job := range slices.Backward(unit.Queued) {
			old = append(old, job.ID)
		}
		switch round := rounds[unit.Round-1]; {
		case round.Cancelled(unit.Key()):
			cancelled = append(cancelled, record.Selection{Stage: &unit.Stage, Index: &unit.Index})
		case round.Paused(unit.Key()) && unit.State != status.Paused:
			paused = append(paused, unit.Key())
		}
	}
	queue.Mute(ctx, state, units...)
	if err := state.Client().Cancel(ctx, old...); err != nil {
		c.Notef("warning: the jobs that were queued before are still there, and will end as they start: %v", err)
	}
	if len(paused) > 0 {
		err = errors.Join(c.Run.MarkPaused(len(state.Rounds)+1, paused), queue.Sweep(ctx, c.Run, false))
	}
	if len(cancelled) > 0 {
		_, err := queue.Cancel(ctx, c.Run, cancelled...)
		return errors.Join(fmt.Errorf("%s was cancelled meanwhile", c.Run.ID), err)
	}
	return err
}

// Retry is submit.Retry with the command's changes for the picked units that it queues. The command has one part.
func (c Command) Retry(ctx context.Context) error {
	return submit.Retry(ctx, c.Run, c.Parts[0], c.Notef, func(units []*status.Unit) error {
		_, _, err := change.Make(ctx, c.Run, keys(filter(units, c.picks)), c.Wish, c.Notef)
		return err
	})
}
