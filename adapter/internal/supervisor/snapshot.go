package supervisor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/terminal"
)

// workdir is where the job's programs start.
func (s *supervisor) workdir() string {
	if s.run.Snapshot != nil {
		return s.run.Snapshot.Dir
	}
	return s.work.Workdir
}

// snapshotVariables tell a job that runs in a copy what that is a copy of.
func (s *supervisor) snapshotVariables() []string {
	if s.run.Snapshot == nil {
		return nil
	}
	return []string{"DISPATCH_WORKDIR=" + s.work.Workdir, "DISPATCH_COMMIT=" + s.run.Snapshot.Commit}
}

// shareRoot keeps a relative checkpoint root out of the snapshot.
func (s *supervisor) shareRoot() error {
	if s.run.Snapshot == nil {
		return nil
	}
	checkpoint, err := roots.Of(s.work, s.session.Values(s.values), s.session.Dir)
	if err != nil || checkpoint == nil {
		return nil // claimRoot reports it
	}
	copied, err := snapshot.Open(s.run.Dir)
	if err != nil {
		return err
	}
	meant, err := roots.Of(s.work, s.session.Values(s.values), copied.Original(s.session.Dir))
	if err == nil {
		// An absolute root can lead into the copy too, through {{env.PWD}}.
		err = copied.Share(checkpoint.Root, copied.Original(meant.Root))
	}
	if err != nil {
		return fmt.Errorf("checkpoint.root: %w", err)
	}
	return nil
}

// shareOutputFolders gives the copy the folders of output and error, which may have been made after it.
func (s *supervisor) shareOutputFolders() {
	if s.run.Snapshot == nil {
		return
	}
	stdout, stderr := s.output.Places()
	for _, file := range []string{stdout.Path, stderr.Path} {
		snapshot.LinkMissing(s.run.Snapshot.Dir, s.work.Workdir, filepath.Dir(file))
	}
}

// beginShift lets the points of a sweep return each other's outputs, unless a later stage pairs with them, and
// so starts when one alone has ended.
func (s *supervisor) beginShift() *snapshot.Shift {
	if s.run.Snapshot == nil || len(s.stage.Sweep) == 0 || s.stage.SharesSweep && slices.ContainsFunc(s.run.Stages, func(later record.Stage) bool {
		return later.SharesSweep && slices.Contains(later.Needs, s.stage.Name)
	}) {
		return nil
	}
	return snapshot.Begin(s.run.Dir, record.FileName(s.stage.Name), s.id)
}

// returnOutputs gives workdir what the job has written into the snapshot. shift may be nil.
func (s *supervisor) returnOutputs(ctx context.Context, shift *snapshot.Shift) {
	if s.run.Snapshot == nil {
		return
	}
	running := func(id string) bool {
		job, _ := s.client.Job(ctx, id)
		return job != nil && job.State == "RUNNING"
	}
	if shift != nil && !shift.End(running) {
		s.output.Printf("a point that is still running will copy this one's new files to %s", s.work.Workdir)
		return
	}
	copied, err := snapshot.Open(s.run.Dir)
	if err != nil {
		s.warn("what the job wrote may be in %s alone: %v", s.run.Snapshot.Dir, err)
		return
	}
	returned, stranded := copied.Return()
	if returned > 0 {
		s.output.Printf("copied %s from the snapshot to %s", terminal.Count(returned, "new file"), s.work.Workdir)
	}
	if _, err := os.Stat(copied.Replaced()); err == nil && returned > 0 {
		s.output.Printf("the earlier versions of ignored files that the run has replaced are in %s", copied.Replaced())
	}
	if len(stranded) > 0 {
		s.warn("the snapshot holds %s that workdir did not get, such as %v", terminal.Count(len(stranded), "file"), stranded[0])
	}
}
