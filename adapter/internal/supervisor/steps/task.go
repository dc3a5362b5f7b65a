package steps

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/launcher/proc"
)

// TaskCommand is the hidden command that each task of a step starts as, so that the save signal reaches a
// program beneath a script or a wrapper. Its arguments are the signal, the process tracker and the program.
const TaskCommand = "step-task"

// sweepFlag and a service's id, as TaskCommand's arguments, kill what that service has left behind on a node.
const sweepFlag = "--sweep"

// ifItRuns starts the task without dispatch in an image whose C library is too old for it, or is not glibc.
const ifItRuns = `"$1" --version >/dev/null 2>&1 || { shift 4
echo "dispatch: warning: dispatch cannot run in this image, so the save signal may not reach a program beneath a script" >&2; }
exec "$@"`

// taskParent returns what goes in front of each task's argv.
func (a *Attempt) taskParent() []string {
	self, err := os.Executable()
	// Go's runtime sends itself URG, so that one cannot be passed on.
	if err != nil || a.Signal == "URG" {
		return nil
	}
	argv := []string{self, TaskCommand, a.Signal, a.getenv("DISPATCH_SLURM_PROCTRACK")}
	if len(a.Srun) > 0 { // Pyxis starts the task inside the container
		return append([]string{"sh", "-c", ifItRuns, "sh"}, argv...)
	}
	return argv
}

// RunTask is TaskCommand, and returns its exit code.
func RunTask(args []string) int {
	if len(args) == 2 && args[0] == sweepFlag {
		proc.Mark{Variable: "DISPATCH_ATTEMPT", Value: args[1]}.Kill(context.Background())
		return 0
	}
	if len(args) < 3 {
		fmt.Fprintln(os.Stderr, "dispatch: this command is for a job's steps to run")
		return exit.Usage
	}
	save, tracker, argv := unix.SignalNum("SIG"+args[0]), args[1], args[2:]
	// Slurm signals every process under linuxproc, the task's group under pgid, and the task alone under cgroup.
	reached := func(inGroup bool) bool { return slurm.SignalsEveryProcess(tracker) || tracker == "pgid" && inGroup }
	allocation.EnterTask()
	code, err := proc.RunTask(argv, save, reached)
	switch {
	case err == nil:
		return code
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		fmt.Fprintf(os.Stderr, "dispatch: cannot run %q: No such file or directory\n", argv[0])
		return 127
	default:
		fmt.Fprintf(os.Stderr, "dispatch: cannot run %q: %v\n", argv[0], err)
		return 126
	}
}
