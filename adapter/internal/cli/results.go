package cli

import (
	"os"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/results"
	"dispatch-slurm/adapter/internal/exit"
)

func resultsCommand() *cli.Command {
	return &cli.Command{
		Name:      "results",
		Usage:     "list each point's parameters and metrics",
		ArgsUsage: "[RUN]",
		Description: `Shows the last value of each metric for each point of a sweep, by default for the latest run. The loss is
read from the output by itself, and the job file's metrics section adds others.

Examples:
   dispatch results sweep --sort val_loss
   dispatch results sweep --sort=-accuracy.max
   dispatch results sweep --point lr=1e-3 --csv > results.csv`,
		Flags: append(unitFlags(),
			&cli.StringFlag{Name: "sort", Usage: "order by `NAME`: a parameter, a metric, or METRIC.min or .max; -NAME puts the largest first"},
			switchFlag("csv", "print CSV, with each metric's last, lowest and highest value"), asJSONFlag()),
		Action: showResults,
	}
}

func showResults(c *cli.Context) error {
	if c.Bool("csv") && c.Bool("json") {
		return exit.Usagef("--csv and --json do not go together; keep one")
	}
	// Nearly all that is read stays in use, so collecting early only costs time.
	debug.SetGCPercent(400)
	run, err := inspectRun(c)
	if err != nil {
		return err
	}
	table, problems := results.Read(run)
	for _, problem := range problems[:min(len(problems), 5)] {
		notef("warning: %v", problem)
	}
	if !table.HasMetrics() {
		notef("%s has printed no loss or other metric so far; a metrics section in the job file says how to read them", run.ID)
	}
	if c.IsSet("sort") {
		if err := table.Sort(c.String("sort")); err != nil {
			return exit.Usagef("cannot sort: %v", err)
		}
	}
	if !c.Bool("csv") {
		return present(c, table, table.Show)
	}
	var text strings.Builder
	if err := table.WriteCSV(&text); err != nil {
		return err
	}
	_, err = os.Stdout.WriteString(text.String())
	return err
}
