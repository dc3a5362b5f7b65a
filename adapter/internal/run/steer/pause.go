package steer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/change"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// Pause has the units save and leave the queue, and with them those that wait for them. It works while Slurm is away.
func (c Command) Pause(ctx context.Context) error {
	var state *status.Run
	var units []*status.Unit
	// An update may move units to a new round just before their markers are written.
	for marked := 0; ; {
		state = status.NewView(ctx).Run(c.Run, record.Selection{})
		if err := state.Damage(); err != nil {
			return err
		} else if len(state.Rounds) == marked {
			break
		}
		units, marked = withDependents(state, c.live(state), isLive), len(state.Rounds)
		for _, round := range state.Rounds {
			inRound := filter(units, func(unit *status.Unit) bool { return unit.Round == round.Number })
			if err := c.Run.MarkPaused(round.Number, keys(inRound)); err != nil {
				return fmt.Errorf("cannot record the pause: %w", err)
			}
		}
	}
	if len(units) == 0 {
		return exit.Usagef("nothing to pause: %s has ended", c.Wish.Part)
	}
	running := among(state.Holding(), set(units))
	queue.Nudge(ctx, state, running)
	if err := queue.Sweep(ctx, c.Run, false); err != nil {
		return exit.With(exit.Unavailable, fmt.Errorf("%w; %s is marked as paused, so its supervisors stop by themselves, and its queued jobs end as they start", err, names(state, units)))
	}
	if len(running) > 0 {
		c.Notef("pausing %s: it saves, and gives its allocation up; 'dispatch resume %s' goes on", names(state, units), c.Run.ID)
	} else {
		c.Notef("paused %s; 'dispatch resume %s' queues it again", names(state, units), c.Run.ID)
	}
	return nil
}

// Resume queues the paused units again, and those that wait for them.
func (c Command) Resume(ctx context.Context) error {
	state, err := c.awaitPause(ctx)
	if err != nil {
		return err
	}
	picked := set(withDependents(state, filter(c.live(state), isPaused), isPaused))
	paused := set(filter(state.Units, isPaused))
	waits := ""
	for _, unit := range state.Units { // one that needs a unit which stays paused stays paused too
		needed := status.Needed(c.Run, unit.Key())
		if i := slices.IndexFunc(needed, func(key record.Key) bool { return paused[key] && !picked[key] }); i >= 0 && picked[unit.Key()] {
			picked[unit.Key()], waits = false, fmt.Sprintf("%s needs %s, which is paused too; resume that", unit.ID, c.Run.UnitID(needed[i]))
		}
	}
	units := among(state.Units, picked)
	switch {
	case len(units) == 0 && waits != "":
		return exit.Usagef("%s", waits)
	case len(units) == 0:
		return exit.Usagef("nothing to resume: %s is not paused; 'dispatch retry %s' runs what has failed or was cancelled", c.Wish.Part, c.Run.ID)
	}
	if len(c.Wish.Sets) > 0 {
		if _, _, err := change.Make(ctx, c.Run, keys(filter(units, c.picks)), c.Wish, c.Notef); err != nil {
			return err
		}
	}
	return c.queueAgain(ctx, state, units)
}

// awaitPause returns the run's state once the picked units that are being paused have saved and stopped.
func (c Command) awaitPause(ctx context.Context) (*status.Run, error) {
	var pacer status.Pacer
	for told := false; ; told = true {
		state, err := c.look(ctx)
		if err != nil {
			return nil, err
		}
		stopping := filter(c.live(state), func(unit *status.Unit) bool {
			return unit.State != status.Paused && unit.Round > 0 && state.Rounds[unit.Round-1].Paused(unit.Key())
		})
		if len(stopping) == 0 {
			return state, nil
		} else if !told {
			c.Notef("waiting for %s, which is being paused, to stop", names(state, stopping))
		}
		watched := *state
		watched.Units = stopping
		for pacer.Looked(&watched); !pacer.Due(); {
			if !slurm.Pause(ctx, 200*time.Millisecond) {
				return nil, exit.With(exit.CtrlC, fmt.Errorf("interrupted; %s stays paused", c.Wish.Part))
			}
		}
	}
}
