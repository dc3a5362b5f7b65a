package cli

import (
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/remote"
)

func pullCommand() *cli.Command {
	return &cli.Command{
		Name:      "pull",
		Usage:     "fetch a run's outputs from a cluster, over ssh",
		ArgsUsage: "RUN [PATH...]",
		Description: `A PATH is relative to the run's workdir. Without any, it fetches what has been written there since the run
was submitted, less checkpoints. A newer file of yours is kept, and the exit code is then 1.

Examples:
   dispatch --host delta pull llama-sft
   dispatch --host delta pull llama-sft checkpoints/step-9000 --to ~/models`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "to", Value: ".", Usage: "put the files in `DIR`"},
			switchFlag("force", "overwrite newer files too"),
		},
		Action: func(c *cli.Context) error {
			own, _, err := arguments(c, 1, math.MaxInt)
			if err != nil {
				return err
			} else if slices.Contains(own, "") || c.String("to") == "" {
				return exit.Usagef("an argument is empty; usage: %s %s", c.Command.HelpName, c.Command.ArgsUsage)
			}
			client, err := clientFor(c)
			if err != nil {
				return err
			} else if client == nil {
				return exit.Usagef("pull fetches from a cluster; name it with --host, DISPATCH_HOST or a profile's host")
			}
			return client.Pull(c.Context, remote.Pull{Run: own[0], Paths: own[1:], To: c.String("to"), Force: c.Bool("force")})
		},
	}
}
