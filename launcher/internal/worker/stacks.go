package worker

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/lines"
	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/internal/wire"
)

const (
	stacksTime = 3 * time.Second
	stacksText = "Fatal Python error"
)

// Dump saves the Python stacks of hung workers, which may not survive it, and reports Dumped.
func (c *Crew) Dump() {
	var hung []*worker
	for _, w := range *c.workers.Load() {
		if !w.ended.Load() {
			w.stopped.Store(true)
			w.atHang.Store(new(w.describe(syscall.WaitStatus(syscall.SIGKILL))))
			hung = append(hung, w)
		}
	}
	if !c.dumping.TryLock() {
		go c.report(wire.Up{Dumped: true}) // the workers have just ended
		return
	}
	go func() {
		defer c.dumping.Unlock()
		table := proc.Snapshot()
		var saving sync.WaitGroup
		for _, w := range hung {
			saving.Go(func() { w.saveStacks(w.stacks(table)) })
		}
		output.Within(3*stacksTime, saving.Wait)
		c.report(wire.Up{Dumped: true})
	}()
}

func (w *worker) saveStacks(stacks []byte) {
	if file := (output.File{Path: w.crew.path("stacks-%d.txt", w.Rank)}); len(stacks) > 0 && file.Path != "" {
		_, _ = file.Write(stacks)
		file.Close()
	} else if len(stacks) > 0 {
		fmt.Fprintf(w.crew.console, "launch: the stacks of rank %d:\n%s\n", w.Rank, strings.Join(lines.Last(stacks, 200), "\n"))
	}
}

func (w *worker) stacks(table proc.Table) []byte {
	root, ok := proc.Find(w.pid)
	if !ok {
		return nil
	}
	w.stream.Freeze()
	programs := slices.DeleteFunc(table.Deliver(syscall.SIGABRT, w.role(), root).Targets, func(p proc.Process) bool {
		return !strings.HasPrefix(p.Program(), "python")
	})
	if stacks := spy(programs); len(stacks) > 0 {
		return stacks
	}
	// PYTHONFAULTHANDLER makes Python print every thread's stack as it dies of ABRT.
	programs = slices.DeleteFunc(programs, func(p proc.Process) bool { return !p.Caught.Has(syscall.SIGABRT) })
	for _, p := range programs {
		proc.ForbidCore(p.PID)
		_ = syscall.Kill(p.PID, syscall.SIGABRT)
	}
	for begun := time.Now(); slices.ContainsFunc(programs, proc.Process.Alive) && time.Since(begun) < stacksTime; {
		time.Sleep(10 * time.Millisecond)
	}
	var tail []byte
	// The stacks may still be on their way through a tee.
	for range 20 {
		time.Sleep(50 * time.Millisecond)
		w.stream.Sync()
		before := len(tail)
		if tail = w.stream.Tail(); len(programs) == 0 || len(tail) == before && bytes.Contains(tail, []byte(stacksText)) {
			break
		}
	}
	// Without a folder for them, these stacks reach the console as any output does.
	if at := bytes.Index(tail, []byte(stacksText)); at >= 0 && w.crew.welcome.Dir != "" {
		return tail[at:]
	}
	return nil
}

// spy asks py-spy, if it is installed and may trace.
func spy(programs []proc.Process) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), stacksTime)
	defer cancel()
	var stacks []byte
	for _, p := range programs {
		cmd := exec.CommandContext(ctx, "py-spy", "dump", "--pid", strconv.Itoa(p.PID))
		cmd.WaitDelay = time.Second
		if text, err := cmd.Output(); err == nil {
			stacks = append(stacks, text...)
		}
	}
	return stacks
}
