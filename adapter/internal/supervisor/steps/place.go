package steps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm/allocation"
)

// unlimited stands for an amount that the job's environment does not give. Slurm is then the judge.
const unlimited = 1 << 30

// room is what a node has to give out.
type room struct{ cpus, gpus int }

// placed is a step with its nodes.
type placed struct {
	plan.Step
	srun allocation.Step
	// tasks counts them by node.
	tasks map[string]int
	// company says that another step runs at the same time.
	company bool
	// besideShare says that the step, or one that runs at the same time, is a launch step with its own share. It may
	// then take its nodes whole.
	besideShare, whole bool
}

func cpusPerTask(s plan.Step) int { return s.Count("--cpus-per-task", "-c") }

// gpusOn returns the GPUs that a step needs on one of its nodes.
func gpusOn(s plan.Step, nodes, tasks int) int {
	perNode := s.Count("--gpus-per-node")
	if gres, _ := s.Option("--gres"); strings.HasPrefix(gres, "gpu") {
		perNode = max(s.Count("--gres"), 1)
	}
	return max(perNode, (s.Count("--gpus", "-G")+nodes-1)/nodes, tasks*s.Count("--gpus-per-task"))
}

// asks reports whether a step wants CPUs or GPUs to itself.
func asks(s plan.Step) bool {
	_, overlaps := s.Option("--overlap")
	return s.HasOwnShare() || !overlaps && (cpusPerTask(s) > 0 || gpusOn(s, 1, 1) > 0)
}

// place chooses every step's nodes, so that steps which run together never wait for each other. The steps in stay keep
// the nodes given there, if the others then fit.
func place(groups [][]plan.Step, nodes []string, rooms map[string]room, stay map[string][]string) ([][]*placed, error) {
	var all, windows [][]*placed // a window is the steps that run at one time
	var background []*placed
	for _, group := range groups {
		var steps []*placed
		for _, step := range group {
			steps = append(steps, &placed{Step: step})
		}
		all, windows = append(all, steps), append(windows, slices.Concat(background, steps))
		background = append(background, only(steps, func(p *placed) bool { return p.Background })...)
	}
	steps, jobHasGPUs := slices.Concat(all...), rooms[nodes[0]].gpus != unlimited
	classify(windows, jobHasGPUs)
	err := chooseAll(steps, nodes, rooms, windows, stay)
	if err != nil && len(stay) > 0 {
		err = chooseAll(steps, nodes, rooms, windows, nil)
	}
	if err != nil {
		return nil, err
	}
	for _, p := range steps {
		p.overlapIfAlone(windows, jobHasGPUs)
	}
	for _, p := range steps {
		p.describe(rooms, windows)
	}
	return all, nil
}

// classify finds out how each step is kept from the others.
func classify(windows [][]*placed, jobHasGPUs bool) {
	asking, sharing := map[*placed]bool{}, map[*placed]bool{}
	for _, window := range windows {
		askers, hasShare := 0, false
		for _, p := range window {
			if _, known := asking[p]; !known {
				asking[p], sharing[p] = asks(p.Step), p.HasOwnShare()
			}
			if hasShare = hasShare || sharing[p]; asking[p] {
				askers++
			}
		}
		for _, p := range window {
			p.company, p.besideShare = p.company || len(window) > 1, p.besideShare || hasShare
			p.whole = p.besideShare && wantsWholeNodes(p.Step, jobHasGPUs)
			p.srun.Apart = !p.whole && (p.srun.Apart || asking[p] && (askers > 1 || hasShare))
		}
	}
}

func only(steps []*placed, keep func(*placed) bool) []*placed {
	return slices.DeleteFunc(slices.Clone(steps), func(p *placed) bool { return !keep(p) })
}

// windowsOf returns those of the windows in which the step runs.
func (p *placed) windowsOf(windows [][]*placed) [][]*placed {
	return slices.DeleteFunc(slices.Clone(windows), func(window []*placed) bool { return !slices.Contains(window, p) })
}

// chooseAll returns the error of the first order, if none fits.
func chooseAll(steps []*placed, nodes []string, rooms map[string]room, windows [][]*placed, stay map[string][]string) (first error) {
	inOrder := func(order []*placed) error {
		for _, p := range order {
			p.tasks = nil
		}
		for _, p := range order {
			candidates := nodes
			if stay[p.Name] != nil {
				candidates = stay[p.Name]
			}
			if err := p.choose(candidates, rooms, p.windowsOf(windows)); err != nil {
				return err
			}
		}
		return nil
	}
	for _, order := range orders(steps, stay) {
		err := inOrder(order)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// left returns what the steps that have been placed leave for this one at the worst of times, and their tasks by node.
func (p *placed) left(rooms map[string]room, windows [][]*placed) (free map[string]room, busy map[string]int) {
	free, busy = maps.Clone(rooms), map[string]int{}
	for _, window := range windows {
		now, tasksNow := maps.Clone(rooms), map[string]int{}
		for _, other := range window {
			for node, tasks := range other.tasks {
				switch tasksNow[node] += tasks; {
				case !p.claims() || !other.claims():
				case p.whole || other.whole:
					now[node] = room{-1, -1}
				default:
					now[node] = room{now[node].cpus - tasks*cpusPerTask(other.Step), now[node].gpus - gpusOn(other.Step, len(other.tasks), tasks)}
				}
			}
		}
		for node, tasks := range tasksNow {
			free[node], busy[node] = room{min(free[node].cpus, now[node].cpus), min(free[node].gpus, now[node].gpus)}, max(busy[node], tasks)
		}
	}
	return free, busy
}

// choose takes the fewest nodes that hold the step. A single task stays on the first node if it fits.
func (p *placed) choose(inOrder []string, rooms map[string]room, windows [][]*placed) error {
	if p.Nodes > len(inOrder) {
		return &FitError{p.Name, fmt.Sprintf("asks for %d nodes, and the job has %d; ask for fewer, or raise resources", p.Nodes, len(inOrder))}
	}
	free, busy := p.left(rooms, windows)
	nodes, ownShare := slices.Clone(inOrder), p.HasOwnShare()
	if p.Nodes > 0 || p.Tasks() > 1 || ownShare {
		slices.SortStableFunc(nodes, func(a, b string) int { return busy[a] - busy[b] })
	}
	most := cmp.Or(p.Nodes, min(p.Tasks(), len(nodes)))
	if ownShare {
		p.chooseShare(nodes, free)
		nodes = slices.Clone(inOrder) // ranks follow the job's order
	}
	for count := max(p.Nodes, 1); count <= most && p.tasks == nil && !ownShare; count++ {
		p.tasks = p.deal(nodes, free, count)
	}
	if p.tasks == nil && p.claims() {
		return p.doesNotFit(len(nodes), rooms[nodes[0]])
	} else if p.tasks == nil {
		// The nodes may differ in ways that the environment does not show.
		for _, node := range nodes {
			free[node] = room{unlimited, unlimited}
		}
		p.tasks = p.deal(nodes, free, most)
	}
	p.srun.Nodes = slices.DeleteFunc(nodes, func(node string) bool { return p.tasks[node] == 0 })
	return nil
}

func (r room) String() string {
	switch {
	case r.gpus == unlimited:
		return fmt.Sprintf("%d CPUs", r.cpus)
	case r.cpus == unlimited:
		return fmt.Sprintf("%d GPUs", r.gpus)
	}
	return fmt.Sprintf("%d CPUs and %d GPUs", r.cpus, r.gpus)
}

// deal shares the tasks among count nodes, as evenly as they allow. It returns nil if they do not fit.
func (p *placed) deal(nodes []string, free map[string]room, count int) map[string]int {
	each := cpusPerTask(p.Step)
	if _, overcommits := p.Option("--overcommit", "-O"); overcommits {
		each = 0
	} else if !p.srun.Apart {
		each = max(each, 1)
	}
	holds := func(node string, tasks int) bool {
		return tasks*each <= free[node].cpus && gpusOn(p.Step, count, tasks) <= free[node].gpus
	}
	even := (p.Tasks() + count - 1) / count
	var roomy, tight []string
	for _, node := range nodes {
		if holds(node, even) {
			roomy = append(roomy, node)
		} else if holds(node, 1) {
			tight = append(tight, node)
		}
	}
	if nodes = append(roomy, tight...); len(nodes) < count {
		return nil
	}
	tasks := map[string]int{}
	for left := p.Tasks(); left > 0; {
		before := left
		for _, node := range nodes[:count] {
			if left > 0 && holds(node, tasks[node]+1) {
				tasks[node]++
				left--
			}
		}
		if left == before {
			return nil
		}
	}
	return tasks
}

// describe turns the choice into srun's options. Slurm gives a step all of whatever it does not mention,
// so a step that is kept apart has to mention everything.
func (p *placed) describe(rooms map[string]room, windows [][]*placed) {
	count := len(p.srun.Nodes)
	p.srun.Name, p.srun.Tasks = p.Name, p.Tasks()
	add := func(option string, unless ...string) {
		if _, given := p.Option(unless...); !given {
			p.srun.Options = append(p.srun.Options, option)
		}
	}
	if counts := slices.Collect(maps.Values(p.tasks)); count > 1 && slices.Min(counts) == slices.Max(counts) {
		add("--ntasks-per-node="+strconv.Itoa(counts[0]), "--ntasks-per-node", "--distribution", "-m")
	}
	if p.srun.Apart {
		add("--mem=0", "--mem", "--mem-per-cpu", "--mem-per-gpu")
		if gpusOn(p.Step, 1, 1) == 0 {
			add("--gres=none", "--gres")
		}
		if share := p.cpuShare(rooms, windows); cpusPerTask(p.Step) == 0 && share > 0 {
			add("--cpus-per-task="+strconv.Itoa(share), "--cpus-per-gpu")
		} else if cpusPerTask(p.Step) == 0 {
			add("--overcommit", "--cpus-per-gpu")
		}
	}
	for _, option := range p.Srun {
		if option == "--gpus=0" && p.srun.Apart {
			continue // --gres=none says so
		}
		// Slurm is free to split --gpus unevenly.
		if gpus, ok := strings.CutPrefix(option, "--gpus="); ok && count > 1 && !strings.Contains(gpus, ",") && p.Count("--gpus")%count == 0 {
			option = "--gpus-per-node=" + gpus[:strings.LastIndexByte(gpus, ':')+1] + strconv.Itoa(p.Count("--gpus")/count)
		}
		p.srun.Options = append(p.srun.Options, option)
	}
}

// cpuShare divides the CPUs that nobody asked for among the tasks that asked only for GPUs. The share is
// even, since Slurm gives out whole cores and may count their threads.
func (p *placed) cpuShare(rooms map[string]room, windows [][]*placed) int {
	share := unlimited
	for _, window := range p.windowsOf(windows) {
		for node := range p.tasks {
			cpus, sharers := rooms[node].cpus, 0
			if cpus == unlimited {
				return 0
			}
			for _, other := range only(window, func(other *placed) bool { return other.srun.Apart }) {
				if cpus -= other.tasks[node] * cpusPerTask(other.Step); cpusPerTask(other.Step) == 0 {
					sharers += other.tasks[node]
				}
			}
			share = min(share, cpus/max(sharers, 1))
		}
	}
	return share &^ 1
}

// roomsOf reads the job's share of each node. Slurm names only the batch node's GPUs.
func roomsOf(nodes []string, getenv func(string) string) map[string]room {
	cpus := allocation.CPUsByNode(getenv)
	gpus, _ := strconv.Atoi(getenv("SLURM_GPUS_ON_NODE"))
	rooms := map[string]room{}
	for _, node := range nodes {
		rooms[node] = room{cmp.Or(cpus[node], unlimited), cmp.Or(gpus, unlimited)}
	}
	// With a total, the other nodes have what the batch node has not.
	total := plan.Step{Srun: []string{"--gpus=" + getenv("SLURM_GPUS")}}.Count("--gpus")
	if others := len(nodes) - 1; gpus > 0 && total > gpus && others > 0 {
		for _, node := range nodes[1:] {
			rooms[node] = room{rooms[node].cpus, (total - gpus + others - 1) / others}
		}
	}
	return rooms
}
