package stacks

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/launcher/internal/proc"
)

// seen is one process of the job.
type seen struct {
	proc.Process
	state, waitsIn string
	rank           *int
	dump           dump
	meter          Meter
	// ours is set for dispatch and srun, serves for a tee and its like, and starts for a shell or a wrapper.
	ours, serves, starts bool
}

// Take looks at the processes of this node that have entry, which is NAME=value, in their environment.
// It can block for as long as a file system that one of them is waiting for.
func Take(node, entry string) Node {
	marked := proc.FindMarked(entry)
	all := make([]*seen, len(marked))
	var looking sync.WaitGroup
	for i, p := range marked {
		looking.Go(func() { all[i] = look(p.Process) })
	}
	looking.Wait()
	return describe(node, slices.DeleteFunc(all, func(p *seen) bool { return p == nil }))
}

// look returns nil for a process that has ended.
func look(process proc.Process) *seen {
	p := &seen{Process: process, serves: process.Serves(), starts: process.StartsOthers()}
	p.ours = slices.Contains([]string{"dispatch", "launch", "srun"}, p.Program())
	p.state = stateOf(p.PID)
	if wait := readTask(p.PID, p.PID, "wchan"); wait != "0" && p.state != "running" {
		p.waitsIn = wait
	}
	var dumps []dump
	hookTID := 0
	if p.state != "stopped" {
		dumps, hookTID = ask(p.PID)
	}
	var alive bool
	if p.meter, alive = readMeter(p.PID, hookTID); !alive {
		return nil
	}
	p.dump, p.meter.Sum, p.meter.Restless = usual(dumps)
	p.rank = rankOf(p.dump, proc.ReadEnvironment("/proc", p.PID))
	return p
}

// usual returns the commonest of the samples and a sum of it. restless says that others were too many to be chance, as
// one is that catches a waiting loop between two of its sleeps.
func usual(dumps []dump) (commonest dump, sum uint64, restless bool) {
	counts := map[uint64]int{}
	for _, d := range dumps {
		hash := fnv.New64a()
		fmt.Fprint(hash, d.main(), d.others())
		this := hash.Sum64()
		if counts[this]++; counts[this] > counts[sum] || this == sum {
			commonest, sum = d, this
		}
	}
	return commonest, sum, len(dumps)-counts[sum] >= 2
}

// rankOf prefers the program's own word. Slurm's number counts only in a step of several tasks.
func rankOf(d dump, env proc.Environment) *int {
	text := cmp.Or(d.rank, env.Get("RANK"), env.Get("OMPI_COMM_WORLD_RANK"))
	if tasks, _ := strconv.Atoi(env.Get("SLURM_STEP_NUM_TASKS")); text == "" && tasks > 1 {
		text = env.Get("SLURM_PROCID")
	}
	if rank, err := strconv.Atoi(text); err == nil && rank >= 0 {
		return &rank
	}
	return nil
}

// describe sorts a node's processes into programs and their helpers.
func describe(name string, all []*seen) Node {
	slices.SortFunc(all, func(a, b *seen) int { return a.PID - b.PID })
	node, children := Node{Name: name}, map[int][]*seen{}
	for _, p := range all {
		children[p.Parent] = append(children[p.Parent], p)
	}
	// owner is the index of the program that p is beneath, or -1.
	var visit func(p *seen, owner int)
	visit = func(p *seen, owner int) {
		stack, below := p.dump.main(), children[p.PID]
		delete(children, p.PID) // the table was not read at one moment, so a reused id could make a cycle
		runsCommand := owner < 0 && p.rank == nil && stack.library().passes("/subprocess.py")
		switch {
		case p.ours:
		case p.serves && len(stack) == 0:
		case len(below) > 0 && (p.starts || stack.launches() || runsCommand):
			p.meter.Restless, p.meter.Polls = false, true
		case owner < 0 || p.rank != nil && !sameRank(p.rank, node.Programs[owner].Rank):
			owner, node.Programs = len(node.Programs), append(node.Programs, p.program(name))
		case len(stack) == 0 || stack.isNotable():
			helpers := &node.Programs[owner].Helpers
			*helpers = append(*helpers, Helper{Name: p.Name, PID: p.PID, State: p.state, Stack: stack})
		}
		p.meter.InProgram = owner >= 0
		if p.meter.Who = p.Name; owner >= 0 && node.Programs[owner].Rank != nil {
			p.meter.Who = fmt.Sprint("rank ", *node.Programs[owner].Rank)
		}
		if !p.ours {
			node.Meters = append(node.Meters, p.meter)
		}
		for _, child := range below {
			visit(child, owner)
		}
	}
	for _, p := range all {
		if !slices.ContainsFunc(all, func(parent *seen) bool { return parent.PID == p.Parent }) {
			visit(p, -1)
		}
	}
	return node
}

func sameRank(a, b *int) bool { return a != nil && b != nil && *a == *b }

func (p *seen) program(node string) Program {
	program := Program{Node: node, Rank: p.rank, PID: p.PID, Name: p.Name, State: p.state, WaitsIn: p.waitsIn, Stack: p.dump.main()}
	for _, stack := range p.dump.others() {
		program.Helpers = append(program.Helpers, Helper{Name: "thread", PID: p.PID, Stack: stack})
	}
	return program
}

func stateOf(pid int) string {
	switch state := field(readTask(pid, pid, "status"), "State"); {
	case strings.HasPrefix(state, "R"):
		return "running"
	case strings.HasPrefix(state, "D"):
		return "blocked"
	case strings.HasPrefix(state, "T"), strings.HasPrefix(state, "t"):
		return "stopped"
	}
	return "sleeping"
}

// readMeter leaves out what the hook's thread has written.
func readMeter(pid, hookTID int) (meter Meter, alive bool) {
	const tick = time.Second / proc.TicksPerSecond
	stat, ok := proc.ParseStat([]byte(readProcess(pid, "stat")))
	if !ok {
		return meter, false
	}
	whole, main, hook := readProcess(pid, "io"), readTask(pid, pid, "io"), readTask(pid, hookTID, "io")
	var ran, waited time.Duration
	_, _ = fmt.Sscan(readProcess(pid, "schedstat"), &ran, &waited) // not every kernel has it
	return Meter{
		PID: pid, Started: stat.Started(), Unmetered: whole == "",
		MainBytes: number(main, "rchar") + number(main, "read_bytes") + number(main, "write_bytes"),
		Bytes:     number(whole, "rchar") + number(whole, "read_bytes") + number(whole, "wchar") - number(hook, "wchar"),
		Resident:  stat.ResidentPages() * int64(os.Getpagesize()),
		CPU:       time.Duration(stat.OwnTicks())*tick + waited,
		ChildCPU:  time.Duration(stat.ChildTicks()) * tick,
	}, true
}

func readProcess(pid int, name string) string {
	return string(proc.Read("/proc", pid, name, make([]byte, 8<<10)))
}

func readTask(pid, tid int, name string) string {
	return readProcess(pid, fmt.Sprintf("task/%d/%s", tid, name))
}

// field returns a value from text that has a "name: value" on each line.
func field(text, name string) string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func number(text, name string) int64 {
	value, _ := strconv.ParseInt(field(text, name), 10, 64)
	return value
}
