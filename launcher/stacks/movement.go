package stacks

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Meter holds what can show that one process is at work.
type Meter struct {
	// PID and Started tell it from any other, and Who names it or its rank.
	PID     int    `json:"pid"`
	Started int64  `json:"started"`
	Who     string `json:"who"`
	// Sum stands for its stacks, and is 0 if it gave none. Restless says that they changed during the look.
	Sum      uint64 `json:"sum,omitempty"`
	Restless bool   `json:"restless,omitempty"`
	// Polls says that it only waits for its children, in a loop whose turns mean nothing.
	Polls bool `json:"polls,omitempty"`
	// MainBytes is what its main thread has read, or written to a disk. Bytes is all that it has read and written, its
	// output included. Unmetered says that the kernel tells neither.
	MainBytes int64 `json:"mainBytes,omitempty"`
	Bytes     int64 `json:"bytes,omitempty"`
	Unmetered bool  `json:"unmetered,omitempty"`
	Resident  int64 `json:"resident,omitempty"`
	// InProgram says that it is a program, or beneath one. A monitor's loop beside the programs is not.
	InProgram bool `json:"inProgram,omitempty"`
	// CPU includes its main thread's wait for a core. ChildCPU is that of the children that have ended.
	CPU      time.Duration `json:"cpu,omitempty"`
	ChildCPU time.Duration `json:"childCpu,omitempty"`
}

// What is too little to speak of. A main thread that is stuck does nothing at all, whereas beside it the threads and
// processes of loggers and monitors go on.
const (
	mainBytesPerSecond = 1 << 10
	bytesPerSecond     = 64 << 10
	leastMemoryChange  = 4 << 20
	leastCPUShare      = 0.05
	// leastChildShare is lower, since a program that keeps starting others is at work, even if they get little of a core.
	leastChildShare = 0.005
)

// Look is what all of an attempt's nodes said at one time.
type Look struct {
	Time  time.Time
	Nodes []Node
	// Silent names the nodes that did not answer.
	Silent []string
}

// Programs returns those of all nodes.
func (l Look) Programs() []Program {
	var programs []Program
	for _, node := range l.Nodes {
		programs = append(programs, node.Programs...)
	}
	return programs
}

// Meters returns the look without its stacks, which is all that [Movement] needs of an earlier one.
func (l Look) Meters() Look {
	l.Nodes = slices.Clone(l.Nodes)
	for i := range l.Nodes {
		l.Nodes[i].Programs = nil
	}
	return l
}

// Movement says what has moved between two looks, or returns "". It goes by the nodes that answered both. With no
// earlier look, only stacks that changed during this one count.
func Movement(before, now Look) string {
	earlier := map[string][]Meter{}
	for _, node := range before.Nodes {
		earlier[node.Name] = node.Meters
	}
	for _, node := range now.Nodes {
		old, answered := earlier[node.Name]
		for _, meter := range node.Meters {
			how := ""
			if meter.Restless {
				how = "is running through its code"
			} else if answered {
				var last Meter // a new process began at nothing
				if i := slices.IndexFunc(old, func(m Meter) bool { return m.PID == meter.PID && m.Started == meter.Started }); i >= 0 {
					last = old[i]
				}
				how = meter.movement(last, now.Time.Sub(before.Time))
			}
			if how != "" {
				return fmt.Sprintf("%s on %s %s", cmp.Or(meter.Who, "a process"), node.Name, how)
			}
		}
	}
	return ""
}

func (m Meter) movement(last Meter, elapsed time.Duration) string {
	// A monitor's loop starts small programs, each of which reads its libraries.
	isNew := last.PID == 0
	exceeds := func(amount int64, perSecond float64) bool { return float64(amount) > perSecond*elapsed.Seconds() }
	// NCCL spins while it hangs, so the use of a CPU counts only where there is no stack to go by.
	childCPU := m.ChildCPU - last.ChildCPU
	blindCPU := childCPU
	if m.Sum == 0 {
		blindCPU += m.CPU - last.CPU
	}
	memoryChange := max(m.Resident-last.Resident, last.Resident-m.Resident)
	switch {
	case m.Sum != last.Sum && !m.Polls:
		return "is running through its code"
	case exceeds(m.Bytes-last.Bytes, bytesPerSecond), !isNew && !m.Polls && exceeds(m.MainBytes-last.MainBytes, mainBytesPerSecond):
		return "is reading or writing"
	case !isNew && memoryChange > leastMemoryChange && exceeds(memoryChange, bytesPerSecond):
		return "is taking or freeing memory"
	case blindCPU.Seconds() > leastCPUShare*elapsed.Seconds(), m.InProgram && childCPU.Seconds() > leastChildShare*elapsed.Seconds():
		return "is computing, and gives no stack"
	case m.Unmetered:
		return "may be reading or writing, which this kernel does not tell"
	}
	return ""
}
