// Package steps runs a job's steps for one attempt: group after group, each step under srun.
//
// Start with [Run], in runner.go. One goroutine owns the state, and each step reports to it by events.
package steps

import (
	"context"
	"io"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
)

// Attempt is one pass over a unit's steps.
type Attempt struct {
	Steps [][]plan.Step
	// Done names the steps that succeeded in earlier attempts.
	Done []string
	Args []string
	// ResumeArgs follow Args in the steps that they are listed for.
	ResumeArgs map[string][]string
	Session    shell.Session
	Values     placeholder.Values
	// Job is this Slurm job's id as squeue prints it, and Nodes are those to use, the batch node first.
	Job   string
	Nodes []string
	// Dir takes each step's log.
	Dir            string
	Stdout, Stderr io.Writer
	// Signal is the name of the save signal, and Grace the time for a save.
	Signal string
	Grace  time.Duration
	// Wrap goes in front of each task's argv, and Srun is added to each srun. Both are for containers.
	Wrap, Srun []string

	// FatalExitCodes are never restarted after.
	FatalExitCodes []int
	// Keeper is the Slurm job's. It may be nil if no step is a service.
	Keeper *Keeper

	// Stopping is closed when the attempt is being stopped. The Host sends the save signal.
	Stopping <-chan struct{}
	Host
}

// Host is what the steps need from the attempt that they are part of.
type Host interface {
	// WasStopped is asked when a step ends, since Slurm starts a preemption by signalling the steps alone.
	WasStopped() bool
	// RecordSuccess is told of each step that need not run again.
	RecordSuccess(step string)
	// SignalBackground sends the save signal to the background steps. It is called once the others have ended.
	SignalBackground()
	// RecordRole is told of each change to a step, in a job that has roles.
	RecordRole(record.Role)
	// Launch runs a step that is launch train, and returns nil if that succeeds. share is for one that has its own.
	Launch(ctx context.Context, step plan.Step, share allocation.Step, session shell.Session, stdout, stderr io.Writer) *Result
	// KillTraining has launch train kill its workers, and returns when it has.
	KillTraining()
}

// Result is how the attempt ended. Step, Node and Rank locate its first failure.
type Result struct {
	record.Ending
	Step, Node string
	Rank       *int
	// NotFromTraining says that launch train had no part in the ending, whatever has become of it since.
	NotFromTraining bool
	// MayBlockSteps says that a step which had lost a node would keep new ones from starting on its others.
	MayBlockSteps bool
}

// Done names the steps that a unit's next attempt skips. Once all have succeeded, as before a missing
// recovery.doneFile, another attempt starts from the first.
func Done(attempts []record.Attempt) []string {
	var done []string
	for _, attempt := range attempts {
		done = append(done, attempt.DoneSteps...)
		if e := attempt.Ending; e != nil && (e.Reason == record.Succeeded || e.Reason == record.Unfinished) {
			done = nil
		}
	}
	return done
}

func (a *Attempt) getenv(name string) string {
	value, _ := a.Session.Lookup(name)
	return value
}
