package status

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Wait returns when the selected units are done and their jobs have left Slurm's queue. It tells
// silent of each outage of the controller once.
func Wait(ctx context.Context, run *record.Run, selection record.Selection, silent func(error)) (*Run, error) {
	started, unreadable := time.Now(), 0
	var pacer Pacer
	for away, waited := false, false; ; waited = true {
		state := NewView(ctx).Run(run, selection)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case state.Done:
			if waited || time.Since(lastWrite(state)) < time.Minute {
				linger(ctx, state)
			}
			return state, nil
		case errors.Is(state.SlurmError, exec.ErrNotFound):
			return nil, exit.With(exit.Unavailable, state.SlurmError)
		case state.SlurmError != nil && !away:
			silent(state.SlurmError)
		}
		away = state.SlurmError != nil
		// A file server that stumbles looks like damage for a moment.
		if err := state.Damage(); err == nil {
			unreadable = 0
		} else if unreadable++; unreadable > 3 {
			return nil, err
		} else {
			slurm.Pause(ctx, max(time.Second, min(time.Since(started)/5, time.Minute)))
			continue
		}
		pacer.Looked(state)
		// The records are read less often as the wait grows long, or the file server slow.
		for began := time.Now(); !pacer.Due(); began = time.Now() {
			pause := min(max(time.Since(started)/100, 50*time.Millisecond), 1500*time.Millisecond)
			if !slurm.Pause(ctx, max(pause, 10*time.Since(began))) {
				break
			}
		}
	}
}

// Damage says why the run's records, or those of one of its units, cannot be read.
func (r *Run) Damage() error {
	if len(r.Units) == 0 {
		return errors.New(r.Message)
	}
	for _, unit := range r.Units {
		if unit.Damage != nil {
			return unit.Damage
		}
	}
	return nil
}

func lastWrite(state *Run) time.Time {
	var latest time.Time
	for _, unit := range state.Units {
		if job := unit.LastJob(); job != nil && job.Updated.After(latest) {
			latest = job.Updated
		}
	}
	return latest
}

// linger gives supervisors that have written their final record a moment to cancel their standbys and exit.
func linger(ctx context.Context, state *Run) {
	ids := map[string]bool{}
	for _, unit := range state.Units {
		// An earlier job can stay COMPLETING on a dead node for minutes.
		if job := unit.LastJob(); job != nil {
			ids[job.SlurmJob] = true
			if job.Standby != nil {
				ids[job.Standby.Job] = true
			}
		}
		for _, job := range unit.Queued {
			ids[job.ID] = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for pause := 100 * time.Millisecond; len(ids) > 0; pause *= 3 {
		jobs, _ := slurm.Client{Cluster: state.Rounds[0].Cluster}.Queue(ctx)
		if !slices.ContainsFunc(jobs, func(job slurm.Job) bool {
			return ids[job.ID] && state.Owns(job) && !job.Ended() && (!job.Completing() || time.Since(job.End) < 3*time.Second)
		}) || !slurm.Pause(ctx, pause) {
			return
		}
	}
}
