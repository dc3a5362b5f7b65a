package submit

import (
	"context"
	"errors"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// Retry queues again the selected units that ended without success, and the stages behind them. It first shows
// them to prepare, unless that is nil.
func Retry(ctx context.Context, run *record.Run, selection record.Selection, notef Notef, prepare func([]*status.Unit) error) error {
	if run.Direct {
		return exit.Usagef("%s was handed to sbatch without dispatch submit, so its script is not kept; submit the job file", run.ID)
	}
	selected := func(unit *status.Unit) bool { return run.Picks(selection, unit.Key()) }
	client, config, err := site(ctx, &run.Stages[0])
	if err != nil {
		return err
	}
	state, err := awaitCancelled(ctx, run, selected, config, notef)
	if err != nil {
		return err
	}
	picked := pickForRetry(run, state.Units, selected)
	if len(picked) == 0 {
		if slices.ContainsFunc(state.Units, func(u *status.Unit) bool { return selected(u) && u.State == status.Paused }) {
			return exit.Usagef("nothing to retry: %s is paused; 'dispatch resume %s' goes on", run.ID, run.ID)
		} else if slices.ContainsFunc(state.Units, func(u *status.Unit) bool { return selected(u) && !u.Done }) {
			return exit.Usagef("nothing to retry yet: %s has not ended; 'dispatch wait %s' waits for it", run.ID, run.ID)
		}
		for _, unit := range state.Units {
			if selected(unit) && unit.State == status.Skipped && unit.Final.Origin != record.Succeeded {
				return exit.Usagef("%s was %s; retry that, and it runs too", unit.ID, unit.Message)
			}
		}
		notef("nothing to retry: no unit has failed")
		return nil
	}
	if err := run.CheckBinary(); err != nil {
		return err
	}
	if err := reclaimRoots(ctx, run, picked, config, notef); err != nil {
		return err
	}
	if prepare != nil {
		if err := prepare(slices.DeleteFunc(slices.Clone(state.Units), func(u *status.Unit) bool { return !picked[u.Key()] })); err != nil {
			return err
		}
	}
	return queueRound(ctx, state, client, config, notef, picked, nil)
}

// awaitCancelled returns the run's state once its selected units that are cancelled have stopped. A retry
// right after a cancel would otherwise take only those that had not started.
func awaitCancelled(ctx context.Context, run *record.Run, selected func(*status.Unit) bool, config slurm.Config, notef Notef) (*status.Run, error) {
	var state *status.Run
	stopping := func() string {
		state = status.NewView(ctx).Run(run, record.Selection{})
		for _, unit := range state.Units {
			if selected(unit) && unit.State == status.Cancelled && !unit.Done && state.SlurmError == nil {
				return unit.ID
			}
		}
		return ""
	}
	switch left := awaitStop(ctx, config, notef, stopping); {
	case ctx.Err() != nil:
		return nil, errNothingSubmitted
	case state.SlurmError != nil:
		return nil, exit.With(exit.Unavailable, state.SlurmError)
	case len(state.Units) == 0:
		return nil, errors.New(state.Message)
	case left != "":
		return nil, exit.Usagef("%s is cancelled and has not stopped yet; 'dispatch wait %s' waits for that", left, run.ID)
	}
	return state, nil
}

// pickForRetry takes units in the order of their stages. A stage that was skipped because all went well is
// no failure; one that is behind a picked unit runs again even if it succeeded, since its input changes.
func pickForRetry(run *record.Run, units []*status.Unit, selected func(*status.Unit) bool) map[record.Key]bool {
	picked, pickedStages := map[record.Key]bool{}, map[string]bool{}
	for _, unit := range units {
		if !unit.Done {
			continue
		}
		stage := run.Stage(unit.Stage)
		behind := slices.ContainsFunc(stage.Needs, func(name string) bool {
			if stage.SharesSweep && run.Stage(name).SharesSweep {
				return picked[record.Key{Stage: name, Index: unit.Index}]
			}
			return pickedStages[name]
		})
		// A skipped unit would only be skipped again, unless it is behind a picked one.
		if behind || selected(unit) && unit.State != status.Succeeded && unit.State != status.Skipped {
			picked[unit.Key()], pickedStages[unit.Stage] = true, true
		}
	}
	return picked
}
