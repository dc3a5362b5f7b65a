package usage

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"dispatch-slurm/launcher/internal/proc"
)

// Processes chooses the processes to record. One that has been chosen stays so when its parent dies.
type Processes struct {
	ancestor int
	entries  []string
}

// DescendantsOf chooses everything below pid, but not pid itself. The CPU time of children that pid
// has waited for counts too, so give the caller's own pid to catch a command that ends between samples.
func DescendantsOf(pid int) Processes { return Processes{ancestor: pid} }

// WithEnvironment chooses the processes that were started with name=value, and their descendants.
// It finds those that another parent starts, as slurmstepd does for srun.
func WithEnvironment(name, value string) Processes { return Processes{}.Or(name, value) }

// Or adds those that were started with another variable, for a choice that [WithEnvironment] has made.
func (p Processes) Or(name, value string) Processes {
	p.entries = append(slices.Clip(p.entries), name+"="+value)
	return p
}

type process struct {
	parent   int
	started  int64
	own      int64 // ticks
	children int64 // ticks of those it has waited for
	resident int64 // pages
}

// A census follows the chosen processes through /proc. Of any other process it reads no more than
// a file or two, once or twice, since a large node has thousands.
type census struct {
	Processes
	proc    string
	members map[int]process
	// strangers counts how often a process has been found not to belong. The first time may have
	// been between its fork and its exec.
	strangers map[int]int
	buffer    [4096]byte
}

// A reading is what the processes used since the one before.
type reading struct {
	cpuSeconds   float64
	memory, peak int64
}

func (c *census) take() reading {
	now := c.survey()
	var ticks, pages int64
	largest := 0
	for pid, p := range now {
		before, known := c.members[pid]
		if !known || before.started != p.started {
			before = process{}
		}
		ticks += p.children - before.children
		if pid == c.ancestor {
			continue
		}
		ticks += p.own - before.own
		pages += p.resident
		if p.resident > now[largest].resident {
			largest = pid
		}
	}
	// What a process had used turns up again in the parent that waited for it.
	for pid, p := range c.members {
		if alive, ok := now[pid]; (!ok || alive.started != p.started) && c.inherited(p, now) {
			ticks -= p.own + p.children
		}
	}
	c.members = now
	memory := pages * int64(os.Getpagesize())
	return reading{float64(max(ticks, 0)) / proc.TicksPerSecond, memory, max(memory, c.highWater(largest))}
}

// inherited reports whether a process that has ended has an ancestor among the living members.
func (c *census) inherited(p process, now map[int]process) bool {
	for range len(c.members) {
		if _, ok := now[p.parent]; ok {
			return true
		}
		var known bool
		if p, known = c.members[p.parent]; !known {
			break
		}
	}
	return false
}

// survey returns the members as they are now.
func (c *census) survey() map[int]process {
	pids := proc.List(c.proc)
	if len(pids) == 0 {
		return c.members
	}
	members, newcomers := map[int]process{}, map[int]process{}
	strangers := make(map[int]int, len(c.strangers))
	for _, pid := range pids {
		if strangers[pid] = c.strangers[pid]; strangers[pid] >= 2 {
			continue
		}
		p, ok := parseStat(c.read(pid, "stat"))
		before, member := c.members[pid]
		switch {
		case !ok:
		case member && before.started == p.started, pid == c.ancestor, c.hasEntry(pid):
			members[pid] = p
		default:
			newcomers[pid] = p
		}
	}
	for grown := true; grown; {
		grown = false
		for pid, p := range newcomers {
			if _, ok := members[p.parent]; ok {
				members[pid], grown = p, true
				delete(newcomers, pid)
			}
		}
	}
	for pid := range newcomers {
		strangers[pid]++
	}
	c.strangers = strangers
	return members
}

func (c *census) hasEntry(pid int) bool {
	if len(c.entries) == 0 || pid == os.Getpid() {
		return false
	}
	return slices.ContainsFunc(c.entries, proc.ReadEnvironment(c.proc, pid).Has)
}

// read returns the start of a process's file, which is valid until the next read.
func (c *census) read(pid int, name string) []byte { return proc.Read(c.proc, pid, name, c.buffer[:]) }

// highWater returns the most memory that a process has ever had resident.
func (c *census) highWater(pid int) int64 {
	_, rest, _ := bytes.Cut(c.read(pid, "status"), []byte("\nVmHWM:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kilobytes, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kilobytes << 10
}

func parseStat(text []byte) (process, bool) {
	s, ok := proc.ParseStat(text)
	if !ok {
		return process{}, false
	}
	return process{int(s.Field(4)), s.Started(), s.OwnTicks(), s.ChildTicks(), s.ResidentPages()}, true
}
