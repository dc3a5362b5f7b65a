package steps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
)

// A launch step that asks for nodes, GPUs or CPUs has a share that no other step which asks for any may touch. This
// file has the rules that such a step adds to those of place.go.

// FitError is a step for which there is no room.
type FitError struct {
	Step, Problem string
}

func (e *FitError) Error() string { return "step " + e.Step + " " + e.Problem }

// Fit fails with a *FitError if the steps cannot be placed on so many nodes, each with so many CPUs and GPUs. A count of
// 0 is not known.
func Fit(groups [][]plan.Step, nodes, cpus, gpus int) error {
	names, rooms := make([]string, nodes), map[string]room{}
	for i := range names {
		names[i] = fmt.Sprint(i)
		rooms[names[i]] = room{cmp.Or(cpus, unlimited), cmp.Or(gpus, unlimited)}
	}
	_, err := place(groups, names, rooms, nil)
	return err
}

// wantsWholeNodes reports whether a step beside one with its own share, or that step itself, takes its nodes whole.
// Training that does not count its GPUs has all of them, as it does without steps.
func wantsWholeNodes(s plan.Step, jobHasGPUs bool) bool {
	if _, overlaps := s.Option("--overlap"); overlaps {
		return false
	}
	if !s.HasOwnShare() {
		return s.Nodes > 0 && !asks(s)
	}
	_, countsGPUs := s.Option("--gpus")
	return !countsGPUs && (jobHasGPUs || cpusPerTask(s) == 0)
}

// takesTheRest reports whether a launch step leaves its number of nodes to what the others leave over.
func takesTheRest(s plan.Step) bool { return s.HasOwnShare() && s.Nodes == 0 && s.Count("--gpus") == 0 }

// claims reports whether the step has anything that others must keep off.
func (p *placed) claims() bool { return p.whole || p.srun.Apart }

// orders returns the orders in which to try placing the steps: the file's, and then the largest first. Steps that must
// stay where they are come first, and those that take the rest last.
func orders(steps []*placed, stay map[string][]string) [][]*placed {
	rank := func(p *placed) int {
		switch {
		case stay[p.Name] != nil:
			return 0
		case takesTheRest(p.Step):
			return 2
		}
		return 1
	}
	size := func(p *placed) int {
		if p.whole {
			return unlimited
		}
		return gpusOn(p.Step, max(p.Nodes, 1), 1)
	}
	inFile := slices.SortedStableFunc(slices.Values(steps), func(a, b *placed) int { return rank(a) - rank(b) })
	if !slices.ContainsFunc(steps, func(p *placed) bool { return p.besideShare }) {
		return [][]*placed{inFile}
	}
	bySize := slices.SortedStableFunc(slices.Values(steps), func(a, b *placed) int { return cmp.Or(rank(a)-rank(b), size(b)-size(a)) })
	return [][]*placed{inFile, bySize}
}

// chooseShare gives a launch step one task on each of the fewest nodes that hold it, with as many GPUs on each.
func (p *placed) chooseShare(nodes []string, free map[string]room) {
	gpus := p.Count("--gpus")
	for count := max(p.Nodes, 1); count <= cmp.Or(p.Nodes, len(nodes)); count++ {
		fitting := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
			return gpus/count > free[node].gpus || cpusPerTask(p.Step) > free[node].cpus
		})
		if gpus%count != 0 || len(fitting) < count {
			continue
		}
		if !takesTheRest(p.Step) {
			fitting = fitting[:count]
		}
		p.tasks = map[string]int{}
		for _, node := range fitting {
			p.tasks[node] = 1
		}
		return
	}
}

// overlapIfAlone lets a step on several nodes overlap, if it shares none of them with a step that it must be kept from.
// Once it had lost a node, Slurm would otherwise hold its part of the others until it had noticed that.
func (p *placed) overlapIfAlone(windows [][]*placed, jobHasGPUs bool) {
	hidesGPUs := jobHasGPUs && gpusOn(p.Step, 1, 1) == 0
	if !p.besideShare || len(p.tasks) == 1 || hidesGPUs {
		return
	}
	for _, other := range slices.Concat(p.windowsOf(windows)...) {
		for node := range maps.Keys(p.tasks) {
			if other != p && other.claims() && other.tasks[node] > 0 {
				return
			}
		}
	}
	p.srun.Apart = false
}

// mayBlock reports whether the step, after losing a node, may keep new ones from starting on its others.
func (p *placed) mayBlock() bool { return p.besideShare && p.srun.Apart && len(p.tasks) > 1 }

func (p *placed) doesNotFit(nodes int, each room) error {
	if !p.besideShare {
		return &FitError{p.Name, fmt.Sprintf("does not fit beside the steps that run with it, on nodes with %s; ask for fewer CPUs or GPUs, or raise resources", each)}
	}
	has := "the job's node"
	if nodes > 1 {
		has = fmt.Sprintf("the job's %d nodes", nodes)
	}
	if each != (room{unlimited, unlimited}) {
		has += " with " + each.String()
	}
	advice := "a step with nodes alone takes them whole, and training needs as many GPUs on each of its nodes; ask for less, or raise resources"
	if p.whole {
		advice = "it takes whole nodes; to share one, give each step gpus or cpusPerTask, or else raise resources"
	}
	return &FitError{p.Name, fmt.Sprintf("does not fit on %s beside the steps that run with it: %s", has, advice)}
}
