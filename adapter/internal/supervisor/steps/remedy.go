package steps

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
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
	ignoreFailure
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
		return remedy{action: ignoreFailure}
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

// goesOnWithout acts on the failure of a background step, and reports whether the attempt goes on.
func (r *runner) goesOnWithout(p *process) bool {
	var readyFor time.Duration
	if p.ready {
		readyFor = time.Since(p.readySince)
	}
	remedy := remedyFor(p.Step, p.failure.Ending, p.restarts, readyFor, r.FatalExitCodes)
	// Where its client has just failed, the server's failure is the likely cause, and the next attempt starts it.
	if remedy.action == restartAlone && r.failed != nil {
		return false
	}
	if p.remedy = remedy; remedy.action == failAttempt {
		return false
	}
	failure := p.failureResult().Ending
	failure.Time = time.Now()
	p.role.Failures = slices.Concat(p.role.Failures[max(len(p.role.Failures)+1-keptFailures, 0):], []record.Ending{failure})
	if p.ready = remedy.action == ignoreFailure; p.ready {
		r.notef("%s; the others go on without it (onFailure: ignore)", failure.Message)
	} else {
		r.notef("%s; starting it again alone in %s (restart %d of %d)", failure.Message, remedy.delay, remedy.inARow, p.Restarts)
	}
	r.stop(p)
	return true
}

// restart starts a step again that has failed and ended.
func (r *runner) restart(ctx context.Context, old *process) {
	p := &process{placed: old.placed, argv: old.argv, session: old.session, addresses: old.addresses, role: old.role}
	p.restarts, p.replaces, old.replaces = old.remedy.inARow, old, nil
	p.role.Restarts++
	r.started = slices.DeleteFunc(r.started, func(other *process) bool { return other == old })
	r.start(ctx, p, func(ctx context.Context) {
		r.sweep(old)
		slurm.Pause(ctx, old.remedy.delay)
	})
}

// missingServer returns the failed process of a step that has yet to come back, or nil.
func (r *runner) missingServer() *process {
	for _, p := range r.started {
		switch {
		case p.remedy.action == restartAlone:
			return p
		case p.replaces != nil && isNotReady(p):
			return p.replaces
		}
	}
	return nil
}
