package cli

import (
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/stacks"
	"dispatch-slurm/adapter/internal/run/survey"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/terminal"
)

// stacksJobCommand is what stacks, and a supervisor that has found a stall, run on each node.
func stacksJobCommand() *cli.Command {
	return &cli.Command{Name: survey.Command, Hidden: true, Action: func(c *cli.Context) error {
		return survey.Answer(os.Stdout, allocation.Scheduler{}.Here().Name, c.Args().First())
	}}
}

func stacksCommand() *cli.Command {
	return &cli.Command{
		Name:      "stacks",
		Usage:     "show where each rank of a running job is now",
		ArgsUsage: "[RUN]",
		Description: `Groups the ranks that have equal Python stacks, and puts the odd ones first. Of any other program it
shows the state. The job goes on, and needs neither py-spy nor the right to trace.

Examples:
   dispatch stacks
   dispatch stacks sweep --point 7 --all`,
		Flags: append(unitFlags(), &cli.BoolFlag{Name: "all", Usage: "show every group, thread and frame"}, asJSONFlag()),
		Action: func(c *cli.Context) error {
			run, err := inspectRun(c)
			if err != nil {
				return err
			}
			units, err := stacks.Take(c.Context, run)
			if len(units) == 0 {
				return err
			}
			document := map[string]any{"version": 1, "run": run.ID, "units": units}
			return errors.Join(err, present(c, document, func(page *terminal.Page) { stacks.Show(page, units, c.Bool("all")) }))
		},
	}
}
