package interactive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/placeholder"
)

// EnterCommand is the hidden command of dispatch that calls Enter.
const EnterCommand = "enter-shell"

// A visit is a shell's life on its node.
type visit struct {
	work        *plan.Work
	dir, binary string
	values      placeholder.Values
	session     shell.Session
	notef       func(string, ...any)
}

// Enter prepares the job's environment on the node, and runs argv or a shell in it. A shell opens even if
// setup fails, since finding out why is one reason to want it. dir is the folder that Allocate made.
func Enter(ctx context.Context, dir string, argv []string, notef func(string, ...any)) error {
	v, err := arrive(dir, notef)
	if err != nil {
		return err
	}
	err = v.prepare(ctx)
	if failure, ok := errors.AsType[*shell.Failure](err); ok && len(argv) > 0 {
		return exit.With(max(failure.Code, exit.Failure), err)
	} else if err != nil && len(argv) > 0 {
		return exit.With(exit.Usage, err)
	} else if err != nil {
		notef("%v; this shell is without it", err)
	}
	if len(argv) == 0 {
		// The rc files would undo what setup did to PATH, and a job does not read them either.
		v.session, argv = v.session.With(`PS1=(`+record.RunID(v.work.Name, "shell")+`) \h:\W\$ `), []string{"bash", "--norc"}
	}
	err = v.run(ctx, argv)
	if trap := v.session.Teardown(ctx, "", nil); trap != nil {
		trap.Stdout, trap.Stderr = os.Stdout, os.Stderr
		_ = trap.Run() // as in a job, it cannot change the exit code
	}
	return err
}

func arrive(dir string, notef func(string, ...any)) (*visit, error) {
	var b brief
	if err := record.Read(filepath.Join(dir, briefFile), &b); err != nil {
		return nil, fmt.Errorf("this node cannot read what 'dispatch shell' wrote for it: %w; try 'dispatch doctor --job'", err)
	}
	os.Remove(filepath.Join(dir, briefFile))
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	run := record.Run{ID: filepath.Base(dir)}
	unit := run.UnitID(record.Key{Stage: b.Work.Stage, Index: b.Index})
	session := shell.Session{Env: os.Environ(), Dir: b.Work.Workdir}.Without(link.AddressVariable).With(b.Variables...).
		With("DISPATCH_RUN="+run.ID, "DISPATCH_RUN_DIR="+dir, "DISPATCH_UNIT="+unit).WithPath(filepath.Dir(binary))
	// From 22.05 to 23.02 srun does not inherit --cpus-per-task.
	if cpus, ok := session.Lookup("SLURM_CPUS_PER_TASK"); ok {
		session = session.With("SRUN_CPUS_PER_TASK=" + cpus)
	}
	return &visit{work: &b.Work, dir: dir, binary: binary, values: b.Work.Values(run.ID, unit, b.Index), session: session, notef: notef}, nil
}

// prepare applies env and setup, as far as they go.
func (v *visit) prepare(ctx context.Context) (err error) {
	work := v.work
	v.session = v.session.With(allocation.Describe(ctx, v.session.Env)...)
	if _, err := os.Stat(work.Workdir); err != nil {
		v.session.Dir = "/"
		return fmt.Errorf("this node cannot see the workdir: %w", err)
	}
	if v.session, err = v.session.With("PWD="+work.Workdir).WithJobEnv(work.Env, v.values, false); err != nil {
		return err
	}
	if v.session = v.session.Login(ctx, work.Setup, work.Launch); work.Setup != "" {
		text, err := v.session.Values(v.values).Bash(work.Setup)
		if err != nil {
			return err
		}
		if v.session, err = v.session.Setup(ctx, text, work.Setup, nil, os.Stdout, os.Stderr); err != nil {
			return err
		}
	}
	v.session, err = v.session.WithJobEnv(work.Env, v.values, true)
	return err
}

func (v *visit) run(ctx context.Context, argv []string) error {
	// A launch document with a fault is for launch train to report.
	checkpoint, _ := roots.Of(v.work, v.session.Values(v.values), v.session.Dir)
	wrapping, err := v.container(checkpoint)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	switch {
	case v.work.Container != nil && !plan.Launches(launchfile.Command{Argv: argv}):
		if argv = slices.Concat(wrapping.Argv, argv); len(wrapping.Srun) > 0 {
			if hasTerminal() {
				wrapping.Srun = append(wrapping.Srun, "--pty")
			}
			srun := allocation.InImage(ctx, []string{allocation.Scheduler{}.Here().Name}, v.session.Env, wrapping.Srun, argv...)
			argv, v.session.Env = append([]string{srun.Path}, srun.Args[1:]...), srun.Env
		}
	case v.work.Launch != "" || v.work.Container != nil:
		// As in a job, a launcher stays outside the container and wraps its workers.
		told := link.Brief{Config: v.work.Launch, Values: v.values, Wrap: wrapping.Argv, Srun: wrapping.Srun}
		address, stop, err := serveBrief(told, v.rootKeeper(ctx, checkpoint))
		if err != nil {
			return err
		}
		defer stop()
		v.session = v.session.With(link.AddressVariable + "=" + address)
	}
	return attend(v.session.Command(ctx, argv...))
}

// container returns what puts a program into the job's container, if it has one.
func (v *visit) container(checkpoint *launchfile.Checkpoint) (container.Wrapping, error) {
	if v.work.Container == nil {
		return container.Wrapping{}, nil
	}
	request := container.Request{Container: *v.work.Container, Session: v.session, Values: v.values, Binary: v.binary, Folders: []string{v.work.Workdir, v.dir}}
	for _, variable := range v.work.Env {
		request.Variables = append(request.Variables, variable.Name)
	}
	if checkpoint != nil {
		if err := os.MkdirAll(checkpoint.Root, 0o777); err != nil {
			return container.Wrapping{}, fmt.Errorf("cannot make the checkpoint root, to mount it in the container: %w", err)
		}
		request.Folders = append(request.Folders, checkpoint.Root)
	}
	return container.Wrap(request)
}
