package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/clean"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/yamlfile"
)

func cleanCommand() *cli.Command {
	return &cli.Command{
		Name:      "clean",
		Usage:     "remove old finished runs, and unused copies of dispatch",
		ArgsUsage: "[RUN]",
		Description: `Removes the records, logs and snapshots of runs that ended long ago, or of the one that is named. It
never removes a live run, a checkpoint, or any other file that a job wrote and that is only there.

Examples:
   dispatch clean --dry-run
   dispatch clean --older-than 7d
   dispatch clean llama-sft-k3f9ab`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Value: "30d", Usage: "remove runs that ended more than `TIME` ago; 0s for all"},
			switchFlag("dry-run", "say what would be removed, and remove nothing"),
			asJSONFlag(),
		},
		Action: func(c *cli.Context) error {
			age, err := yamlfile.ParseDuration(c.String("older-than"))
			if err != nil || age < 0 {
				return exit.Usagef("--older-than cannot be %q; write a number and a unit, such as 12h or 30d", c.String("older-than"))
			}
			request := clean.Request{Before: time.Now().Add(-age), DryRun: c.Bool("dry-run")}
			if c.NArg() > 0 && c.IsSet("older-than") {
				return exit.Usagef("name a run, or give --older-than, but not both")
			} else if c.NArg() > 0 {
				run, selection, err := findRun(c, true)
				if err != nil {
					return err
				} else if selection != (record.Selection{}) {
					return exit.Usagef("%s is one point, and clean removes whole runs; name the run %s", c.Args().First(), run.ID)
				}
				request.Only = run.Dir
			}
			home, err := record.DefaultHome()
			if err != nil {
				return err
			}
			result, err := clean.Clean(c.Context, home, request)
			if result == nil {
				return err
			}
			if request.Only != "" && len(result.Kept) > 0 {
				return exit.Usagef("%s was not removed: %s", result.Kept[0].ID, terminal.Clean(result.Kept[0].Why))
			}
			return errors.Join(err, present(c, result, func(page *terminal.Page) { showCleaned(page, result, c.String("older-than")) }))
		},
	}
}

func showCleaned(page *terminal.Page, result *clean.Result, age string) {
	verb := "removed"
	if result.DryRun {
		verb = "would remove"
	}
	for _, run := range result.Runs {
		page.Line(terminal.Span{Text: fmt.Sprintf("%s %s (%s)", verb, run.ID, terminal.Bytes(float64(run.Bytes)))})
		for i, path := range run.Left {
			if i == 3 {
				page.Line(terminal.Dim.Of(fmt.Sprintf("  and %d more", len(run.Left)-i)))
				break
			}
			page.Paragraph(terminal.Dim.Of("  but not "), terminal.Span{Text: path})
		}
	}
	for _, run := range result.Kept {
		page.Paragraph(terminal.Yellow.Of("kept "), terminal.Span{Text: run.ID + ": " + run.Why})
	}
	if len(result.Runs)+len(result.Binaries) == 0 {
		page.Paragraph(terminal.Span{}, terminal.Span{Text: "nothing to remove; --older-than is " + age})
		return
	}
	page.Paragraph(terminal.Span{}, terminal.Span{Text: fmt.Sprintf("%s %s and %s of dispatch, %s in all",
		verb, terminal.Count(len(result.Runs), "run"), terminal.Count(len(result.Binaries), "unused build"), terminal.Bytes(float64(result.Bytes)))})
}
