package process

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

var (
	// Shells pass no signal on to the programs that they wait for.
	shells = []string{"bash", "sh", "dash", "zsh", "ksh"}
	// Apptainer would pass a signal on, but perhaps only to a shell, and time would not.
	starters = []string{"starter", "starter-suid", "appinit", "sinit", "time"}
	// A filter's death breaks the pipe of the program that is saving.
	filters = []string{"tee", "cat", "grep", "sed", "awk", "ts", "gzip"}
)

// Signal passes a signal to the programs outside srun's steps: the topmost that are no shell, and the shells
// above them that have a trap. Their own children, such as data loaders, are theirs to tell.
// It returns the names of the shells that were not told, and so will go on when their programs have ended.
func Signal(mark string, signal syscall.Signal) (untold []string) {
	t := newTree(Find(mark))
	told := t.targets(signal)
	for _, p := range told {
		_ = syscall.Kill(p.PID, signal) // it may have just ended
	}
	for _, p := range t {
		// A subshell has its parent's name.
		if parent := t[p.Parent]; t.isTop(p) && isShell(p) && !slices.Contains(told, p) && parent.Name != p.Name {
			untold = append(untold, p.Name)
		}
	}
	return untold
}

// tree holds processes by id.
type tree map[int]Process

func newTree(all []Process) tree {
	t := tree{}
	for _, p := range all {
		t[p.PID] = p
	}
	return t
}

// isTop reports that p is in the batch step, with nothing but shells and starters above it.
func (t tree) isTop(p Process) bool {
	parent, ok := t[p.Parent]
	return !p.InStep && (!ok || (isShell(parent) || slices.Contains(starters, parent.Name)) && t.isTop(parent))
}

func (t tree) targets(signal syscall.Signal) []Process {
	var trapping, programs []Process
	for _, p := range t {
		switch {
		// srun kills its tasks on a signal.
		case !t.isTop(p) || p.Name == "srun" || slices.Contains(filters, p.Name) || slices.Contains(starters, p.Name):
		case !isShell(p):
			programs = append(programs, p)
		case catches(p, signal):
			trapping = append(trapping, p)
		}
	}
	// Beside a program that may save, whatever reads a pipe and would only die is a filter too.
	saves := func(p Process) bool { return p.Name == "srun" || slices.Contains(programs, p) && catches(p, signal) }
	if slices.ContainsFunc(slices.Collect(maps.Values(t)), saves) {
		programs = slices.DeleteFunc(programs, func(p Process) bool { return strings.HasPrefix(link(p, "fd/0"), "pipe:") && !catches(p, signal) })
	}
	// Shells go first, so that none starts its next command when its program has ended.
	return append(trapping, programs...)
}

// isShell knows a script too, which has its own name and the shell's program.
func isShell(p Process) bool {
	return slices.Contains(shells, p.Name) || slices.Contains(shells, filepath.Base(link(p, "exe")))
}

func link(p Process, name string) string {
	target, _ := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/" + name)
	return target
}

func catches(p Process, signal syscall.Signal) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/status")
	_, rest, _ := strings.Cut(string(status), "SigCgt:")
	hex, _, _ := strings.Cut(rest, "\n")
	mask, _ := strconv.ParseUint(strings.TrimSpace(hex), 16, 64)
	return mask&(1<<(signal-1)) != 0
}
