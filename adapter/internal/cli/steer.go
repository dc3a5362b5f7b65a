package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/change"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/steer"
	"dispatch-slurm/launcher/yamlfile"
)

func setFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "set", Usage: "change a key of the job file, as `PATH=VALUE`", KeepSpace: true}
}

func runJSONFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print the run as status --json does"}
}

func updateCommand() *cli.Command {
	return &cli.Command{
		Name:      "update",
		Usage:     "change a run's queued and later jobs, and interrupt nothing",
		ArgsUsage: "RUN --set PATH=VALUE",
		Description: `A queued job keeps its place where Slurm allows that.

Examples:
   dispatch update llama-sft --set resources.time=12h
   dispatch update llama-sft --point 3 --set resources.mem=120G --set recovery.retries=5`,
		Flags: append(unitFlags(), setFlag(), runJSONFlag()),
		Action: func(c *cli.Context) error {
			if !c.IsSet("set") {
				return exit.Usagef("say what to change, as in --set resources.time=12h")
			}
			return steerRun(c, steer.Command.Update)
		},
	}
}

func restartCommand() *cli.Command {
	return &cli.Command{
		Name:      "restart",
		Usage:     "save, and start again in the same allocation with today's code",
		ArgsUsage: "RUN",
		Description: `It spends no retry. If the new code fails at once, the allocation waits five minutes for another restart.

Examples:
   dispatch restart llama-sft
   dispatch restart llama-sft --set vars.lr=1e-5`,
		Flags:  append(unitFlags(), setFlag(), runJSONFlag()),
		Action: func(c *cli.Context) error { return steerRun(c, steer.Command.Restart) },
	}
}

func pauseCommand() *cli.Command {
	return &cli.Command{
		Name:      "pause",
		Usage:     "save, and give the allocation up until dispatch resume",
		ArgsUsage: "RUN",
		Description: `The stages that wait for what is paused are paused with it.

Examples:
   dispatch pause llama-sft
   dispatch pause llama-sft --point 3-7`,
		Flags:  append(unitFlags(), runJSONFlag()),
		Action: func(c *cli.Context) error { return steerRun(c, steer.Command.Pause) },
	}
}

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name:      "resume",
		Usage:     "queue a paused run again",
		ArgsUsage: "RUN",
		Description: `The units get fresh budgets and this shell's environment.

Examples:
   dispatch resume llama-sft
   dispatch resume llama-sft --set resources.nodes=8 --wait`,
		Flags:  append(append(unitFlags(), setFlag()), attachFlags()...),
		Action: func(c *cli.Context) error { return steerRun(c, steer.Command.Resume) },
	}
}

// readSteering returns what the command line asks of a run.
func readSteering(c *cli.Context) (steer.Command, error) {
	name, err := runName(c, true)
	if err != nil {
		return steer.Command{}, err
	}
	run, parts, err := runParts(c, name)
	if err != nil {
		return steer.Command{}, err
	}
	if c.Command.Name == "retry" { // it acts on one part, as it does without --set
		parts = parts[len(parts)-1:]
	}
	wish := change.Wish{Command: c.Command.Name, Part: partNames(run, parts...), Sets: c.StringSlice("set")}
	return steer.Command{Run: run, Parts: parts, Wish: wish, Notef: notef}, nil
}

// steerRun is the action of each command that changes a run.
func steerRun(c *cli.Context, act func(steer.Command, context.Context) error) error {
	command, err := readSteering(c)
	if err != nil {
		return err
	}
	run := command.Run
	if err := command.Check(); err != nil {
		return err
	}
	if err := becomeOwnBinary(run); err != nil {
		return err
	}
	ctx, stop := interruptible(c)
	defer stop()
	err = act(command, ctx)
	if _, inFile := errors.AsType[yamlfile.Problems](err); inFile {
		return fileError(err)
	}
	switch queues := c.Command.Name == "resume" || c.Command.Name == "retry"; {
	case err != nil:
		return err
	case queues:
		return attach(ctx, c, run)
	case c.Bool("json"):
		return printRun(ctx, run)
	}
	return nil
}

// becomeOwnBinary hands the command to the run's copy of dispatch, unless this is the same program. A later release
// might write a script that the run's supervisors cannot read.
func becomeOwnBinary(run *record.Run) error {
	if err := run.CheckBinary(); err != nil {
		return err
	}
	if same, err := record.IsThisProgram(run.Binary); same || err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", run.Binary, syscall.Exec(run.Binary, append([]string{run.Binary}, os.Args[1:]...), os.Environ()))
}
