// Package proc finds, signals and kills a job's processes on this node, by the rule that the launcher has
// for its workers: each program gets the save signal once, and shells, wrappers such as timeout and the
// readers of pipes are looked through. It needs Linux's /proc, and finds nothing without it.
package proc

import (
	"context"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/proc"
)

// Mark stands for the processes that were started with a variable in their environment, and for their
// descendants. That reaches daemons and srun's tasks, which are no children of the caller, whatever the
// site's process tracker. It never includes the caller, or a process of another Slurm job or node.
type Mark struct{ Variable, Value string }

func (m Mark) find() []proc.Marked { return proc.FindMarked(m.Variable + "=" + m.Value) }

// PIDs lists the processes.
func (m Mark) PIDs() []int {
	var pids []int
	for _, p := range m.find() {
		pids = append(pids, p.PID)
	}
	return pids
}

// Alive reports whether there is any such process.
func (m Mark) Alive() bool { return len(m.find()) > 0 }

// Kill kills the processes until none is left, and reports false if ctx ends first. Python's resource
// tracker gets a moment to remove the shared memory of the others.
func (m Mark) Kill(ctx context.Context) bool {
	begun := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		found := m.find()
		for _, p := range found {
			p.Kill(time.Since(begun))
		}
		if len(found) == 0 || ctx.Err() != nil {
			return len(found) == 0
		}
		time.Sleep(pause)
	}
}

// Signal sends sig to the programs outside srun's steps, and to the scripts above them that trap it. It returns
// the names of the other scripts, which will go on to their next line when their programs have ended.
func (m Mark) Signal(sig syscall.Signal) (untrapped []string) {
	found := slices.DeleteFunc(m.find(), func(p proc.Marked) bool { return p.InStep })
	table, names := proc.Table{}, map[int]string{}
	for _, p := range found {
		table[p.Parent] = append(table[p.Parent], p.Process)
		names[p.PID] = p.Name
	}
	var roots []proc.Process
	for _, p := range found {
		if _, hasParent := names[p.Parent]; !hasParent {
			roots = append(roots, p.Process)
		}
	}
	delivery := table.Deliver(sig, proc.Command, roots...)
	delivery.Send(sig)
	for _, script := range delivery.Spared {
		// A subshell has its parent's name.
		if script.Name != names[script.Parent] {
			untrapped = append(untrapped, script.Name)
		}
	}
	return untrapped
}
