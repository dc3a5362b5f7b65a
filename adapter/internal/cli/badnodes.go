package cli

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

func badNodesCommand() *cli.Command {
	return &cli.Command{
		Name:      "bad-nodes",
		Usage:     "list or clear the nodes that have failed your runs",
		ArgsUsage: "[--clear [NODE...]]",
		Description: fmt.Sprintf(`A node that was lost, or had a faulty GPU, %d times in %.0f hours is left out of new jobs, unless the
job names it in nodelist or could not start without it.

Examples:
   dispatch bad-nodes
   dispatch bad-nodes --clear gpu017`, badnodes.Strikes, badnodes.Memory.Hours()),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "clear", Usage: "forget the named nodes, or all"},
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
		},
		Action: badNodes,
	}
}

func badNodes(c *cli.Context) error {
	most := 0
	if c.Bool("clear") {
		most = math.MaxInt
	}
	named, _, err := arguments(c, 0, most)
	if err != nil {
		return err
	}
	home, err := record.DefaultHome()
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	if c.Bool("clear") {
		if err := clearBadNodes(home, named); err != nil {
			return err
		}
	}
	nodes, err := badnodes.List(home, time.Now())
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printJSON(map[string]any{"version": 1, "nodes": nodes}, "")
	case len(nodes) == 0:
		notef("no failures of nodes are remembered")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tCLUSTER\tFAILURES\tEXCLUDED\tLAST\tREASON\tUNIT")
	for _, node := range nodes {
		last := node.Failures[len(node.Failures)-1]
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n", node.Name, node.Cluster, len(node.Failures),
			map[bool]string{true: "yes", false: "no"}[node.Excluded], last.Time.Local().Format(time.DateTime), last.Reason, last.Unit)
	}
	return table.Flush()
}

// clearBadNodes takes names or Slurm's lists of them. With no argument at all it clears every node.
func clearBadNodes(home record.Home, lists []string) error {
	var named []string
	for _, list := range lists {
		nodes, err := slurm.ExpandHosts(list)
		if err != nil || len(nodes) == 0 {
			return exit.Usagef("%q is neither a node nor a list such as gpu[01-04]", list)
		}
		named = append(named, nodes...)
	}
	cleared, err := badnodes.Forget(home, named)
	if len(cleared) > 0 {
		notef("cleared %s", strings.Join(cleared, ", "))
	}
	if others := slices.DeleteFunc(named, func(node string) bool { return slices.Contains(cleared, node) }); len(others) > 0 && err == nil {
		notef("no failure of %s is remembered", strings.Join(others, ", "))
	}
	return err
}
