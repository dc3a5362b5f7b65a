// Package proc reads the process table, decides who gets the save signal, and kills what a job has left.
package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Process is one line of the process table.
type Process struct {
	PID, Parent, Group, Session int
	Name                        string
	Zombie                      bool
	Caught, Ignored             Signals
	// forked says that it has run no exec since its fork, as a subshell has not.
	forked bool
}

// Signals is a set of signals.
type Signals uint64

// Has reports whether the set holds sig.
func (s Signals) Has(sig syscall.Signal) bool { return s>>(sig-1)&1 == 1 }

// Table maps a process id to its children. It is empty where there is no /proc.
type Table map[int][]Process

// Snapshot reads the process table.
func Snapshot() Table {
	table := Table{}
	for _, pid := range List("/proc") {
		if p, ok := Find(pid); ok {
			table[p.Parent] = append(table[p.Parent], p)
		}
	}
	return table
}

// List returns the id of every process in the folder where procfs is mounted.
func List(procfs string) []int {
	dir, err := os.Open(procfs)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if name[0] <= '9' {
			pid, _ := strconv.Atoi(name)
			pids = append(pids, pid)
		}
	}
	return pids
}

// Read returns as much of a process's file as fits in buffer, or nothing. A snapshot reads thousands of
// these on the way to a restart, and os.ReadFile takes twice as long.
func Read(procfs string, pid int, name string, buffer []byte) []byte {
	fd, err := syscall.Open(procfs+"/"+strconv.Itoa(pid)+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	n, _ := syscall.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// Find reads one process, if it exists.
func Find(pid int) (Process, bool) {
	var buffer [statSize]byte
	stat, ok := ParseStat(Read("/proc", pid, "stat", buffer[:]))
	if !ok {
		return Process{}, false
	}
	return stat.process(pid), true
}

// Alive reports whether p is still running. Its session tells it from a later process with the same id.
func (p Process) Alive() bool {
	now, ok := Find(p.PID)
	return ok && !now.Zombie && now.Session == p.Session
}

const (
	statSize   = 1280
	forkedFlag = 0x40 // PF_FORKNOEXEC
)

func (s Stat) process(pid int) Process {
	return Process{
		PID: pid, Name: string(s[1]), Zombie: string(s[2]) == "Z",
		Parent: int(s.Field(4)), Group: int(s.Field(5)), Session: int(s.Field(6)),
		Ignored: Signals(s.Field(33)), Caught: Signals(s.Field(34)), forked: s.Field(9)&forkedFlag != 0,
	}
}

// Stat holds the fields of /proc/PID/stat.
type Stat [][]byte

// ParseStat splits text, whose second field is a name that can hold anything. The result points into text.
func ParseStat(text []byte) (Stat, bool) {
	open, closed := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || closed < open {
		return nil, false
	}
	stat := append(Stat{text[:open], text[open+1 : closed]}, bytes.Fields(text[closed+1:])...)
	return stat, len(stat) >= 34
}

// Field returns the number that proc_pid_stat(5) gives as field n, or 0 if this kernel has no such field.
func (s Stat) Field(n int) int64 {
	if n > len(s) {
		return 0
	}
	value, _ := strconv.ParseInt(string(s[n-1]), 10, 64)
	return value
}

// TicksPerSecond is USER_HZ, which is 100 on every Linux that Go runs on.
const TicksPerSecond = 100

// Started returns when the process began, which tells it from a later one with the same id.
func (s Stat) Started() int64 { return s.Field(22) }

// OwnTicks returns the process's CPU time.
func (s Stat) OwnTicks() int64 { return s.Field(14) + s.Field(15) }

// ChildTicks returns the CPU time of the children that it has waited for.
func (s Stat) ChildTicks() int64 { return s.Field(16) + s.Field(17) }

// ResidentPages returns its resident memory.
func (s Stat) ResidentPages() int64 { return s.Field(24) }

// Descendants returns every process beneath pid, parents first.
func (t Table) Descendants(pid int) []Process {
	found := append([]Process(nil), t[pid]...)
	// A snapshot is not atomic, so a reused id could make a cycle.
	seen := map[int]bool{pid: true}
	for i := 0; i < len(found); i++ {
		if next := found[i].PID; !seen[next] {
			seen[next] = true
			found = append(found, t[next]...)
		}
	}
	return found
}

// PipeReaders returns the processes beneath pid that read a pipe, as a tee does.
func (t Table) PipeReaders(pid int) []Process {
	return slices.DeleteFunc(t.Descendants(pid), func(p Process) bool { return !p.ReadsPipe() })
}

// Program returns the name of the file that p runs, which for a script is its interpreter.
func (p Process) Program() string {
	path, err := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/exe")
	if err != nil {
		return p.Name
	}
	return strings.TrimSuffix(filepath.Base(path), " (deleted)")
}

// ReadsPipe reports whether p's standard input is a pipe.
func (p Process) ReadsPipe() bool {
	input, _ := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/fd/0")
	return strings.HasPrefix(input, "pipe:")
}

func (p Process) arguments() []string {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cmdline")
	return strings.Split(string(text), "\x00")
}

// Code returns the exit code that a shell would report.
func Code(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
