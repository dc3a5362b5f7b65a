package supervisor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/templates"
)

// launches reports that the command is the launcher and nothing else.
func (s *supervisor) launches() bool {
	argv := s.work.Command.Argv
	return len(argv) >= 2 && argv[0] == "launch" && argv[1] == "train"
}

// command runs the unit's command to its end, or until ctx ends.
func (a *attempt) command(ctx context.Context) outcome {
	s, command, args := a.s, a.s.work.Command, a.s.work.Args
	switch {
	case len(s.work.Steps) > 0:
		return a.steps(ctx, s.work.Steps)
	case s.contained() && len(s.wrapping.Srun) > 0:
		return a.steps(ctx, [][]plan.Step{{{Name: "command", Command: command}}})
	case s.launches():
		args = nil // the brief carries them
	}
	script, err := s.program(ctx, a.session, "command", command, args, s.contained())
	if err != nil {
		return outcome{ending: badConfig(fmt.Errorf("command: %w", err))}
	}
	script.Stdout, script.Stderr = a.relay.Stdout, a.relay.Stderr
	err = script.Run()
	out := outcome{code: shell.ExitCode(err)}
	if script.Process == nil && ctx.Err() == nil {
		out.ending = ending(record.BadConfig, out.code, "cannot start the command: %v", err)
	}
	return out
}

// program fills in a command's placeholders, and prepares it to run on this node, in the job's container if contained.
func (s *supervisor) program(ctx context.Context, session shell.Session, name string, command launchfile.Command, args []string, contained bool) (*shell.Script, error) {
	values := session.Values(s.values)
	argv, err := values.Argv(command.Argv)
	if err != nil {
		return nil, err
	}
	if command.Bash != "" {
		text, err := values.Bash(command.Bash)
		if err != nil {
			return nil, err
		} else if !contained {
			return session.Bash(ctx, name, text, args, s.work.Signal.Name), nil
		}
		argv = shell.Argv(name, shell.StopTrap(s.work.Signal.Name)+text, nil)
	}
	if contained {
		argv = slices.Concat(s.wrapping.Argv, argv)
	}
	return &shell.Script{Cmd: session.Command(ctx, slices.Concat(argv, args)...)}, nil
}

// srunWrapper lets steps overlap, since one on a lost node would hold its share of the other nodes too. A step that
// asks for --exclusive, or for GPUs of its own with --exact, is kept apart, and leaves a file to say so.
const srunWrapper = `#!/bin/sh
asks= value=
for word; do
	case $word in
	--exclusive) asks="$asks exact gpus" value= ;;
	--exact | --overlap) asks="$asks ${word#--}" value= ;;
	--gres* | --gpus* | -G*) asks="$asks gpus" value=maybe ;;
	--*=* | -[!-]?*) value= ;;
	-*) value=maybe ;;
	*) [ -n "$value" ] || break; value= ;;
	esac
done
case $asks in
*overlap*) ;;
*exact*gpus* | *gpus*exact*) true >%s ;;
*) set -- --overlap "$@" ;;
esac
exec %s %s "$@"
`

func (a *attempt) apartFile() string { return filepath.Join(a.dir, "steps-apart") }

// spoilsAllocation reports that a step which can never end holds what the next attempt would need.
func (a *attempt) spoilsAllocation(ending *record.Ending) bool {
	if ending.Reason != record.NodeLost {
		return false
	}
	_, err := os.Stat(a.apartFile())
	return err == nil
}

// hideSpares makes the job look as if it had only the attempt's nodes. srun takes no list of nodes from its
// environment, so a small srun in front of the real one leaves out the others.
func (a *attempt) hideSpares() error {
	others := slices.DeleteFunc(slices.Clone(a.s.journal.read().Nodes), func(node string) bool { return slices.Contains(a.nodes, node) })
	// Steps and the launcher choose their own nodes, and a container has no srun.
	if len(others) == 0 || len(a.s.work.Steps) > 0 || a.s.launches() || a.s.contained() {
		return nil
	}
	srun, err := a.session.LookPath("srun")
	if err != nil {
		return err
	}
	dir := filepath.Join(a.dir, "bin")
	wrapper := fmt.Sprintf(srunWrapper, templates.Word(a.apartFile()), templates.Word(srun), templates.Word("--exclude="+strings.Join(others, ",")))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "srun"), []byte(wrapper), 0o700); err != nil {
		return err
	}
	count, list := strconv.Itoa(len(a.nodes)), strings.Join(a.nodes, ",")
	a.session = a.session.WithPath(dir).Without("SLURM_TASKS_PER_NODE").With(
		"SLURM_NNODES="+count, "SLURM_JOB_NUM_NODES="+count, "SLURM_NODELIST="+list, "SLURM_JOB_NODELIST="+list)
	text, _ := a.session.Lookup("SLURM_NTASKS_PER_NODE")
	if each, err := strconv.Atoi(text); err == nil {
		tasks := strconv.Itoa(each * len(a.nodes))
		a.session = a.session.With("SLURM_NTASKS="+tasks, "SLURM_NPROCS="+tasks)
	}
	return nil
}
