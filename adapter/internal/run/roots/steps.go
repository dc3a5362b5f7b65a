package roots

import (
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
)

// Every is [Of], and adds the checkpoint settings of the steps that have a launch document of their own. Their order
// depends on work alone.
func Every(work *plan.Work, values placeholder.Values, dir string) ([]*launchfile.Checkpoint, error) {
	works := []*plan.Work{work}
	for _, step := range slices.Concat(work.Steps...) {
		if step.Launch != "" {
			works = append(works, &plan.Work{Launch: step.Launch, Recovery: plan.Recovery{Checkpoints: true}})
		}
	}
	var all []*launchfile.Checkpoint
	for _, work := range works {
		config, err := Of(work, values, dir)
		if err != nil {
			return nil, err
		} else if config != nil {
			all = append(all, config)
		}
	}
	return all, nil
}

// beforePlacement lets a launch document be read although it uses the address of a step, which only an attempt knows.
func beforePlacement(values placeholder.Values) placeholder.Values {
	if lookup := values.Env; lookup != nil {
		values.Env = func(name string) (string, bool) {
			if strings.HasPrefix(name, "DISPATCH_STEP_NODES_") {
				return "localhost", true
			}
			return lookup(name)
		}
	}
	return values
}
