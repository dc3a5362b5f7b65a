// Package stacks finds out where a job's programs are, without tracing or stopping them: a Python's stacks through a
// hook that it loads at its start, and for any other program what /proc says. It also tells whether anything has
// moved between two looks.
package stacks

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Node is one look at one node.
type Node struct {
	Name     string    `json:"name"`
	Programs []Program `json:"programs"`
	Meters   []Meter   `json:"meters"`
}

// Program is a rank, or a process that works on its own. The shells and launchers above it are left out.
type Program struct {
	Node string `json:"node"`
	Rank *int   `json:"rank"`
	PID  int    `json:"pid"`
	Name string `json:"name"`
	// State is the main thread's: running, sleeping, stopped, or blocked, which is most often on a file system.
	// WaitsIn is the kernel's function for that, if it says.
	State   string `json:"state"`
	WaitsIn string `json:"waitsIn,omitempty"`
	// Stack is the main thread's. It is empty for a program that gave none.
	Stack Stack `json:"stack,omitempty"`
	// Helpers are its other threads and its child processes, less the Python ones that are idle or serve a library.
	Helpers []Helper `json:"helpers,omitempty"`
}

// Helper is a thread or a child process of a Program.
type Helper struct {
	// Name is "thread", or the process's.
	Name  string `json:"name"`
	PID   int    `json:"pid"`
	State string `json:"state,omitempty"`
	Stack Stack  `json:"stack,omitempty"`
}

// Stack holds a thread's Python frames, the innermost first.
type Stack []Frame

// Frame is one call.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

func (f Frame) String() string { return fmt.Sprintf("%s:%d in %s", f.File, f.Line, f.Function) }

func (f Frame) brief() string {
	f.File = path.Base(f.File)
	return f.String()
}

// IsOwn reports whether the frame is in the user's code, and not in Python's or an installed package's.
func (f Frame) IsOwn() bool {
	return !f.isIn("/site-packages/", "/dist-packages/", "/lib/python", "/lib64/python", "<frozen ")
}

func (f Frame) isIn(paths ...string) bool {
	return slices.ContainsFunc(paths, func(part string) bool { return strings.Contains(f.File, part) })
}

func (s Stack) passes(paths ...string) bool {
	return slices.ContainsFunc(s, func(f Frame) bool { return f.isIn(paths...) })
}

// library returns the frames beneath the user's innermost.
func (s Stack) library() Stack {
	if own := slices.IndexFunc(s, Frame.IsOwn); own >= 0 {
		return s[:own]
	}
	return s
}

// place names the user's innermost line, and where that has led.
func (s Stack) place() string {
	own := slices.IndexFunc(s, Frame.IsOwn)
	if own <= 0 {
		return s[0].brief()
	}
	return fmt.Sprintf("%s (inside %s)", s[own].brief(), s[0].Function)
}

// sinceFork drops the frames that a process of multiprocessing has from its parent.
func (s Stack) sinceFork() Stack {
	if i := slices.IndexFunc(s, func(f Frame) bool { return f.Function == "_bootstrap" && f.isIn("/process.py") }); i >= 0 {
		return s[:i+1]
	}
	return s
}

// fetchesData reports a stack that is in the middle of reading a dataset's items.
func (s Stack) fetchesData() bool { return s.passes("/torch/utils/data/_utils/fetch.py") }

// isNotable tells a helper that does the user's work from one that serves a library, or has nothing to do.
func (s Stack) isNotable() bool { return slices.ContainsFunc(s, Frame.IsOwn) || s.fetchesData() }

// awaitsPeers reports a stack that is inside a call which needs the other ranks.
func (s Stack) awaitsPeers() bool {
	return s.library().passes(
		"/torch/distributed/", "/torch/nn/parallel/", "/torch/autograd/", "/torch/cuda/", "/deepspeed/comm/", "/multihost_utils.py")
}

// launches reports a stack that has started the ranks, and only waits for them.
func (s Stack) launches() bool {
	spawned := slices.ContainsFunc(s, func(f Frame) bool { return f.Function == "join" && f.isIn("/torch/multiprocessing/spawn.py") })
	return spawned || s.library().passes("/torch/distributed/launcher/", "/accelerate/commands/", "/deepspeed/launcher/")
}

// Place says in a few words where the program is. For one that waits for its data loader, that is where the loader is.
func (p Program) Place() string {
	if len(p.Stack) == 0 && p.WaitsIn != "" {
		return fmt.Sprintf("%s (%s)", p.State, p.WaitsIn)
	} else if len(p.Stack) == 0 {
		return p.State
	}
	if p.Stack.library().passes("/torch/utils/data/dataloader.py") {
		if i := slices.IndexFunc(p.Helpers, func(h Helper) bool { return h.State != "" && h.Stack.isNotable() }); i >= 0 {
			return "at " + p.Helpers[i].Stack.place() + " in a data loader's process"
		}
	}
	return "at " + p.Stack.place()
}
