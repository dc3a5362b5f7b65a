package plan

import "slices"

// The values of Step.OnFailure. With none, the step's failure is the attempt's.
const (
	RestartOnFailure = "restart"
	IgnoreFailure    = "ignore"
)

// HasOwnShare reports whether the step runs launch train on a part of the allocation that is its alone.
func (s Step) HasOwnShare() bool { return (s.Nodes > 0 || len(s.Srun) > 0) && Launches(s.Command) }

// IsRole reports whether the step has a share, a launch document or a rule for its failure of its own.
func (s Step) IsRole() bool { return s.Launch != "" || s.OnFailure != "" || s.HasOwnShare() }

// IsService reports whether the step's processes belong to the Slurm job and not to an attempt: it may be started
// again or outlive an attempt, or it is a launcher whose result is not the attempt's.
func (s Step) IsService() bool {
	return s.Background && (s.OnFailure == RestartOnFailure || s.IsRole() && Launches(s.Command))
}

// HasRoles reports whether any of the steps is a role.
func HasRoles(groups [][]Step) bool {
	return slices.ContainsFunc(slices.Concat(groups...), Step.IsRole)
}

// Together returns, for each group, the steps that run while it does: the background steps before it, and its own.
func Together(groups [][]Step) [][]Step {
	var windows [][]Step
	var background []Step
	for _, group := range groups {
		windows = append(windows, slices.Concat(background, group))
		for _, step := range group {
			if step.Background {
				background = append(background, step)
			}
		}
	}
	return windows
}
