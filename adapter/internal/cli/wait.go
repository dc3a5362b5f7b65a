package cli

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/tell"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

func waitCommand() *cli.Command {
	return &cli.Command{
		Name:      "wait",
		Usage:     "wait for a run to end, and exit with its code",
		ArgsUsage: "[RUN]",
		Description: `Waits through any outage of Slurm's controller. Ctrl-C only detaches, and exits 130. A stage that
was skipped gives 1 after a failure, 75 after a cancel, and otherwise 0.

Example:
   dispatch wait llama-sft && ./upload.sh`,
		Flags: append(unitFlags(), switchFlag("evaluations", "wait for the jobs of onCheckpoint too; they do not change the exit code"),
			&cli.BoolFlag{Name: "json", Usage: "print the run as status --json does when it has ended"}),
		Action: func(c *cli.Context) error {
			run, selection, err := findRun(c, false)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(c)
			defer stop()
			return awaitRun(ctx, c, run, selection)
		},
	}
}

func awaitRun(ctx context.Context, c *cli.Context, run *record.Run, selection record.Selection) error {
	state, err := status.Wait(ctx, run, selection, func(err error) { notef("still waiting: %v", err) })
	if err == nil && c.Bool("evaluations") {
		err = evaluate.Wait(ctx, run, selection)
	}
	if errors.Is(err, context.Canceled) {
		notef("detached; %s goes on: see 'dispatch status %[1]s', or end it with 'dispatch cancel %[1]s'", run.ID)
		return exit.Silently(exit.CtrlC)
	} else if err != nil {
		return err
	}
	tell.Unreported(ctx, run, notef)
	for i, warning := range state.Warnings {
		if i == 3 {
			notef("'dispatch status %s' has more warnings", run.ID)
			break
		} else if warning != state.Message {
			notef("warning: %s", warning)
		}
	}
	if state.State == status.Succeeded {
		notef("%s succeeded", run.ID)
	} else {
		notef("%s %s: %s", run.ID, state.State, state.Message)
	}
	if c.Bool("json") {
		if err := printRuns(status.NewView(ctx).AddEvaluations(state)); err != nil {
			return err
		}
	}
	return exit.Silently(state.Code())
}

func printRun(ctx context.Context, run *record.Run) error {
	return printRuns(status.NewView(ctx).Run(run, record.Selection{}))
}
