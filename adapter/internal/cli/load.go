package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

// jobFlags returns the flags of every command that reads a job file.
func jobFlags() []cli.Flag {
	return []cli.Flag{
		setFlag(),
		&cli.StringFlag{Name: "profile", Usage: "use the profile `NAME` of ~/.config/dispatch/config.yaml", EnvVars: []string{"DISPATCH_PROFILE"}},
	}
}

// loadJob reads the job file that is the command's one argument, with the arguments after "--". It
// prints the file's warnings and errors.
func loadJob(c *cli.Context) (*plan.Job, error) {
	job, err := readJob(c)
	if err != nil {
		return nil, fileError(err)
	}
	for _, warning := range job.Warnings {
		warning.Message = "warning: " + warning.Message
		fmt.Fprintln(os.Stderr, warning)
	}
	return job, nil
}

func readJob(c *cli.Context) (*plan.Job, error) {
	own, passed, err := arguments(c, 1, 1)
	if err != nil {
		return nil, err
	}
	return jobfile.Load(own[0], jobOptions(c, passed...))
}

// fileError gives an error from reading a job or launch file its exit code.
func fileError(err error) error {
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		err = placedError{problems}
	}
	return exit.With(exit.Usage, err)
}
