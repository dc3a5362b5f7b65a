// Package proc finds, signals and kills the descendants of this process.
package proc

import (
	"bytes"
	"os"
	"path/filepath"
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
	dir, err := os.Open("/proc")
	if err != nil {
		return table
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := Find(pid); ok {
				table[p.Parent] = append(table[p.Parent], p)
			}
		}
	}
	return table
}

// Find reads one process, if it exists.
func Find(pid int) (Process, bool) {
	// A snapshot reads thousands of these on the way to a restart, and os.ReadFile takes twice as long.
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return Process{}, false
	}
	defer syscall.Close(fd)
	var buffer [1024]byte
	n, _ := syscall.Read(fd, buffer[:])
	stat, ok := ParseStat(buffer[:max(n, 0)])
	if !ok {
		return Process{}, false
	}
	return Process{
		PID: pid, Name: string(stat[1]), Zombie: string(stat[2]) == "Z",
		Parent: int(stat.Field(4)), Group: int(stat.Field(5)), Session: int(stat.Field(6)),
		Ignored: Signals(stat.Field(33)), Caught: Signals(stat.Field(34)),
	}, true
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

// Field returns the number that proc_pid_stat(5) gives as field n, up to 34.
func (s Stat) Field(n int) int64 {
	value, _ := strconv.ParseInt(string(s[n-1]), 10, 64)
	return value
}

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
