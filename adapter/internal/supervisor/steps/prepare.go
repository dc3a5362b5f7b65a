package steps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

// prepare finds every fault of the configuration before the first step starts.
func (r *runner) prepare() ([][]*process, error) {
	groups, err := r.layOut()
	if err != nil {
		return nil, err
	}
	addresses := addressesFor(groups)
	processes := make([][]*process, len(groups))
	for i, group := range groups {
		for _, step := range group {
			p := &process{placed: step, addresses: addresses[step.Name]}
			p.session = r.Session.With(p.addresses...).With("DISPATCH_STEP=" + p.Name)
			values := p.session.Values(r.Values)
			if p.argv, err = r.program(step.Step, values); err == nil {
				p.srun.Options, err = values.Argv(p.srun.Options)
			}
			if err != nil {
				return nil, fmt.Errorf("step %s: %w", p.Name, err)
			}
			processes[i] = append(processes[i], p)
		}
	}
	if len(r.Done) > 0 {
		r.notef("skipping what has succeeded: %s", strings.Join(r.Done, ", "))
	}
	return processes, nil
}

// layOut places the steps that have yet to run. Roles are placed as if all had, so that none changes its size or its
// nodes because another has finished.
func (r *runner) layOut() ([][]*placed, error) {
	left, rooms := pending(r.Steps, r.Done), roomsOf(r.Nodes, r.getenv)
	if !r.hasRoles {
		return place(left, r.Nodes, rooms, nil)
	}
	groups, err := place(r.Steps, r.Nodes, rooms, r.Keeper.places(r.Nodes))
	due := slices.Concat(left...)
	for i, group := range groups {
		groups[i] = only(group, func(p *placed) bool {
			return slices.ContainsFunc(due, func(step plan.Step) bool { return step.Name == p.Name })
		})
	}
	return groups, err
}

// pending returns the steps that an attempt has to run: those that have not succeeded, and the
// background steps before or beside them.
func pending(groups [][]plan.Step, done []string) [][]plan.Step {
	var left [][]plan.Step
	for _, group := range groups {
		left = append(left, slices.DeleteFunc(slices.Clone(group), func(s plan.Step) bool { return slices.Contains(done, s.Name) }))
	}
	for len(left) > 0 && !slices.ContainsFunc(left[len(left)-1], func(s plan.Step) bool { return !s.Background }) {
		left = left[:len(left)-1]
	}
	return slices.DeleteFunc(left, func(group []plan.Step) bool { return len(group) == 0 })
}

// program returns what each of a step's tasks runs.
func (a *Attempt) program(step plan.Step, values placeholder.Values) ([]string, error) {
	args := slices.Concat(a.Args, a.ResumeArgs[step.Name])
	if len(step.Command.Argv) > 0 {
		argv, err := values.Argv(step.Command.Argv)
		return slices.Concat(argv, args), err
	}
	text, err := values.Bash(step.Command.Bash)
	return shell.Argv(step.Name, shell.StopTrap(a.Signal)+text, args), err
}

// addressesFor returns, by step, the variables that say where other steps run. A step that may outlive its attempt
// learns only of the background steps before and beside it, since it has to start again when one of them moves.
func addressesFor(groups [][]*placed) map[string][]string {
	var all, background []string
	addresses := map[string][]string{}
	for _, group := range groups {
		for _, p := range group {
			if p.Background {
				background = append(background, p.address())
			}
			if p.Background || p.HasOwnShare() {
				all = append(all, p.address())
			}
		}
		for _, p := range group {
			addresses[p.Name] = slices.Clip(background)
		}
	}
	for _, p := range slices.Concat(groups...) {
		if p.OnFailure != plan.RestartOnFailure {
			addresses[p.Name] = all
		}
	}
	return addresses
}

func (p *placed) address() string {
	return nodesVariable(p.Name) + "=" + strings.Join(p.srun.Nodes, ",")
}

// nodesVariable names the variable that tells every step where one of them runs.
func nodesVariable(step string) string {
	return "DISPATCH_STEP_NODES_" + strings.ToUpper(regexp.MustCompile(`\W`).ReplaceAllString(step, "_"))
}
