package steps

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

const (
	// steady is how long a step must have been ready for its next failure to count as the first.
	steady = 10 * time.Minute
	// longestRestartDelay bounds a delay that starts at a second, and doubles with each failure in a row.
	longestRestartDelay = 30 * time.Second
)

type action int

const (
	failAttempt action = iota
	restartAlone
	letGo
)

// remedy is what follows the failure of a background step.
type remedy struct {
	action action
	// inARow counts the restarts with this one, and delay comes before it.
	inARow int
	delay  time.Duration
	// why says why a step that could have been restarted is not.
	why string
}

// remedyFor decides on the failure of a background step that had been restarted so often in a row, and had then been
// ready for so long.
func remedyFor(step plan.Step, failure record.Ending, restarts int, readyFor time.Duration, fatalExitCodes []int) remedy {
	if readyFor >= steady {
		restarts = 0
	}
	switch {
	case len(failure.BadNodes) > 0:
		return remedy{} // only a new attempt can do without a node
	case step.OnFailure == plan.IgnoreFailure:
		return remedy{action: letGo}
	case step.OnFailure != plan.RestartOnFailure, failure.Reason == record.BadConfig:
		return remedy{}
	case failure.ExitCode != nil && slices.Contains(fatalExitCodes, *failure.ExitCode):
		return remedy{}
	case restarts >= step.Restarts && restarts == 1:
		return remedy{why: "after 1 restart"}
	case restarts >= step.Restarts && restarts > 1:
		return remedy{why: fmt.Sprintf("after %d restarts in a row", restarts)}
	case restarts >= step.Restarts:
		return remedy{}
	}
	return remedy{action: restartAlone, inARow: restarts + 1, delay: min(time.Second<<min(restarts, 5), longestRestartDelay)}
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
