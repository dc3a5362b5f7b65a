package proc

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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
		"tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut", "tail", "gzip", "zstd", "logger",
		"squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs", "pt_data_worker",
	}
)

// Role is what a tree of processes is to the job. The same programs get the save signal in every role.
// The roles differ in what becomes of the scripts above those programs.
type Role int

const (
	// Command is a job's plain command. A script with no trap is spared, and goes on when its program ends.
	Command Role = iota
	// Step is a task of a step. A script with no trap gets the signal, and so stops at its present line.
	Step
	// Worker is like Step, but a script that traps the signal is trusted to tell its own background jobs.
	// That would not do for the other two, whose bash text is given a trap that tells nobody.
	Worker
	// NestedWorker is a Worker that starts the ranks, perhaps through a launcher that is not known by name.
	NestedWorker
)

// Delivery says what to do with a signal.
type Delivery struct {
	// Targets get it, in this order.
	Targets []Process
	// Spared are the scripts that do not, and so will go on to their next line.
	Spared []Process
}

// Send signals the targets.
func (d Delivery) Send(sig syscall.Signal) {
	for _, p := range d.Targets {
		_ = syscall.Kill(p.PID, sig) // it may have just ended
	}
}

// Deliver decides who must get sig so that the programs at or beneath roots save and stop. Each gets it once;
// shells, wrappers and the readers of pipes are looked through. Signalling a process group would also kill
// the data loaders and the tee that the save depends on.
func (t Table) Deliver(sig syscall.Signal, role Role, roots ...Process) Delivery {
	w := walk{table: t, sig: sig, role: role}
	var targets []Process
	for _, root := range roots {
		targets = append(targets, w.targets(root)...)
	}
	if slices.ContainsFunc(targets, w.saves) {
		// Beside a program that saves, whatever reads a pipe and would only die is plumbing too.
		targets = slices.DeleteFunc(targets, func(p Process) bool {
			return !p.Caught.Has(sig) && p.ReadsPipe() && !slices.ContainsFunc(t.Descendants(p.PID), w.saves)
		})
	}
	if len(targets) == 0 {
		targets = slices.DeleteFunc(slices.Clone(roots), func(p Process) bool { return slices.Contains(w.spared, p) })
	}
	return Delivery{Targets: slices.DeleteFunc(targets, w.isSrun), Spared: w.spared}
}

// Savers returns the programs beneath a script that have a handler for sig. The script may pass the signal on,
// and exit before they have.
func (t Table) Savers(root Process, sig syscall.Signal) []Process {
	if !root.isShell() {
		return nil
	}
	w := walk{table: t, sig: sig, role: Worker}
	var savers []Process
	for _, child := range t[root.PID] {
		savers = slices.Concat(savers, t.Savers(child, sig), w.targets(child))
	}
	return slices.DeleteFunc(savers, func(p Process) bool { return !w.saves(p) })
}

// walk is one descent through a table.
type walk struct {
	table  Table
	sig    syscall.Signal
	role   Role
	spared []Process
}

func (w *walk) saves(p Process) bool { return w.isSrun(p) || p.Caught.Has(w.sig) && !p.isShell() }

// isSrun finds the srun of a command or a step. It stands for a program that saves, but must not get the
// signal: it would kill its tasks, which get theirs from Slurm.
func (w *walk) isSrun(p Process) bool { return w.role < Worker && p.Name == "srun" }

func (w *walk) targets(p Process) []Process {
	switch {
	case p.Zombie || slices.Contains(plumbing, p.Name) || p.isCleaner():
		return nil
	case p.Name == "sleep" && w.role >= Worker:
		// In the other roles it must end, or the trap of their bash text would wait for it.
		return nil
	case p.isShell():
		return w.script(p)
	case slices.Contains(wrappers, p.Name) || isDeepSpeed(p.arguments()):
		return w.beneath(p)
	case w.role == NestedWorker && !p.Caught.Has(w.sig):
		// It is spared, since the ranks of mp.spawn are interrupted when their parent dies; but not if
		// nothing beneath it would save either.
		ranks := w.beneath(p)
		if slices.ContainsFunc(ranks, func(rank Process) bool { return rank.Caught.Has(w.sig) }) {
			return ranks
		}
	}
	return []Process{p}
}

func (w *walk) beneath(p Process) (targets []Process) {
	for _, child := range w.table[p.PID] {
		targets = append(targets, w.targets(child)...)
	}
	return targets
}

// script returns the targets at and beneath a shell. The shell comes first, so that it has the signal
// before its program ends.
func (w *walk) script(shell Process) []Process {
	// For an EXIT trap bash catches every fatal signal, even one that no script would trap.
	cleansUp := shell.Caught.Has(syscall.SIGVTALRM)
	relays := w.role >= Worker && shell.Caught.Has(w.sig) && !cleansUp && w.sig != syscall.SIGINT
	var targets []Process
	waits := false // for a target in the foreground
	for _, child := range w.table[shell.PID] {
		// A script's background jobs start with INT and QUIT ignored.
		background := child.Ignored.Has(syscall.SIGINT) || child.Ignored.Has(syscall.SIGQUIT)
		if background && relays {
			continue
		}
		found := w.targets(child)
		targets = append(targets, found...)
		waits = waits || !background && len(found) > 0
	}
	told := w.role != Command || shell.Caught.Has(w.sig)
	if cleansUp && len(targets) > 0 {
		// It must not clean up beneath a program that is saving. Only a trap waits, and only for the foreground.
		// A subshell has the text of its script, but none of its traps.
		told = waits && !shell.forked && setsTrap(shell.scriptText(), w.sig)
	}
	if !told {
		w.spared = append(w.spared, shell)
		return targets
	}
	return slices.Insert(targets, 0, shell)
}

func (p Process) isShell() bool {
	return slices.Contains(shells, p.Name) || slices.Contains(shells, p.Program())
}

// StartsOthers reports whether p is a shell or a wrapper, which does little but run other programs.
func (p Process) StartsOthers() bool { return p.isShell() || slices.Contains(wrappers, p.Name) }

// Serves reports whether p only passes another program's output on, or cleans up after it.
func (p Process) Serves() bool {
	return slices.Contains(plumbing, p.Name) && p.ReadsPipe() || p.isCleaner()
}

// scriptText returns bash's arguments, and the start of its script file unless the disk hangs.
func (p Process) scriptText() string {
	file := make(chan []byte, 1)
	go func() {
		const descriptor = "fd/255" // where bash keeps its script open
		info, err := os.Stat("/proc/" + strconv.Itoa(p.PID) + "/" + descriptor)
		if err == nil && info.Mode().IsRegular() {
			file <- Read("/proc", p.PID, descriptor, make([]byte, 256<<10))
		}
		close(file)
	}()
	text := strings.Join(p.arguments(), "\n")
	select {
	case script := <-file:
		return text + "\n" + string(script)
	case <-time.After(time.Second):
		return text
	}
}

// setsTrap reports whether a line of a script begins with a trap for sig. The kernel cannot tell that of a
// bash that has an EXIT trap.
func setsTrap(script string, sig syscall.Signal) bool {
	const action = `(?:'[^']+'|"(?:[^"\\]|\\.)+"|\w+)`
	name := strings.TrimPrefix(unix.SignalName(sig), "SIG")
	signals := `(?:[ \t]+\w+)*[ \t]+(?:(?:SIG)?` + name + `|` + strconv.Itoa(int(sig)) + `)\b`
	return regexp.MustCompile(`(?m)^trap[ \t]+` + action + signals).MatchString(script)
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
