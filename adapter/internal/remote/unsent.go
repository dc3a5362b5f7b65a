package remote

import (
	"path/filepath"
	"strings"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/roots"
)

// unsent returns the paths in a job's workdir that a snapshot would not copy: checkpoint roots and images.
func unsent(job *jobfile.Outline) []string {
	const mostPoints = 200
	var paths []string
	for _, stage := range job.Stages {
		work := &stage.Work
		for index := range min(work.Sweep.Size(), mostPoints) {
			values := work.Values("RUN", "UNIT", index)
			if config, _ := roots.Of(work, values, job.Workdir); config != nil { // the cluster reports faults
				paths = append(paths, config.Root)
			}
		}
		if c := work.Container; c != nil && !filepath.IsAbs(c.Image) {
			paths = append(paths, filepath.Join(job.Workdir, c.Image))
		}
	}
	var inside []string
	for _, path := range paths {
		if name, ok := strings.CutPrefix(path, job.Workdir+"/"); ok && look(job.Workdir, name) != nil {
			inside = append(inside, path)
		}
	}
	return inside
}
