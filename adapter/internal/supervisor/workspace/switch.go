package workspace

import (
	"cmp"
	"context"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// Switch gives the job other work, and perhaps another snapshot, for dispatch restart. SetUp must follow.
func (w *Workspace) Switch(ctx context.Context, run *record.Run, work *plan.Work) {
	moves := run.Snapshot != nil && *run.Snapshot != *w.Run.Snapshot
	if moves {
		w.shift.Leave()
		w.shift = nil
		w.ReturnOutputs(ctx)
	}
	w.Run, w.Work = run, work
	w.switchedRun.Store(run)
	w.Values = work.Values(run.ID, run.UnitID(w.Key), w.Key.Index)
	if moves {
		w.shift = w.beginShift()
	}
}

// CurrentRun returns the run as the latest Switch has given it, or else first. It may be called at any time.
func (w *Workspace) CurrentRun(first *record.Run) *record.Run {
	return cmp.Or(w.switchedRun.Load(), first)
}

// gatherOutputs gives the job's snapshot what has been written into the run's others. Those are returned to workdir
// first, since the snapshot may only link to a folder there.
func (w *Workspace) gatherOutputs() error {
	if w.Run.Snapshot == nil {
		return nil
	}
	changes, err := w.Run.Changes()
	all := w.Run.Snapshots(changes)
	if err != nil || len(all) < 2 {
		return err
	}
	own, err := w.openSnapshot()
	if err != nil {
		return err
	}
	for _, described := range all {
		if described == *w.Run.Snapshot {
			continue
		}
		other, err := snapshot.Open(w.Run.SnapshotFolder(&described))
		if err != nil {
			return err
		}
		other.Return() // what it cannot take there, this copy inherits and reports at its own return
		if err := own.Inherit(other); err != nil {
			return err
		}
	}
	own.Return() // so that it knows workdir's versions for the run's own
	return nil
}

// noteCode reports which code an attempt runs, where no snapshot keeps that the same.
func (w *Workspace) noteCode(ctx context.Context, attempt int) {
	if w.Run.Snapshot != nil {
		return
	}
	dir, post := w.workdir(), w.Post
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if commit, changes := snapshot.Revision(ctx, dir); commit != "" {
			post(event.CodeSeen{Attempt: attempt, Code: record.Code{Commit: commit, Changes: changes}})
		}
	}()
}
