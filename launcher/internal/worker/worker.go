package worker

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/lines"
	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/progress"
)

const lastLines = 20

// worker is one process that the Crew started, with everything beneath it.
type worker struct {
	runner.Process
	crew   *Crew
	nested bool
	cmd    *exec.Cmd
	pid    int
	stream *output.Stream
	// progress reads the steps and metrics in its output.
	progress *progress.Reader

	ended, failed atomic.Bool
	// stopped says that the launcher killed it.
	stopped atomic.Bool
	killing sync.Once
	// told is set when the launcher sends the save signal.
	told atomic.Pointer[told]
	// atHang is its output before it was made to print its stacks.
	atHang atomic.Pointer[wire.Exit]
	// closing says that the torchrun in it has begun to stop its ranks.
	closing atomic.Bool
	started chan struct{}
}

// told sorts a worker's processes at the save signal.
type told struct {
	// targets got it from the launcher, relayed may get it from a script, and filters were reading a pipe.
	targets, relayed, filters []proc.Process
}

func (w *worker) start(start wire.Start) error {
	options := output.Options{Console: w.crew.console, Log: w.crew.path("rank-%d.log", w.Rank)}
	switch {
	case w.nested && start.Place.Count > 1:
		options.Prefix = fmt.Sprintf("[%d-%d] ", w.Rank, w.Rank+start.Place.Count-1)
	case start.Job.World > 1:
		options.Prefix = fmt.Sprintf("[%d] ", w.Rank)
	}
	options.Watch = func(chunk []byte) {
		if _, _ = w.progress.Write(chunk); w.nested {
			w.watchTorchrun(chunk)
		}
	}
	w.started = make(chan struct{})
	stream, pipe, err := output.NewStream(options)
	if err != nil {
		return err
	}
	defer pipe.Close()
	w.stream, w.cmd = stream, exec.Command(w.Argv[0], w.Argv[1:]...)
	if errors.Is(w.cmd.Err, exec.ErrDot) {
		w.cmd.Err = nil // the user's own PATH says so
	}
	w.cmd.Env, w.cmd.Stdout, w.cmd.Stderr, w.cmd.SysProcAttr = w.crew.environment(w.Process, start), pipe, pipe, proc.Tethered()
	if err := w.cmd.Start(); err != nil {
		return err
	}
	w.pid = w.cmd.Process.Pid
	close(w.started)
	return nil
}

func (w *worker) wait() {
	status := syscall.WaitStatus(1 << 8)
	if _ = w.cmd.Wait(); w.cmd.ProcessState != nil {
		status = w.cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	w.ended.Store(true)
	w.awaitSave(status)
	w.stream.Sync()
	exit := w.describe(status)
	if exit.Code != 0 {
		w.failed.Store(true)
		w.stream.Freeze()
	}
	w.crew.report(wire.Up{Exit: &exit})
}

// awaitSave waits for the programs beneath a shell that the save signal has killed.
func (w *worker) awaitSave(status syscall.WaitStatus) {
	bySignal := proc.Code(status) == 128+int(w.crew.welcome.Signal)
	// A scheduler that signals every process may reach the shell before the agent.
	for begun := time.Now(); bySignal && !w.crew.saving.Load() && !w.crew.killed.Load() && time.Since(begun) < time.Second; {
		time.Sleep(10 * time.Millisecond)
	}
	alive := proc.Process.Alive
	var saving, filters []proc.Process
	if told := w.told.Load(); told != nil {
		saving, filters = told.targets, told.filters
		// If one has ended, the script has waited for its program, and the others are its helpers.
		if !slices.ContainsFunc(told.relayed, func(p proc.Process) bool { return !alive(p) }) {
			saving = slices.Concat(saving, told.relayed)
		}
	} else if bySignal && w.crew.saving.Load() {
		// torchrun's ranks have sessions of their own, and are all of the node's workers.
		agent, _ := proc.Find(os.Getpid())
		saving = slices.DeleteFunc(proc.Snapshot().Descendants(agent.PID), func(p proc.Process) bool {
			return p.Session == agent.Session || !w.nested && p.Session != w.pid
		})
	}
	for !w.crew.killed.Load() && slices.ContainsFunc(saving, alive) {
		time.Sleep(20 * time.Millisecond)
	}
	// They have the program's last lines to pass on.
	for begun := time.Now(); !w.crew.killed.Load() && slices.ContainsFunc(filters, alive) && time.Since(begun) < 3*time.Second; {
		time.Sleep(5 * time.Millisecond)
	}
}

func (w *worker) describe(status syscall.WaitStatus) wire.Exit {
	if exit := w.atHang.Load(); exit != nil {
		return *exit
	}
	exit := wire.Exit{Process: w.Rank, Rank: w.Rank, Code: proc.Code(status)}
	if status.Signaled() {
		exit.Signal = status.Signal()
	}
	exit.Stopped = w.stopped.Load() && exit.Signal == syscall.SIGKILL
	tail := w.stream.Tail()
	if w.nested && exit.Code != 0 {
		tail = readTorchrun(tail, &exit)
	}
	last, raised := w.stream.Times()
	if !last.IsZero() {
		exit.Quiet = time.Since(last)
	}
	complaint := 3
	// However old it is: its peers may have waited ten minutes for it before they gave up.
	if !raised.IsZero() {
		// A C++ backtrace can push the exception's own words far up.
		exit.Raised, complaint = time.Since(raised), 3*lastLines
	}
	if exit.Code == 0 || exit.Stopped && exit.Raised == 0 {
		exit.LastLines = lines.Last(tail, 1)
		return exit
	}
	exit.LastLines = lines.Last(tail, lastLines)
	killed := exit.Code == 128+int(syscall.SIGKILL) && !exit.Stopped
	exit.Peer = !killed && output.BlamesPeer(lines.Last(tail, complaint))
	exit.OutOfMemory = (killed || bytes.Contains(tail, []byte("Killed")) || bytes.Contains(tail, []byte("SIGKILL"))) &&
		!exit.Stopped && w.crew.memory.RanOut()
	return exit
}

func (w *worker) signal(table proc.Table, sig syscall.Signal) {
	if w.ended.Load() {
		return
	}
	root, ok := proc.Find(w.pid)
	if !ok {
		_ = syscall.Kill(-w.pid, sig) // without /proc, the group is all that is known
		return
	}
	delivery := table.Deliver(sig, w.role(), root)
	targets := delivery.Targets
	w.told.Store(&told{
		targets: targets,
		relayed: slices.DeleteFunc(table.Savers(root, sig), func(p proc.Process) bool { return slices.Contains(targets, p) }),
		filters: table.PipeReaders(root.PID),
	})
	delivery.Send(sig)
}

func (w *worker) role() proc.Role {
	if w.nested {
		return proc.NestedWorker
	}
	return proc.Worker
}

func (w *worker) kill(table func() proc.Table) {
	go w.stream.Freeze()
	if p, ok := proc.Find(w.pid); !w.ended.Load() && (!ok || !p.Zombie) {
		w.stopped.Store(true)
		w.killing.Do(func() { table().KillGroup(w.pid) })
	}
}
