package cli

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/why"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "say why a run ended or waits, and what to try",
		ArgsUsage: "[RUN]",
		Description: `Names the cause, the rank and its node, what dispatch did about it, and the log, by default for the
latest run. Points of a sweep that failed in the same way are told once.

Examples:
   dispatch why
   dispatch why 4711
   dispatch why sweep --point 7 --json`,
		Flags: append(unitFlags(), asJSONFlag()),
		Action: func(c *cli.Context) error {
			run, err := inspectRun(c)
			if err != nil {
				return err
			}
			all := why.Explain(run, time.Now())
			document := struct {
				Version int                `json:"version"`
				Run     string             `json:"run"`
				State   status.State       `json:"state"`
				Units   []*why.Explanation `json:"units"`
			}{1, run.ID, run.State, all}
			return present(c, document, func(page *terminal.Page) { why.Show(page, run, all) })
		},
	}
}

// inspectRun returns the state of the units that the command line selects, of which there is at least one.
func inspectRun(c *cli.Context) (*status.Run, error) {
	found, selection, err := findRun(c, false)
	if err != nil {
		return nil, err
	}
	run := status.NewView(c.Context).Run(found, selection)
	if len(run.Units) == 0 {
		return nil, errors.New(run.Message)
	}
	return run, nil
}
