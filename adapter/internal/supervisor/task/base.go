package task

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/proc"
)

// base is what all kinds of task have. It does not change once the task is open.
type base struct {
	Job
	ctx      context.Context
	attempt  Attempt
	dir      string
	mark     proc.Mark
	relay    *joblog.Relay
	training *training
	// curves takes the launchers' samples. It is the field above, except in the copy that baseFor makes for a launch step.
	curves curves
	// doneBefore is recovery.doneFile as it was before the attempt.
	doneBefore doneFile
}

func (b *base) LastOutput() time.Time { return b.relay.LastOutput() }

// contained reports whether the command itself runs in a container. A launcher stays outside, and wraps its workers.
func (b *base) contained() bool { return b.Work.Container != nil && !plan.Launches(b.Work.Command) }

// runCommand runs the job's command on this node.
func (b *base) runCommand(session shell.Session, args []string) recovery.Exit {
	script, err := b.program(b.ctx, session, "command", b.Work.Command, args, b.contained())
	if err != nil {
		return recovery.Exit{Failure: record.Misconfigured(fmt.Errorf("command: %w", err))}
	}
	script.Stdout, script.Stderr = b.relay.Stdout, b.relay.Stderr
	err = script.Run()
	exit := recovery.Exit{Code: shell.ExitCode(err)}
	if script.Process == nil && b.ctx.Err() == nil {
		exit.Failure = record.NewEnding(link.ReasonForNoStart(err), exit.Code, "cannot start the command: %v", err)
	}
	return exit
}

// program fills in a command's placeholders, and prepares it to run on this node, in the job's container if contained.
func (b *base) program(
	ctx context.Context, session shell.Session, name string, command launchfile.Command, args []string, contained bool,
) (*shell.Script, error) {
	values := session.Values(b.Values)
	argv, err := values.Argv(command.Argv)
	if err != nil {
		return nil, err
	}
	if command.Bash != "" {
		text, err := values.Bash(command.Bash)
		if err != nil {
			return nil, err
		} else if !contained {
			return session.Bash(ctx, name, text, args, b.Work.Signal.Name), nil
		}
		argv = shell.Argv(name, shell.StopTrap(b.Work.Signal.Name)+text, nil)
	}
	if contained {
		argv = slices.Concat(b.Wrapping.Argv, argv)
	}
	return &shell.Script{Cmd: session.Command(ctx, slices.Concat(argv, args)...)}, nil
}

// killAll kills the attempt's processes on this node, and reports whether they are gone.
func (b *base) killAll() bool {
	ctx, cancel := context.WithTimeout(context.Background(), b.Work.Recovery.Lease)
	defer cancel()
	return b.mark.Kill(ctx)
}
