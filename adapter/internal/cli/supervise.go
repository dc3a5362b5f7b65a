package cli

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/adapter/internal/supervisor"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// supervise and watch are what jobs run. Users have no need of them.

func superviseCommand() *cli.Command {
	return &cli.Command{
		Name: "supervise", Hidden: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			work, rest, err := script.Read(c.Args().Slice())
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			if slices.Contains(rest, script.PrintWork) {
				return script.Print(os.Stdout, work)
			}
			code, err := supervisor.Supervise(work, rest)
			if err != nil {
				return err
			}
			return exit.Silently(code)
		},
	}
}

func watchCommand() *cli.Command {
	return &cli.Command{
		Name: "watch", Hidden: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error { return watch.Main(c.Args().Slice()) },
	}
}
