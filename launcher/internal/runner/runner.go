// Package runner decides which processes a node runs, with which arguments and variables. It starts nothing.
package runner

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Job is what all nodes of an attempt have in common.
type Job struct {
	Runner string
	// Payload is the user's program with all of its arguments, and Wrap goes in front of each process.
	Payload, Wrap Words
	Env           Words
	Attempt       string
	Restarts      int
	Grace         time.Duration
	Nodes, World  int
	Layout        Layout
	Address       string
	Port          int
}

// Layout counts the ranks of each node. Equal neighbours share an entry, since every node is sent all of it.
type Layout []struct{ Ranks, Nodes int }

// With returns the layout with one more node.
func (l Layout) With(ranks int) Layout {
	if last := len(l) - 1; last >= 0 && l[last].Ranks == ranks {
		l[last].Nodes++
		return l
	}
	return append(l, Layout{{Ranks: ranks, Nodes: 1}}...)
}

// Counts returns a number for each node.
func (l Layout) Counts() []int {
	var counts []int
	for _, group := range l {
		counts = append(counts, slices.Repeat([]int{group.Ranks}, group.Nodes)...)
	}
	return counts
}

// Words are strings that keep every byte in JSON, which would replace those that are not UTF-8.
type Words []string

// MarshalJSON implements [json.Marshaler].
func (w Words) MarshalJSON() ([]byte, error) {
	raw := make([][]byte, len(w))
	for i, word := range w {
		raw[i] = []byte(word)
	}
	return json.Marshal(raw)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (w *Words) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	for _, word := range raw {
		*w = append(*w, string(word))
	}
	return err
}

// Place is one node's part of a Job.
type Place struct {
	Node         int // its index
	First, Count int // its ranks
	Devices      []string
	CPUs         int
	Skip         []int // ranks whose work is done
}

// Process is a program that an agent starts.
type Process struct {
	Rank, Local int
	Device      string
	Argv        []string
	// Env replaces inherited variables, and Defaults gives way to them.
	Env, Defaults []string
}

// Runner is one way to start workers.
type Runner struct {
	// Tasks says that the scheduler's variables should describe each process as a task of its own.
	Tasks bool
	// Nested says that a node's one process starts the ranks.
	Nested bool
	// Independent says that a process goes on when another fails.
	Independent bool

	processes func(Job, Place) []Process
}

// Named returns the runner that train.runner names.
func Named(name string) Runner {
	switch name {
	case "torchrun":
		return Runner{Nested: true, processes: torchrun}
	case "perNode":
		return Runner{Nested: true, processes: perNode}
	case "perDevice":
		return Runner{Independent: true, processes: perDevice}
	}
	return Runner{Tasks: true, processes: direct}
}

// Processes returns what one node runs.
func (r Runner) Processes(job Job, place Place) []Process {
	processes := r.processes(job, place)
	for i := range processes {
		p := &processes[i]
		p.Argv = slices.Concat(job.Wrap, p.Argv)
		p.Env = append(p.Env, job.Env...)
		p.Defaults = append(p.Defaults, "PYTHONUNBUFFERED=1", "PYTHONFAULTHANDLER=1", "TORCH_NCCL_ASYNC_ERROR_HANDLING=1")
	}
	return processes
}

// Count returns the number of ranks on a node with these devices, given train.procsPerNode.
func (r Runner) Count(procsPerNode int, devices []string) int {
	if procsPerNode > 0 {
		return procsPerNode
	}
	return max(len(devices), 1)
}

// Objection says why count ranks cannot run on a node with these devices, or returns "".
func (r Runner) Objection(count int, devices []string) string {
	instances := 0
	for _, device := range devices {
		if strings.HasPrefix(device, "MIG-") {
			instances++
		}
	}
	switch {
	case !r.Independent && instances > 1:
		return "has " + strconv.Itoa(instances) + " MIG devices, and CUDA cannot train across them; use runner: perDevice for one independent process on each"
	case r.Independent && len(devices) == 0:
		return "has no GPU or MIG device, and runner perDevice starts one process on each; ask for GPUs, or use runner: direct"
	case r.Independent && count > len(devices):
		return "has " + strconv.Itoa(len(devices)) + " devices, and runner perDevice starts one process on each; remove train.procsPerNode"
	}
	return ""
}

// Payload returns the argv of a command that is either argv or bash text, with args added.
func Payload(argv []string, bash string, args []string) []string {
	if len(argv) == 0 {
		argv = []string{"bash", "-e", "-o", "pipefail", "-c", bash, "train.command"}
	}
	return slices.Concat(argv, args)
}

func number(name string, value int) string { return name + "=" + strconv.Itoa(value) }

// position returns the variables that say which rank a process is.
func position(job Job, place Place, local int) []string {
	return []string{
		number("RANK", place.First+local), number("LOCAL_RANK", local),
		number("WORLD_SIZE", job.World), number("LOCAL_WORLD_SIZE", place.Count),
		number("GROUP_RANK", place.Node), number("NODE_RANK", place.Node), number("GROUP_WORLD_SIZE", job.Nodes),
	}
}

func rendezvous(job Job) []string {
	return []string{"MASTER_ADDR=" + job.Address, number("MASTER_PORT", job.Port)}
}

// DropsResume reports whether there is bash text, and it reads neither its arguments nor DISPATCH_RESUME.
func DropsResume(bash string) bool {
	return bash != "" && !slices.ContainsFunc([]string{"$@", "${@", "$*", "${*", "$1", "${1", "$2", "${2", "DISPATCH_RESUME"}, func(text string) bool { return strings.Contains(bash, text) })
}
