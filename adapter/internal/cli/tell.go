package cli

import (
	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/tell"
	"dispatch-slurm/adapter/internal/run/notify"
)

// tellCommand is what a job runs to send a notification.
func tellCommand() *cli.Command {
	return &cli.Command{
		Name: notify.Command, Hidden: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error { return tell.Main(c.Context, c.Args().Slice(), notef) },
	}
}
