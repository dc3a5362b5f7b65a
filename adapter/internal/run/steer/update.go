package steer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/change"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// Update changes the queued and later jobs of the units, and interrupts nothing.
func (c Command) Update(ctx context.Context) error {
	state, err := c.look(ctx)
	if err != nil {
		return err
	}
	units := c.live(state)
	if len(units) == 0 {
		return exit.Usagef("nothing to update: %s has ended; 'dispatch retry %s --set ...' runs what failed with other values", c.Wish.Part, c.Run.ID)
	}
	state, changed, err := c.apply(ctx, units)
	switch {
	case err != nil:
		return err
	case len(changed) == 0:
		c.Notef("nothing to change: %s has these values already, or makes no use of them", c.Wish.Part)
		return nil
	}
	if running := among(changed, set(state.Holding())); len(running) > 0 {
		queue.Nudge(ctx, state, running)
		c.Notef("%s is running: new budgets apply at once, and the rest from its next Slurm job; 'dispatch restart' brings new values now, and 'pause' and 'resume' new resources", names(state, running))
	}
	if paused := filter(changed, isPaused); len(paused) > 0 {
		c.Notef("%s is paused, and gets the new values when it is resumed", names(state, paused))
	}
	return nil
}

// Restart has the running units save, and start again in their allocations. Those that wait get the same changes.
func (c Command) Restart(ctx context.Context) error {
	state, err := c.look(ctx)
	if err != nil {
		return err
	}
	running := filter(state.Holding(), func(unit *status.Unit) bool { return c.picks(unit) && restartable(unit) })
	if len(running) == 0 {
		return exit.Usagef("nothing to restart: no job is working on %s; 'dispatch update' changes what is queued, 'dispatch resume' what is paused, and 'dispatch retry' what has failed", c.Wish.Part)
	}
	changes, err := c.Run.Changes()
	if err != nil {
		return err
	}
	c.Wish.NewCode = true
	c.Wish.Check = func(key record.Key, options plan.Options) error {
		i := slices.IndexFunc(running, func(unit *status.Unit) bool { return unit.Key() == key })
		if i < 0 {
			return nil
		}
		started := c.Run.As(changes.UpTo(running[i].LastJob().Change), key)
		if shape := queue.Reshaped(started.Stage(key.Stage).Options, options); len(shape) > 0 {
			return exit.Usagef("a new %s needs a new allocation, and a restart keeps this one; use 'dispatch pause' and then 'dispatch resume --set ...'", strings.Join(shape, ", "))
		}
		return nil
	}
	since, _, err := c.apply(ctx, c.live(state))
	if err != nil {
		return err
	}
	// A snapshot takes time. A job that has started meanwhile lacks the change too, and one that has ended needs nothing.
	if since != nil {
		state, running = since, filter(since.Holding(), func(unit *status.Unit) bool {
			job := unit.LastJob()
			return c.picks(unit) && isLive(unit) && job.Ending == nil && job.Change < since.Changes.Latest()
		})
	}
	if err := queue.Ask(context.WithoutCancel(ctx), state, running, record.Restart); err != nil {
		return err
	}
	c.Notef("restarting %s: it gets the save signal, and then starts again in the same allocation", names(state, running))
	return nil
}

func restartable(unit *status.Unit) bool {
	job := unit.LastJob()
	return isLive(unit) && job.Worked && job.Ending == nil
}

// apply records the command's change, and brings it to the jobs that are queued. It returns the state that it has
// found afterwards, and the units that have changed.
func (c Command) apply(ctx context.Context, units []*status.Unit) (*status.Run, []*status.Unit, error) {
	before, after, err := change.Make(ctx, c.Run, keys(units), c.Wish, c.Notef)
	if err != nil || after.Latest() == before.Latest() {
		return nil, nil, err
	}
	ctx = context.WithoutCancel(ctx)
	state, err := c.look(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("the change is recorded, but a job that is queued already keeps its resources: %w", err)
	}
	changed := filter(state.Units, func(unit *status.Unit) bool {
		return isLive(unit) && c.Run.As(after, unit.Key()).Change() == after.Latest()
	})
	var kept, stale []*status.Unit
	var causes []string
	for _, unit := range changed {
		from, to := c.Run.As(before, unit.Key()).Stage(unit.Stage), c.Run.As(after, unit.Key()).Stage(unit.Stage)
		settings, rigid := queue.Amendments(from.Options, to.Options)
		if len(rigid) > 0 {
			rigid = []string{"Slurm cannot change " + strings.Join(rigid, ", ") + " in a queued job"}
		} else if err := amend(ctx, state, unit, settings); err != nil {
			rigid = []string{err.Error()}
		}
		switch {
		case !isQueued(unit): // a supervisor replaces its own standby
		case len(rigid) == 0:
			kept = append(kept, unit)
		default:
			stale, causes = append(stale, unit), append(causes, rigid...)
		}
	}
	if len(stale) > 0 { // Slurm also refuses to change a job that has just started
		if state, err = c.look(ctx); err != nil {
			return nil, nil, fmt.Errorf("the change is recorded, but the queued job could not be replaced: %w", err)
		}
		stale = filter(among(state.Units, set(stale)), isQueued)
	}
	if len(stale) > 0 {
		c.Notef("%s loses its place in the queue, and gets this shell's environment: %s", names(state, stale), causes[0])
		// The jobs of later stages wait for those that go.
		stale = withDependents(state, stale, isQueued)
		if err := c.queueAgain(ctx, state, stale); err != nil {
			return nil, nil, fmt.Errorf("the change is recorded, but the queued job could not be replaced: %w", err)
		}
	}
	replaced := set(stale)
	if kept = filter(kept, func(unit *status.Unit) bool { return !replaced[unit.Key()] }); len(kept) == 1 {
		c.Notef("Slurm job %s keeps its place in the queue, and starts with the new values", kept[0].Queued[0].ID)
	} else if len(kept) > 1 {
		c.Notef("%s keep their places in the queue, and start with the new values", terminal.Count(len(kept), "Slurm job"))
	}
	return state, changed, nil
}

func isQueued(unit *status.Unit) bool { return unit.PendingJob() != nil }

// amend changes those of a unit's jobs that are pending.
func amend(ctx context.Context, state *status.Run, unit *status.Unit, settings []string) error {
	for _, job := range unit.Queued {
		if job.Pending() && len(settings) > 0 {
			if err := state.Client().Update(ctx, job.ID, settings...); err != nil {
				return err
			}
		}
	}
	return nil
}
