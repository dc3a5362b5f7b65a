package proc

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var (
	shells = []string{"bash", "sh", "dash", "zsh", "ksh"}
	// wrappers start the real program. Given a signal they would die, repeat it, or cut the grace short.
	wrappers = []string{
		"torchrun", "pt_elastic", "accelerate", "deepspeed", "starter", "starter-suid", "appinit", "sinit", "apptainer", "singularity",
		"conda", "mamba", "micromamba", "uv", "pixi", "time", "timeout",
	}
	// plumbing serves the real program, which could not finish its save without it.
	plumbing = []string{
		"tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut", "tail", "gzip", "zstd", "logger", "sleep",
		"squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs", "pt_data_worker",
	}
)

// Targets returns the processes that must get sig so that the worker root saves and stops. Signalling
// its process group would also kill the data loaders and the tee that the save depends on. nested says
// that the worker starts the ranks, perhaps through a launcher that is not known by name.
func (t Table) Targets(root Process, sig syscall.Signal, nested bool) []Process {
	targets := t.targets(root, sig, nested)
	if slices.ContainsFunc(targets, func(p Process) bool { return p.saves(sig) }) {
		// Beside a program that saves, whatever reads a pipe and would only die is plumbing too.
		targets = slices.DeleteFunc(targets, func(p Process) bool {
			return !p.Caught.Has(sig) && p.ReadsPipe() && !slices.ContainsFunc(t.Descendants(p.PID), func(d Process) bool { return d.saves(sig) })
		})
	}
	if len(targets) == 0 {
		return []Process{root}
	}
	return targets
}

// Savers returns the programs beneath a script that have a handler for sig. The script may pass the signal on,
// and exit before they have.
func (t Table) Savers(root Process, sig syscall.Signal) []Process {
	if !slices.Contains(shells, root.Program()) {
		return nil
	}
	var savers []Process
	for _, child := range t[root.PID] {
		savers = slices.Concat(savers, t.Savers(child, sig), t.targets(child, sig, false))
	}
	return slices.DeleteFunc(savers, func(p Process) bool { return !p.saves(sig) })
}

func (p Process) saves(sig syscall.Signal) bool {
	return p.Caught.Has(sig) && !slices.Contains(shells, p.Program())
}

func (t Table) targets(p Process, sig syscall.Signal, nested bool) []Process {
	shell := slices.Contains(shells, p.Program())
	switch {
	case p.Zombie || slices.Contains(plumbing, p.Name):
		return nil
	case shell || slices.Contains(wrappers, p.Name) || isDeepSpeed(p.arguments()):
	case nested && !p.Caught.Has(sig):
		// It is spared, since the ranks of mp.spawn are interrupted when their parent dies; but not if
		// nothing beneath it would save either.
		var ranks []Process
		for _, child := range t[p.PID] {
			ranks = append(ranks, t.targets(child, sig, nested)...)
		}
		if slices.ContainsFunc(ranks, func(rank Process) bool { return rank.Caught.Has(sig) }) {
			return ranks
		}
		return []Process{p}
	default:
		return []Process{p}
	}
	// For an EXIT trap bash catches every fatal signal, even one that no script would trap.
	cleansUp := shell && p.Caught.Has(syscall.SIGVTALRM)
	traps := shell && p.Caught.Has(sig) && !cleansUp && sig != syscall.SIGINT
	var targets []Process
	for _, child := range t[p.PID] {
		// A script that traps the signal passes it on to its background jobs, which start with INT and QUIT ignored.
		if !traps || !child.Ignored.Has(syscall.SIGINT) && !child.Ignored.Has(syscall.SIGQUIT) {
			targets = append(targets, t.targets(child, sig, nested)...)
		}
	}
	// A shell gets it too, and first, so that it does not go on to its next command as if training had
	// finished; but not if it would clean up beneath a program that is saving.
	if shell && (!cleansUp || len(targets) == 0) {
		targets = slices.Insert(targets, 0, p)
	}
	return targets
}

// isDeepSpeed recognises DeepSpeed's two launchers where they run under the interpreter's name.
func isDeepSpeed(argv []string) bool {
	for _, arg := range argv[min(1, len(argv)):] {
		if !strings.HasPrefix(arg, "-") {
			return filepath.Base(arg) == "deepspeed" || arg == "deepspeed.launcher.launch" || arg == "deepspeed.launcher.runner"
		}
	}
	return false
}
