package submit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// Retry queues again the selected units that ended without success, and the stages behind them.
func Retry(ctx context.Context, run *record.Run, selection record.Selection, notef Notef) error {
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
		if slices.ContainsFunc(state.Units, func(u *status.Unit) bool { return selected(u) && !u.Done }) {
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
	if _, err := os.Stat(run.Binary); err != nil {
		return fmt.Errorf("the run's copy of dispatch is gone: %w; submit the job file again", err)
	}
	if err := reclaimRoots(ctx, run, picked, config, notef); err != nil {
		return err
	}
	if len(state.Rounds) > 0 && state.Rounds[0].Cluster != "" {
		client.Cluster = state.Rounds[0].Cluster
	}
	q, err := newQueuer(run, len(state.Rounds)+1, client, config, notef, func(key record.Key) bool { return picked[key] })
	if err != nil {
		return err
	}
	q.earlier = map[string][]string{}
	for _, unit := range state.Units {
		for _, job := range unit.Queued {
			if id := slurm.ArrayID(job.ID); !picked[unit.Key()] && !slices.Contains(q.earlier[unit.Stage], id) {
				q.earlier[unit.Stage] = append(q.earlier[unit.Stage], id)
			}
		}
	}
	if _, err := makeOutputFolders(run, config); err != nil {
		return err
	}
	if err := run.ClaimRound(q.round.Number); errors.Is(err, fs.ErrExist) {
		return exit.Usagef("another 'dispatch retry' of %s came first", run.ID)
	} else if err != nil {
		return fmt.Errorf("cannot record the retry: %w", err)
	}
	clean, err := q.queue(ctx)
	if err != nil && clean {
		return errors.Join(err, run.DropRound(q.round.Number))
	} else if err == nil {
		announce(q.round, notef)
	}
	return err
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
