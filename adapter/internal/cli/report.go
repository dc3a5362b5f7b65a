package cli

import (
	"bytes"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/report"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/terminal"
)

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "show where a run's time went, what it used, and what to ask for next time",
		ArgsUsage: "[RUN]",
		Description: `Shows queue, setup, start-up, work and lost work on a timeline, the loss and other metrics, and memory,
CPU and GPU use against what was asked for, by default for the latest run. It needs no accounting.

Examples:
   dispatch report
   dispatch report sweep --point 3
   dispatch report llama-sft --html > report.html`,
		Flags: append(unitFlags(), switchFlag("html", "print one self-contained page; on a terminal, write it to RUN.html"), asJSONFlag()),
		Action: func(c *cli.Context) error {
			if c.Bool("html") && c.Bool("json") {
				return exit.Usagef("--html and --json do not go together; keep one")
			}
			run, err := inspectRun(c)
			if err != nil {
				return err
			}
			made := report.Make(run, time.Now())
			if !c.Bool("html") {
				return present(c, made, made.Show)
			}
			var page bytes.Buffer
			if err := made.WriteHTML(&page); err != nil {
				return err
			}
			if terminal.ScreenOf(os.Stdout).Columns == 0 {
				_, err := page.WriteTo(os.Stdout)
				return err
			}
			return writePage(run.ID, page.Bytes())
		},
	}
}

func writePage(run string, page []byte) error {
	if err := os.WriteFile(run+".html", page, 0o666); err != nil {
		return err
	}
	notef("wrote %s.html", run)
	return nil
}
