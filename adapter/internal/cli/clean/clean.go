// Package clean removes old runs, and the copies of dispatch that nothing needs any more.
package clean

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/run/status"
)

// Request says what to remove.
type Request struct {
	// Only, if set, is the folder of the one run to remove. Otherwise runs go that ended before Before.
	Only   string
	Before time.Time
	DryRun bool
}

// Result says what was removed, or would be.
type Result struct {
	Version  int       `json:"version"`
	DryRun   bool      `json:"dryRun"`
	Runs     []Removed `json:"runs"`
	Binaries []string  `json:"binaries"`
	Bytes    int64     `json:"bytes"`
	// Kept are the runs that stay although they were named or may be old enough.
	Kept []Kept `json:"kept"`
}

// Removed is one run that is gone.
type Removed struct {
	ID    string `json:"id"`
	Bytes int64  `json:"bytes"`
	// Left are the checkpoints, and the other files that dispatch did not write, which stay in its folder.
	Left []string `json:"left"`
}

// Kept is a run that stays.
type Kept struct {
	ID  string `json:"id"`
	Why string `json:"why"`
}

// Clean removes nothing unless Slurm answers, since a run's last job may outlive its last record.
func Clean(ctx context.Context, home record.Home, request Request) (*Result, error) {
	result := &Result{Version: 1, DryRun: request.DryRun, Runs: []Removed{}, Binaries: []string{}, Kept: []Kept{}}
	view := status.NewView(ctx)
	runs, err := view.All(home)
	if err != nil {
		return nil, err
	}
	doomed, staying, err := result.sort(view, runs, request)
	if err != nil {
		return nil, exit.With(exit.Unavailable, fmt.Errorf("nothing was removed: %w", err))
	}
	var failures []error
	precious := checkpoints(home, runs)
	note := func(removed *Removed, err error) {
		if failures = append(failures, err); removed != nil {
			result.Runs, result.Bytes = append(result.Runs, *removed), result.Bytes+removed.Bytes
		}
	}
	if request.Only == "" {
		for _, run := range halfRemoved(home, runs) {
			note(finish(run, precious, request.DryRun))
		}
	}
	for _, run := range doomed {
		removed, err := remove(run, precious, request.DryRun)
		if note(removed, err); removed == nil {
			staying = append(staying, run)
		}
	}
	return result, errors.Join(append(failures, result.removeBinaries(view, home, staying))...)
}

// sort divides the runs, and notes why those stay that were picked.
func (r *Result) sort(view *status.View, runs []*status.Run, request Request) (doomed, staying []*status.Run, err error) {
	for _, run := range runs {
		if request.Only != run.Dir && (request.Only != "" || !lastActive(run).Before(request.Before)) {
			staying = append(staying, run)
		} else if why, err := obstacle(view, run); err != nil {
			return nil, nil, err
		} else if why != "" {
			staying, r.Kept = append(staying, run), append(r.Kept, Kept{run.ID, why})
		} else {
			doomed = append(doomed, run)
		}
	}
	// A job that submits another from its snapshot gives that one a workdir in its own folder.
	hosts := map[string]*status.Run{}
	for _, run := range doomed {
		hosts[run.Dir], hosts[resolved(run.Dir)] = run, run
	}
	for i := 0; i < len(staying) && len(doomed) > 0; i++ {
		for _, dir := range workdirs(staying[i]) {
			for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
				if host := hosts[dir]; host != nil && slices.Contains(doomed, host) {
					doomed = slices.DeleteFunc(doomed, func(run *status.Run) bool { return run == host })
					staying, r.Kept = append(staying, host), append(r.Kept, Kept{host.ID, staying[i].ID + " works in its folder"})
				}
			}
		}
	}
	return doomed, staying, nil
}

// workdirs lists a run's, as they were written and without symbolic links.
func workdirs(run *status.Run) []string {
	if run.Record == nil {
		return nil
	}
	var dirs []string
	for _, stage := range run.Record.Stages {
		dirs = append(dirs, stage.Workdir, resolved(stage.Workdir))
	}
	return dirs
}

// resolved follows symbolic links, if the path exists.
func resolved(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

func lastActive(run *status.Run) time.Time {
	var times []time.Time
	if run.Created != nil {
		times = append(times, *run.Created)
	}
	for _, round := range run.Rounds {
		times = append(times, round.Created)
		// A job that was cancelled in the queue has written nothing.
		for _, job := range round.Observed {
			times = append(times, job.End)
		}
	}
	for _, unit := range run.Units {
		if unit.Final != nil {
			times = append(times, unit.Final.Time)
		}
		for _, job := range unit.Jobs {
			times = append(times, job.Updated)
		}
	}
	return slices.MaxFunc(append(times, time.Time{}), time.Time.Compare)
}

// obstacle says why a run cannot go, or returns "".
func obstacle(view *status.View, run *status.Run) (string, error) {
	switch {
	case run.Damage() != nil:
		return fmt.Sprintf("its records cannot be read (%v); if none of its jobs is queued, remove %s yourself", run.Damage(), run.Dir), nil
	case run.SlurmError != nil:
		return "", run.SlurmError
	case !run.Done && (run.State == status.Pending || run.State == status.Running || run.State == status.Paused):
		return "it is " + string(run.State), nil
	case !run.Done:
		return "it has not ended yet: " + run.Message, nil
	}
	for _, round := range run.Rounds {
		if !round.Complete && time.Since(round.Created) < time.Hour {
			return "it is being submitted", nil
		}
		jobs, err := view.Jobs(round.Cluster)
		if err != nil {
			return "", err
		}
		for _, job := range jobs {
			if run.Record.Owns(round, job) && !job.Ended() {
				return "its Slurm job " + job.ID + " is still in the queue", nil
			}
		}
	}
	return "", nil
}

// checkpoints lists all paths that any run has used for them.
func checkpoints(home record.Home, all []*status.Run) []string {
	paths := roots.All(home)
	for _, run := range all {
		for _, unit := range run.Units {
			for _, attempt := range recovery.Attempts(unit.Jobs) {
				for _, save := range attempt.Saves() {
					paths = append(paths, save.Path)
				}
			}
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for i, path := range paths {
		paths[i] = resolved(path)
	}
	return paths
}
