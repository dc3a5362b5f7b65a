package allocation

import "slices"

// apartOption, among the options of OnEach's srun, takes the place of its --overlap. srun refuses the two together, so it
// can mean nothing else there.
const apartOption = "--exclusive"

// AgentOptions returns the options with which a launcher's agents get what this step would.
func (s Step) AgentOptions() []string {
	if !s.Apart {
		return s.Options
	}
	return slices.Concat([]string{apartOption, "--exact", "--immediate=300"}, s.Options)
}
