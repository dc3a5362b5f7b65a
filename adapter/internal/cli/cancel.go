package cli

import (
	"slices"

	"dispatch-slurm/adapter/internal/cli/tell"
	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/terminal"

	"github.com/urfave/cli/v2"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:      "cancel",
		Usage:     "end a run for good",
		ArgsUsage: "RUN",
		Description: `Stages that need what is cancelled are skipped. --stage and --point can be repeated.

Examples:
   dispatch cancel llama-sft
   dispatch cancel llama-sft --point 3 --point 7`,
		Flags: append(unitFlags(), runJSONFlag()),
		Action: func(c *cli.Context) error {
			name, err := runName(c, true)
			if err != nil {
				return err
			}
			run, parts, err := runParts(c, name)
			if err != nil {
				return err
			}
			// Evaluations go first, so that they count as cancelled by dispatch. One that is queued meanwhile goes with its unit.
			for _, part := range parts {
				if cancelled, err := evaluate.Cancel(c.Context, run, part); err != nil {
					notef("warning: %v", err)
				} else if cancelled > 0 {
					notef("cancelled %s", terminal.Count(cancelled, "evaluation"))
				}
			}
			live, err := queue.Cancel(c.Context, run, parts...)
			if err != nil {
				return err
			}
			if len(live) > 0 {
				notef("cancelled %s", partNames(run, live...))
				tell.Unreported(c.Context, run, notef)
			}
			for _, part := range parts {
				if !slices.Contains(live, part) {
					notef("nothing to cancel: %s has ended already", partNames(run, part))
				}
			}
			if c.Bool("json") {
				return printRun(c.Context, run)
			}
			return nil
		},
	}
}
