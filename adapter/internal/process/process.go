// Package process finds the processes of a job on this node, by a variable in their environment. That
// reaches daemons and srun's tasks, which are no children of ours, whatever the site's process tracker.
package process

import (
	"bytes"
	"context"
	"os"
	"syscall"
	"time"
)

// Process is one live process.
type Process struct {
	PID, Parent int
	Name        string
	// InStep says that srun started it, or one of its ancestors.
	InStep bool
}

// Find returns the processes that have a variable that starts with mark (NAME=value, and a NUL for the
// whole value), and their descendants. This process is never among them.
func Find(mark string) []Process {
	// Several nodes can share one kernel, and a unit's next job can share this node.
	foreign := func(environ []byte, name string) bool {
		return bytes.Contains(environ, []byte("\x00"+name+"=")) && !bytes.Contains(environ, []byte("\x00"+name+"="+os.Getenv(name)+"\x00"))
	}
	var found []Process
	children := map[int][]Process{}
	for pid := range pids {
		p, environ, alive := read(pid)
		environ = append([]byte{0}, environ...)
		switch {
		case !alive:
		case foreign(environ, "SLURMD_NODENAME"), foreign(environ, "SLURM_JOB_ID"):
		case bytes.Contains(environ, []byte("\x00"+mark)):
			// Recent versions give the batch step a SLURM_STEP_ID too.
			p.InStep = bytes.Contains(environ, []byte("\x00SLURM_STEP_NUM_TASKS="))
			found = append(found, p)
		default:
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i].PID] {
			child.InStep = found[i].InStep
			found = append(found, child)
		}
	}
	return found
}

// Kill kills what Find finds until nothing is left, and reports false if ctx ends first.
func Kill(ctx context.Context, mark string) bool {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		found := Find(mark)
		for _, p := range found {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have just ended
		}
		if len(found) == 0 || ctx.Err() != nil {
			return len(found) == 0
		}
		time.Sleep(pause)
	}
}
