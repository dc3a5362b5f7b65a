package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/logs"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/steer"
	"dispatch-slurm/adapter/internal/run/submit"
)

func submitCommand() *cli.Command {
	return &cli.Command{
		Name:      "submit",
		Usage:     "submit a job file, and print the run's id",
		ArgsUsage: "JOB.yaml [-- ARG...]",
		Description: `With --wait or --follow, the exit code is the run's. Ctrl-C then only detaches.

Examples:
   dispatch submit job.yaml --follow
   dispatch submit job.yaml --set resources.nodes=4 -- --lr 1e-5
   dispatch submit job.yaml --dry-run`,
		Flags: append(append(jobFlags(), attachFlags()...),
			&cli.BoolFlag{Name: "dry-run", Usage: "print the script, ask Slurm whether it would run, and submit nothing"}),
		Action: func(c *cli.Context) error {
			if c.Bool("dry-run") && c.Bool("json") {
				return exit.Usagef("--dry-run prints a script, and no run; leave out --json, or use 'dispatch validate --json'")
			}
			job, err := loadJob(c)
			if err != nil {
				return err
			}
			home, err := record.DefaultHome()
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			if c.Bool("dry-run") {
				return submit.DryRun(c.Context, home, job, os.Stdout, notef)
			}
			ctx, stop := interruptible(c)
			defer stop()
			run, err := submit.Submit(ctx, home, job, notef)
			if err != nil {
				return err
			}
			return attach(ctx, c, run)
		},
	}
}

func retryCommand() *cli.Command {
	return &cli.Command{
		Name:      "retry",
		Usage:     "run again what did not succeed, and the stages behind it",
		ArgsUsage: "RUN",
		Description: `The units keep their ids and their scripts, and get fresh budgets and this shell's environment.

Examples:
   dispatch retry llama-sft
   dispatch retry llama-sft --stage train --point 3 --wait
   dispatch retry llama-sft --point 3 --set resources.mem=120G`,
		Flags: append(append(unitFlags(), setFlag()), attachFlags()...),
		Action: func(c *cli.Context) error {
			if c.IsSet("set") {
				once(c, "stage", "point")
				return steerRun(c, steer.Command.Retry)
			}
			run, selection, err := findRun(c, true)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(c)
			defer stop()
			if err := submit.Retry(ctx, run, selection, notef, nil); err != nil {
				return err
			}
			return attach(ctx, c, run)
		},
	}
}

func attachFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "wait", Usage: "wait for the run to end"},
		&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "print the run's output until it ends"},
		&cli.BoolFlag{Name: "json", Usage: "print the run as status --json does, in place of its id"},
	}
}

// interruptible returns a context that the first Ctrl-C ends. The second ends the program.
func interruptible(c *cli.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// attach prints the id of a run that has been queued, and stays with it if the flags say so.
func attach(ctx context.Context, c *cli.Context, run *record.Run) error {
	announceRun(c, run)
	if c.Bool("follow") {
		out := os.Stdout
		if c.Bool("json") {
			out = os.Stderr
		}
		if err := logs.Follow(ctx, run, logs.Filter{}, followTo(out)); err != nil && ctx.Err() == nil {
			notef("cannot follow the output: %v", err)
		}
	}
	if c.Bool("wait") || c.Bool("follow") {
		return awaitRun(ctx, c, run, record.Selection{})
	}
	if c.Bool("json") {
		return printRun(ctx, run)
	}
	return nil
}
