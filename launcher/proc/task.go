package proc

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/proc"
)

// RunTask makes this process, which is a scheduler's task, run argv, and returns the exit code that a shell would
// report. It fails only if argv cannot be started.
//
// A program that can take signals for itself replaces this process. If a script or a wrapper stands in front of
// it, this process stays as their parent. It then passes each signal on, but for the processes that the scheduler
// signals itself: reached says whether it does so for those within the task's process group, and for those outside.
// After TERM or save it also outlives the programs that are saving, since the scheduler kills them when the task ends.
func RunTask(argv []string, save syscall.Signal, reached func(inGroup bool) bool) (int, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the user's own PATH may name the present folder
		return 0, err
	}
	if proc.LacksInterpreter(path) {
		path, argv = "/bin/sh", slices.Concat([]string{"sh", path}, argv[1:]) // as execvp does
	}
	if !proc.MayWrap(argv) {
		return 0, syscall.Exec(path, argv, os.Environ())
	}
	signals, exits := make(chan os.Signal, 8), make(chan os.Signal, 1)
	signal.Notify(signals, proc.Catchable...)
	signal.Notify(exits, syscall.SIGCHLD)
	if err := proc.AdoptOrphans(); err != nil {
		return 0, err
	}
	child, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, err
	}
	t := task{save: save, reached: reached}
	for {
		select {
		case sig := <-signals:
			t.pass(sig.(syscall.Signal))
		case <-exits:
			if status, ended := reap(child); ended {
				t.awaitSave(proc.Code(status), signals)
				return proc.Code(status), nil
			}
		}
	}
}

// task is the parent of a script or a wrapper.
type task struct {
	save    syscall.Signal
	reached func(inGroup bool) bool
	// stopping says that TERM or the save signal has come, and saving holds the programs that it was for.
	stopping bool
	saving   []proc.Process
}

func (t *task) stops(sig syscall.Signal) bool { return sig == t.save || sig == syscall.SIGTERM }

func (t *task) pass(sig syscall.Signal) {
	role := proc.Command // any other signal is no reason to end a script
	if t.stops(sig) {
		role = proc.Step
	}
	table := proc.Snapshot()
	delivery := table.Deliver(sig, role, table[os.Getpid()]...)
	if t.stops(sig) {
		t.stopping = true
		t.saving = append(t.saving, delivery.Targets...)
		t.saving = append(t.saving, slices.DeleteFunc(table.Descendants(os.Getpid()), isNotSrun)...)
	}
	delivery.Targets = slices.DeleteFunc(delivery.Targets, func(p proc.Process) bool {
		return t.reached(p.Group == syscall.Getpgrp())
	})
	delivery.Send(sig)
}

func isNotSrun(p proc.Process) bool { return p.Name != "srun" }

// awaitSave waits for the programs that have outlived the child.
func (t *task) awaitSave(code int, signals <-chan os.Signal) {
	// A scheduler that signals every process may end the child before this process has acted on the signal.
	patience := time.Duration(0)
	if t.stops(syscall.Signal(code-128)) || code == 75 {
		patience = 200 * time.Millisecond
	}
	if !t.stopping && (patience > 0 || len(signals) > 0) {
		select {
		case sig := <-signals:
			t.pass(sig.(syscall.Signal))
		case <-time.After(max(patience, time.Millisecond)):
		}
	}
	for slices.ContainsFunc(t.saving, proc.Process.Alive) {
		select {
		case sig := <-signals:
			t.pass(sig.(syscall.Signal))
		case <-time.After(20 * time.Millisecond):
		}
	}
	if !t.stopping {
		return
	}
	// The readers of pipes have the programs' last lines to pass on.
	filters := proc.Snapshot().PipeReaders(os.Getpid())
	for begun := time.Now(); slices.ContainsFunc(filters, proc.Process.Alive) && time.Since(begun) < time.Second; {
		time.Sleep(5 * time.Millisecond)
	}
}

// reap collects every child that has ended, adopted ones too, and reports whether the awaited one was among them.
func reap(awaited int) (status syscall.WaitStatus, ended bool) {
	for {
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 || pid == awaited {
			return status, pid == awaited
		}
	}
}
