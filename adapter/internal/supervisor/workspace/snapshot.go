package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// workdir is where the job's programs start.
func (w *Workspace) workdir() string {
	if w.Run.Snapshot != nil {
		return w.Run.Snapshot.Dir
	}
	return w.Work.Workdir
}

func (w *Workspace) openSnapshot() (*snapshot.Copy, error) {
	return snapshot.Open(w.Run.SnapshotFolder(w.Run.Snapshot))
}

// snapshotVariables tell a job that runs in a copy what that is a copy of.
func (w *Workspace) snapshotVariables() []string {
	if w.Run.Snapshot == nil {
		return nil
	}
	return []string{"DISPATCH_WORKDIR=" + w.Work.Workdir, "DISPATCH_COMMIT=" + w.Run.Snapshot.Commit}
}

// shareRoot keeps a relative checkpoint root out of the snapshot.
func (w *Workspace) shareRoot() error {
	if w.Run.Snapshot == nil {
		return nil
	}
	checkpoints, err := w.checkpoints(w.Session.Dir)
	if err != nil || len(checkpoints) == 0 {
		return nil // claimRoot reports it
	}
	copied, err := w.openSnapshot()
	if err != nil {
		return err
	}
	meant, err := w.checkpoints(copied.Original(w.Session.Dir))
	for i := 0; err == nil && i < len(meant); i++ {
		// An absolute root can lead into the copy too, through {{env.PWD}}.
		err = copied.Share(checkpoints[i].Root, copied.Original(meant[i].Root))
	}
	if err != nil {
		return fmt.Errorf("checkpoint.root: %w", err)
	}
	return nil
}

// shareOutputFolders gives the copy the folders of output and error, which may have been made after it.
func (w *Workspace) shareOutputFolders() {
	if w.Run.Snapshot == nil {
		return
	}
	stdout, stderr := w.Log.Places()
	for _, file := range []string{stdout.Path, stderr.Path} {
		snapshot.LinkMissing(w.Run.Snapshot.Dir, w.Work.Workdir, filepath.Dir(file))
	}
}

// beginShift lets the points of a sweep return each other's outputs, unless a later stage pairs with them, and
// so starts when one alone has ended.
func (w *Workspace) beginShift() *snapshot.Shift {
	stage := w.stage()
	paired := stage.SharesSweep && slices.ContainsFunc(w.Run.Stages, func(later record.Stage) bool {
		return later.SharesSweep && slices.Contains(later.Needs, stage.Name)
	})
	if w.Run.Snapshot == nil || len(stage.Sweep) == 0 || paired {
		return nil
	}
	return snapshot.Begin(w.Run.SnapshotFolder(w.Run.Snapshot), record.FileName(stage.Name), w.ID)
}

// ReturnOutputs gives workdir what the unit has written into the snapshot.
func (w *Workspace) ReturnOutputs(ctx context.Context) {
	if w.Run.Snapshot == nil || w.Run.Evaluation != nil { // an evaluation works in the snapshot of another run
		return
	}
	running := func(id string) bool {
		job, _ := slurm.Client{}.Job(ctx, id)
		return job != nil && job.State == "RUNNING"
	}
	if w.shift != nil && !w.shift.End(running) {
		w.Log.Printf("a point that is still running will copy this one's new files to %s", w.Work.Workdir)
		return
	}
	copied, err := w.openSnapshot()
	if err != nil {
		w.Post.Warnf("what the job wrote may be in %s alone: %v", w.Run.Snapshot.Dir, err)
		return
	}
	returned, stranded := copied.Return()
	if returned > 0 {
		w.Log.Printf("copied %s from the snapshot to %s", terminal.Count(returned, "new file"), w.Work.Workdir)
	}
	if _, err := os.Stat(copied.Replaced()); err == nil && returned > 0 {
		w.Log.Printf("the earlier versions of ignored files that the run has replaced are in %s", copied.Replaced())
	}
	if len(stranded) > 0 {
		w.Post.Warnf("the snapshot holds %s that workdir did not get, such as %v", terminal.Count(len(stranded), "file"), stranded[0])
	}
}
