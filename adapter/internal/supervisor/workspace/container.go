package workspace

import (
	"fmt"
	"os"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/supervisor/container"
)

// prepareContainer finds out how to wrap the user's programs.
func (w *Workspace) prepareContainer() *record.Ending {
	if w.Work.Container == nil {
		return nil
	}
	request := container.Request{
		Container: *w.Work.Container, Session: w.Session, Values: w.Values, Binary: w.Run.Binary,
		Folders: []string{w.Work.Workdir, w.Run.Dir},
	}
	for _, variable := range w.Work.Env {
		request.Variables = append(request.Variables, variable.Name)
	}
	checkpoint, err := roots.Of(w.Work, w.Session.Values(w.Values), w.Session.Dir)
	if checkpoint != nil {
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
	return nil
}
