package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/yamlfile"
)

// leastInterval protects the controller from status --watch.
const leastInterval = 2 * time.Second

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "show what runs are doing",
		ArgsUsage: "[RUN]",
		Description: `Lists runs, or shows one in detail. RUN is an id, a name (its latest run) or a Slurm job id. One
squeue call serves all runs, and finished runs need none.

Examples:
   dispatch status
   dispatch status llama-sft --watch
   dispatch status sweep --point 3
   dispatch status --json | jq -r '.runs[] | select(.state == "failed") | .id'`,
		Flags: append(unitFlags(),
			switchFlag("all", "leave out no finished run, point or attempt", "a"),
			switchFlag("watch", "refresh until Ctrl-C, or until RUN is done", "w"),
			&cli.StringFlag{Name: "interval", Value: "10s", Usage: "with --watch, the `TIME` between refreshes; at least 2s"},
			asJSONFlag()),
		Action: func(c *cli.Context) error {
			look, err := statusSource(c)
			if err != nil {
				return err
			}
			if c.Bool("watch") {
				return watchStatus(c, look)
			}
			runs, err := look(c.Context)
			if err != nil {
				return err
			}
			return printStatus(c, runs)
		},
	}
}

type statusLook func(context.Context) ([]*status.Run, error)

func statusSource(c *cli.Context) (statusLook, error) {
	if c.NArg() > 0 {
		run, selection, err := findRun(c, true)
		return func(ctx context.Context) ([]*status.Run, error) {
			view := status.NewView(ctx)
			return []*status.Run{view.AddEvaluations(view.Run(run, selection))}, nil
		}, err
	}
	if c.IsSet("stage") || c.IsSet("point") {
		return nil, exit.Usagef("--stage and --point need a run; 'dispatch status' lists them")
	}
	// Nearly all that is read stays in use, so collecting early only costs time.
	debug.SetGCPercent(800)
	home, err := record.DefaultHome()
	return func(ctx context.Context) ([]*status.Run, error) { return status.NewView(ctx).All(home) }, err
}

func statusPage(c *cli.Context, page *terminal.Page, runs []*status.Run) *terminal.Page {
	if c.NArg() > 0 {
		statusview.Detail(page, runs[0], c.Bool("all"), time.Now())
	} else if len(runs) > 0 {
		statusview.List(page, runs, c.Bool("all"), c.Bool("watch"), time.Now())
	}
	return page
}

func printStatus(c *cli.Context, runs []*status.Run) error {
	if c.Bool("json") {
		return printRuns(runs...)
	}
	if len(runs) == 0 {
		notef("there are no runs yet; 'dispatch init' writes a job file, and 'dispatch submit job.yaml' starts it")
	}
	_, err := os.Stdout.WriteString(statusPage(c, newPage(), runs).String())
	return err
}

// watchStatus redraws a terminal, and adds to anything else.
func watchStatus(c *cli.Context, look statusLook) error {
	interval, err := yamlfile.ParseDuration(c.String("interval"))
	if err != nil {
		return exit.Usagef("--interval cannot be %q; write a number and a unit, such as 30s or 5m", c.String("interval"))
	} else if interval < leastInterval {
		return exit.Usagef("--interval must be at least %v, to spare the controller", leastInterval)
	}
	ctx, stop := interruptible(c)
	defer stop()
	redraw := terminal.ScreenOf(os.Stdout).Rows > 0 && !c.Bool("json")
	if redraw {
		fmt.Print(terminal.OtherScreen)
	}
	var shown []*status.Run
	for err == nil {
		var runs []*status.Run
		if runs, err = look(ctx); err != nil || ctx.Err() != nil {
			break
		}
		if shown = runs; redraw {
			page := newPage()
			page.Line(terminal.Dim.Of(fmt.Sprintf("%s, every %v; Ctrl-C stops watching", time.Now().Format(time.TimeOnly), interval)))
			_, err = os.Stdout.WriteString(statusPage(c, page, runs).Frame())
		} else {
			err = printStatus(c, runs)
		}
		if c.NArg() > 0 && runs[0].Done || !slurm.Pause(ctx, interval) {
			break
		}
	}
	if redraw {
		fmt.Print(terminal.OwnScreen)
		if len(shown) > 0 {
			err = errors.Join(err, printStatus(c, shown))
		}
	}
	return err
}
