package workspace

import (
	"context"
	"fmt"
	"os"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/container"
)

// prepareContainer finds out how to wrap the user's programs.
func (w *Workspace) prepareContainer(ctx context.Context) *record.Ending {
	if w.Wrapping = (container.Wrapping{}); w.Work.Container == nil {
		return nil
	}
	request := container.Request{
		Container: *w.Work.Container, Session: w.Session, Values: w.Values, Binary: w.Run.Binary,
		Folders: []string{w.Work.Workdir, w.Run.Dir},
	}
	if w.Run.Evaluation != nil {
		request.Folders = append(request.Folders, w.Run.EvaluatedDir(), w.Run.Evaluation.Root)
	}
	for _, variable := range w.Work.Env {
		request.Variables = append(request.Variables, variable.Name)
	}
	checkpoints, err := w.checkpoints(w.Session.Dir)
	for _, checkpoint := range checkpoints {
		request.Folders = append(request.Folders, checkpoint.Root)
		if err := os.MkdirAll(checkpoint.Root, 0o777); err != nil {
			return record.Misconfigured(fmt.Errorf("cannot make the checkpoint root, to mount it in the container: %w", err))
		}
	}
	if err == nil {
		w.Wrapping, err = container.Wrap(request)
	}
	if err != nil {
		return record.Misconfigured(err)
	}
	if fetch := w.Wrapping.Fetch; len(fetch) > 0 {
		// If it fails, so will the programs, and they say why.
		_ = w.Session.Command(ctx, fetch...).Run()
	}
	return nil
}
