package supervisor

import (
	"fmt"
	"os"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/supervisor/container"
)

// prepareContainer finds out how to wrap the user's programs. It comes after nodeSetup, which may fetch the image.
func (s *supervisor) prepareContainer() *record.Ending {
	if s.work.Container == nil {
		return nil
	}
	request := container.Request{
		Container: *s.work.Container, Session: s.session, Values: s.values, Binary: s.run.Binary,
		Folders: []string{s.work.Workdir, s.run.Dir},
	}
	for _, variable := range s.work.Env {
		request.Variables = append(request.Variables, variable.Name)
	}
	checkpoint, err := roots.Of(s.work, s.session.Values(s.values), s.session.Dir)
	if checkpoint != nil {
		request.Folders = append(request.Folders, checkpoint.Root)
		if err := os.MkdirAll(checkpoint.Root, 0o777); err != nil {
			return badConfig(fmt.Errorf("cannot make the checkpoint root, to mount it in the container: %w", err))
		}
	}
	if err == nil {
		s.wrapping, err = container.Wrap(request)
	}
	if err != nil {
		return badConfig(err)
	}
	return nil
}

// contained reports that the command itself runs in a container. A launcher stays outside, and wraps its workers.
func (s *supervisor) contained() bool {
	return s.work.Container != nil && !plan.Launches(s.work.Command)
}
