package proc

import (
	"bytes"
	"os"
	"strconv"
	"time"
)

// Environment is the variables that a process was started with, each between two NULs.
type Environment []byte

// ReadEnvironment returns nil for a process that has ended or is another user's.
func ReadEnvironment(procfs string, pid int) Environment {
	text, err := os.ReadFile(procfs + "/" + strconv.Itoa(pid) + "/environ")
	if err != nil {
		return nil
	}
	return append(Environment{0}, text...)
}

// Has reports whether e holds entry, which is NAME=value.
func (e Environment) Has(entry string) bool { return bytes.Contains(e, []byte("\x00"+entry+"\x00")) }

// Get returns a variable's value, or "".
func (e Environment) Get(name string) string {
	_, rest, _ := bytes.Cut(e, []byte("\x00"+name+"="))
	value, _, _ := bytes.Cut(rest, []byte{0})
	return string(value)
}

func (e Environment) sets(name string) bool { return bytes.Contains(e, []byte("\x00"+name+"=")) }

// differs reports whether e gives a variable another value than this process has.
func (e Environment) differs(name string) bool {
	return e.sets(name) && !e.Has(name+"="+os.Getenv(name))
}

// Marked is a process that FindMarked has found.
type Marked struct {
	Process
	// InStep says that srun started it, or one of its ancestors.
	InStep bool
}

// FindMarked returns the live processes of this job and node that have entry in their environment, and their
// descendants. This process is never among them.
func FindMarked(entry string) []Marked {
	var found []Marked
	unmarked := Table{}
	for pid := range others {
		p, env := inspect(pid)
		switch {
		case env == nil:
		// Several nodes can share one kernel, and a unit's next job can share this node.
		case env.differs("SLURMD_NODENAME"), env.differs("SLURM_JOB_ID"):
		case env.Has(entry):
			// Recent versions give the batch step a SLURM_STEP_ID too.
			found = append(found, Marked{p, env.sets("SLURM_STEP_NUM_TASKS")})
		default:
			unmarked[p.Parent] = append(unmarked[p.Parent], p)
		}
	}
	for _, ancestor := range found {
		for _, p := range unmarked.Descendants(ancestor.PID) {
			found = append(found, Marked{p, ancestor.InStep})
		}
	}
	return found
}

// others yields every process but this one. It lists them again for those that were born meanwhile, since
// one that forks and exits, as a daemon does, would otherwise slip through.
func others(yield func(pid int) bool) {
	seen := map[int]bool{os.Getpid(): true}
	for pass, before := 0, 0; pass < 5 && len(seen) > before; pass++ {
		before = len(seen)
		for _, pid := range List("/proc") {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			if !yield(pid) {
				return
			}
		}
	}
}

// inspect returns a live process of this user's and its environment, or no environment. During an exec the
// environment reads empty or cut short, so it waits a moment for the exec to end.
func inspect(pid int) (Process, Environment) {
	const size, codeStart, envStart, envEnd = 23, 26, 50, 51 // fields of stat
	var buffer [statSize]byte
	for began, misreads := time.Now(), 0; ; time.Sleep(200 * time.Microsecond) {
		env := ReadEnvironment("/proc", pid)
		if env == nil {
			return Process{}, nil
		}
		stat, ok := ParseStat(Read("/proc", pid, "stat", buffer[:]))
		if !ok || stat.process(pid).Zombie {
			return Process{}, nil
		}
		loading := stat.Field(size) > 0 && stat.Field(codeStart) == 0
		if loading && time.Since(began) < 2*time.Second {
			continue
		}
		misreads++
		if int64(len(env)-1) == stat.Field(envEnd)-stat.Field(envStart) || misreads > 100 {
			return stat.process(pid), env
		}
	}
}
