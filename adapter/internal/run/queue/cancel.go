package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// Cancel ends the selected units for good, and returns the selections in which any was live. The markers come
// first: whatever job slips past scancel finds one, and ends without doing anything.
func Cancel(ctx context.Context, run *record.Run, selections ...record.Selection) (live []record.Selection, err error) {
	view, whole := status.NewView(ctx), slices.Contains(selections, record.Selection{})
	var states []*status.Run
	for _, selection := range selections {
		if state := view.Run(run, selection); !state.Done {
			live, states = append(live, selection), append(states, state)
		}
	}
	var markErr error
	for i, state := range states {
		var skipped []record.Key
		for _, unit := range state.Units {
			if unit.State == status.Skipped {
				skipped = append(skipped, unit.Key())
			}
		}
		// A resume or an update may add a round meanwhile. It looks for these markers after it has done so.
		for marked, rounds := 0, state.Rounds; marked < len(rounds); rounds, _ = run.Rounds() {
			for ; marked < len(rounds); marked++ {
				markErr = cmp.Or(run.MarkCancelled(rounds[marked].Number, live[i], skipped...), markErr)
			}
		}
	}
	err = Sweep(ctx, run, whole)
	switch {
	case err != nil && live == nil:
		return nil, nil
	case err != nil && markErr != nil:
		return live, exit.With(exit.Unavailable, fmt.Errorf("%s is not cancelled: %w; %w", run.ID, err, markErr))
	case err != nil:
		return live, exit.With(exit.Unavailable, fmt.Errorf("%w; %s is marked as cancelled, so its supervisors stop by themselves, and its queued jobs end as they start", err, run.ID))
	case markErr != nil && !whole:
		for _, state := range states {
			err = errors.Join(err, cancelQueued(ctx, state))
		}
	}
	return live, err
}

// cancelQueued does without markers. A supervisor that Slurm stops cancels its own standby.
func cancelQueued(ctx context.Context, state *status.Run) error {
	var ids []string
	for _, unit := range slices.Backward(state.Units) {
		for _, job := range slices.Backward(unit.Queued) {
			if state.Owns(job) { // one that Slurm could not be asked about has only its id
				ids = append(ids, job.ID)
			}
		}
	}
	return slurm.Client{Cluster: state.Rounds[0].Cluster}.Cancel(ctx, ids...)
}

// Sweep takes out of the queue the jobs of units that are cancelled, skipped or paused, or all of the run's.
func Sweep(ctx context.Context, run *record.Run, all bool) error {
	view := status.NewView(ctx)
	state := view.Run(run, record.Selection{})
	cluster := ""
	if len(state.Rounds) > 0 {
		cluster = state.Rounds[0].Cluster
	}
	listed, err := view.Jobs(cluster)
	if err != nil {
		return err
	}
	doomed := map[string]bool{}
	var uncancelled []*status.Unit
	for _, unit := range state.Units {
		for _, job := range unit.Queued {
			doomed[job.ID] = all || slices.Contains([]status.State{status.Cancelled, status.Skipped, status.Paused}, unit.State)
		}
		if !all && (unit.State == status.Skipped || unit.State == status.Paused) {
			uncancelled = append(uncancelled, unit)
		}
	}
	Mute(ctx, state, uncancelled...)
	// The elements of an array that goes as a whole are cancelled in one piece.
	var pending, running []string
	spared := map[string]bool{}
	for id, job := range listed {
		// The token alone must do where the records are damaged.
		if all && (state.Owns(job) || strings.HasPrefix(job.Token(), run.TokenPrefix())) && !job.Completing() {
			doomed[id] = true
		}
		if !doomed[id] && !job.Ended() {
			spared[slurm.ArrayID(id)] = true
		}
	}
	for id, job := range listed {
		if !doomed[id] || job.Ended() {
			continue
		}
		if !spared[slurm.ArrayID(id)] {
			id = slurm.ArrayID(id)
		}
		if job.Pending() {
			pending = append(pending, id)
		} else {
			running = append(running, id)
		}
	}
	// Those that wait go first, or the end of the others would start them.
	slices.Sort(pending)
	slices.Sort(running)
	client := slurm.Client{Cluster: cluster}
	return errors.Join(client.Cancel(ctx, slices.Compact(pending)...), client.Cancel(ctx, slices.Compact(running)...))
}
