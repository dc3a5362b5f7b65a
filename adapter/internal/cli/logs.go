package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/logs"
	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "print a run's output",
		ArgsUsage: "[RUN]",
		Description: `Prints the output of all attempts and Slurm jobs, by default of the latest run. A progress bar appears
in its last state, and nothing in the output can act on the terminal.

Examples:
   dispatch logs -f
   dispatch logs llama-sft --rank 3 --attempt last
   dispatch logs sweep --point 7 -n 20
   less $(dispatch logs --path)`,
		Flags: append(unitFlags(),
			switchFlag("follow", "go on printing until the run is done", "f"),
			numberFlag("tail", "only the last `N` lines of each unit", "all", "n"),
			&cli.GenericFlag{Name: "attempt", Usage: "only the attempt `N`, from 1, or last", Value: &repeated{}},
			numberFlag("rank", "the whole log of the rank `N`", "all"),
			&cli.GenericFlag{Name: "step", Usage: "the log of the step `NAME`", Value: &repeated{}},
			&cli.StringFlag{Name: "evaluation", Usage: "the output of onCheckpoint for the save at `STEP`, or for the last"},
			switchFlag("raw", "print the bytes as the job wrote them"),
			switchFlag("path", "print the files' paths"),
			switchFlag("json", "print a JSON object for each line")),
		Action: printLogs,
	}
}

func logFilter(c *cli.Context) (logs.Filter, error) {
	filter := logs.Filter{Step: c.String("step")}
	for _, pair := range [][2]string{{"raw", "json"}, {"path", "follow"}} {
		if c.IsSet(pair[0]) && c.IsSet(pair[1]) {
			return filter, exit.Usagef("--%s and --%s do not go together; keep one", pair[0], pair[1])
		}
	}
	for name, field := range map[string]**int{"rank": &filter.Rank, "tail": &filter.Tail} {
		if c.Int(name) < 0 {
			return filter, exit.Usagef("--%s cannot be negative", name)
		} else if c.IsSet(name) {
			*field = new(c.Int(name))
		}
	}
	if strings.Contains(filter.Step, "/") {
		return filter, exit.Usagef("%q is not the name of a step", filter.Step)
	}
	if text := c.String("attempt"); text == "last" {
		filter.Attempt = logs.LastAttempt
	} else if c.IsSet("attempt") {
		if filter.Attempt, _ = strconv.Atoi(text); filter.Attempt < 1 {
			return filter, exit.Usagef("--attempt takes a number from 1, or last, not %q", text)
		}
	}
	once(c, "rank", "step", "attempt")
	return filter, nil
}

func printLogs(c *cli.Context) error {
	filter, err := logFilter(c)
	if err != nil {
		return err
	}
	run, selection, err := findRun(c, false)
	if err != nil {
		return err
	}
	if c.IsSet("evaluation") {
		if run, err = findEvaluation(run, selection, c.String("evaluation")); err != nil {
			return err
		}
		selection = record.Selection{}
	}
	filter.Selection = selection
	format := logs.Text
	if c.Bool("json") {
		format = logs.JSON
	} else if c.Bool("raw") {
		format = logs.Raw
	}
	reader := logs.Open(run, filter)
	switch missing := reader.Missing(); {
	case errors.Is(missing, logs.ErrNotStarted):
		if state := status.NewView(c.Context).Run(run, selection); len(state.Units) > 0 {
			notef("%s has no output: %s", run.ID, terminal.Clean(statusview.Doing(state.Units[0], time.Now())))
		}
	case missing != nil && !c.Bool("follow"):
		return missing
	}
	switch {
	case c.Bool("path"):
		files := append([]string{}, reader.Files()...)
		return present(c, map[string]any{"version": 1, "files": files}, func(page *terminal.Page) {
			for _, path := range files {
				page.Columns = 0
				page.Line(terminal.Span{Text: path})
			}
		})
	case c.Bool("follow"):
		if err := reader.Follow(c.Context, format, followTo(os.Stdout)); err != nil {
			return err
		}
		if missing := reader.Missing(); !errors.Is(missing, logs.ErrNotStarted) {
			return missing
		}
		return nil
	}
	return reader.Print(c.Context, format, os.Stdout)
}
