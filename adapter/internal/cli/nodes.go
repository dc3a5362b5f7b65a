package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/nodes"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/slurm"
)

func nodesCommand() *cli.Command {
	return &cli.Command{
		Name:      "nodes",
		Usage:     "show free and total GPUs by partition and type",
		ArgsUsage: "[PARTITION]",
		Description: `Also shows time limits, and the nodes that are down, drained or reserved. A GPU counts as free if its
node takes jobs and has a CPU and memory left.

Examples:
   dispatch nodes
   dispatch nodes gpu --json`,
		Flags: []cli.Flag{asJSONFlag()},
		Action: func(c *cli.Context) error {
			own, _, err := arguments(c, 0, 1)
			if err != nil {
				return err
			}
			var client slurm.Client
			partitions, err := client.Partitions(c.Context)
			if err != nil {
				return exit.With(exit.Unavailable, err)
			}
			if len(own) > 0 {
				var names []string
				for _, p := range partitions {
					names = append(names, p.Name)
				}
				i := slices.Index(names, own[0])
				if i < 0 {
					return exit.Usagef("there is no partition %q; there are %s", own[0], strings.Join(names, ", "))
				}
				partitions = partitions[i : i+1]
			}
			all, err := client.Nodes(c.Context)
			if err != nil {
				return exit.With(exit.Unavailable, err)
			}
			overview := nodes.Summarize(partitions, all)
			return present(c, overview, overview.Show)
		},
	}
}
