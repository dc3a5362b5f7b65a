package cli

import (
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

// defaultCheckpointFile is launch.yaml, unless there is only a job file.
func defaultCheckpointFile() string {
	if _, err := os.Stat("launch.yaml"); err != nil {
		if _, err := os.Stat("job.yaml"); err == nil {
			return "job.yaml"
		}
	}
	return "launch.yaml"
}

func hasJobKeys(name string, data []byte) bool {
	root := yamlfile.Parse(name, data, &yamlfile.Report{})
	return slices.ContainsFunc([]string{"command", "steps", "stages", "launch"}, func(key string) bool { return root.Get(key) != nil })
}

// checkpointOfJob returns the checkpoint section of a job file, or nil if it has none. Placeholders that differ
// between runs or points stay as they are.
func checkpointOfJob(name string) (*launchfile.Checkpoint, error) {
	job, err := jobfile.Load(name, jobfile.Options{Profile: os.Getenv("DISPATCH_PROFILE")})
	if err != nil {
		return nil, fileError(err)
	}
	stages := slices.DeleteFunc(job.Stages, func(stage plan.Stage) bool { return !stage.Work.Recovery.Checkpoints })
	if len(stages) == 0 {
		return nil, nil
	} else if len(stages) > 1 {
		return nil, exit.Usagef("%d stages of %s have a checkpoint section; keep one in a copy of the file", len(stages), filepath.Base(name))
	}
	work := &stages[0].Work
	values := checkpoint.Lasting(work.Values("", "", 0))
	if work.Sweep.Size() > 1 {
		for point := range work.Sweep.Point(0).Scalars {
			delete(values.Scalars, point)
		}
		delete(values.Scalars, "index")
		values.Lists = nil
	}
	values.Env = os.LookupEnv
	config, err := roots.Of(work, values, work.Workdir)
	if err != nil {
		return nil, fileError(err)
	}
	return config, nil
}
