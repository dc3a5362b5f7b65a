package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/doctor"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
)

// doctorJobCommand is what doctor runs inside a job.
func doctorJobCommand() *cli.Command {
	return &cli.Command{Name: doctor.ProbeCommand, Hidden: true, Action: func(c *cli.Context) error { return doctor.Probe(c.Context, c.Args().First()) }}
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "check that this site is fit for dispatch",
		ArgsUsage: "[JOB.yaml]",
		Description: `Shows Slurm's version, process tracker, grace, array limit and accounting. With --job it also runs a
job of a few seconds on two nodes, with your profile's account and partition, and from there sends a test
message as notify says in the profile, or in JOB.yaml. The exit code is 1 if a check failed,
and 69 if Slurm cannot be reached.

Examples:
   dispatch doctor
   dispatch doctor --job --set resources.partition=debug`,
		Flags: append(jobFlags(),
			switchFlag("job", "check that compute nodes see DISPATCH_HOME, run dispatch, reach each other and may call sbatch"),
			asJSONFlag()),
		Action: func(c *cli.Context) error {
			files, _, err := arguments(c, 0, 1)
			if err != nil {
				return err
			} else if len(files) > 0 && !c.Bool("job") {
				return exit.Usagef("a job file is for --job, which tries its notify; add --job")
			}
			home, err := record.DefaultHome()
			if err != nil {
				return err
			}
			trial, err := doctor.NewTrial(jobOptions(c), strings.Join(files, ""))
			if err != nil {
				return fileError(err)
			}
			checks, reachable := doctor.Site(c.Context, home)
			fit := checks.Passed()
			if c.Bool("job") && fit {
				ctx, stop := interruptible(c)
				defer stop()
				found, err := doctor.Job(ctx, home, trial, notef)
				if err != nil {
					return err
				}
				checks = append(checks, found...)
			}
			err = present(c, map[string]any{"version": 1, "ok": checks.Passed(), "checks": checks}, func(page *terminal.Page) {
				if checks.Show(page); !c.Bool("job") && fit {
					page.Line(terminal.Dim.Of("'dispatch doctor --job' checks the compute nodes too"))
				} else if c.Bool("job") && !fit {
					page.Line(terminal.Dim.Of("the compute nodes are checked once these checks pass"))
				}
			})
			switch {
			case err != nil || checks.Passed():
				return err
			case !reachable:
				return exit.Silently(exit.Unavailable)
			}
			return exit.Silently(exit.Failure)
		},
	}
}
