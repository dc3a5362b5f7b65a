// Package status works out the state of runs from their records and from Slurm. The commands that
// report use it, and so do supervisors that wait for other units.
package status

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// State is where a run or a unit stands.
type State string

// The states. More may be added.
const (
	Pending   State = "pending"
	Running   State = "running"
	Paused    State = "paused"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
	Unknown   State = "unknown"
)

// Outcome is what runs and units have in common. In JSON, what is not known is null.
type Outcome struct {
	State    State          `json:"state"`
	Reason   *record.Reason `json:"reason"`
	ExitCode *int           `json:"exitCode"`
	Message  string         `json:"message"`
	// Done says that nothing more will happen without a retry. A unit is cancelled before it is done,
	// and can be unknown without being so.
	Done     bool     `json:"done"`
	Warnings []string `json:"warnings"`
}

// Run is the state of one run.
type Run struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	Dir     string     `json:"dir"`
	Created *time.Time `json:"created"`
	Outcome
	Units []*Unit `json:"units"`

	// Record is nil if run.json is damaged.
	Record  *record.Run     `json:"-"`
	Rounds  []*record.Round `json:"-"`
	Changes record.Changes  `json:"-"`
	// SlurmError says why Slurm could not be asked. The state then comes from the records alone.
	SlurmError error `json:"-"`
}

// Unit is the state of one stage at one sweep point.
type Unit struct {
	ID    string `json:"id"`
	Stage string `json:"stage"`
	Index int    `json:"index"`
	// Params maps each axis to its value, or to a list of paths.
	Params map[string]any `json:"params"`
	Outcome
	// SlurmJob is the job that runs the unit, will run it next, or ran it last. Standby is queued behind it.
	SlurmJob *string `json:"slurmJob"`
	Standby  *string `json:"standby"`
	// Unprotected says why no standby is queued although one should be.
	Unprotected *string   `json:"unprotected"`
	Attempts    []Attempt `json:"attempts"`
	// Evaluations are set only by [View.AddEvaluations].
	Evaluations []Evaluation `json:"evaluations,omitempty"`
	Stalled     *Stall       `json:"stalled"`

	// Round is the latest that covers the unit.
	Round int `json:"-"`
	// Jobs are the records of all rounds, each with its final ending where that is known.
	Jobs []record.Job `json:"-"`
	// Queued holds the unit's jobs that Slurm has yet to end, in the order in which they run.
	Queued []slurm.Job `json:"-"`
	// Damage says why the unit's records cannot be read.
	Damage error `json:"-"`
	// Final is set when the unit is done.
	Final *record.Ending `json:"-"`
}

// Key names the unit within its run.
func (u *Unit) Key() record.Key { return record.Key{Stage: u.Stage, Index: u.Index} }

// LastJob returns the last of Jobs, or nil if no Slurm job has started.
func (u *Unit) LastJob() *record.Job {
	if len(u.Jobs) == 0 {
		return nil
	}
	return &u.Jobs[len(u.Jobs)-1]
}

// OpenAttempt returns the last job's attempt that has not ended, or nil.
func (u *Unit) OpenAttempt() *record.Attempt {
	if job := u.LastJob(); job != nil {
		if n := len(job.Attempts); n > 0 && job.Attempts[n-1].Ending == nil {
			return &job.Attempts[n-1]
		}
	}
	return nil
}

// PendingJob returns the Slurm job that a pending unit waits in, or nil.
func (u *Unit) PendingJob() *slurm.Job {
	if u.State != Pending || len(u.Queued) == 0 {
		return nil
	}
	return &u.Queued[0]
}

// Attempt is one start of a unit's command.
type Attempt struct {
	ID          string         `json:"id"`
	SlurmJob    string         `json:"slurmJob"`
	Nodes       []string       `json:"nodes"`
	Start       time.Time      `json:"start"`
	End         *time.Time     `json:"end"`
	ResumedFrom string         `json:"resumedFrom"`
	Reason      *record.Reason `json:"reason"`
	ExitCode    *int           `json:"exitCode"`
	Rank        *int           `json:"rank"`
	Node        *string        `json:"node"`
	Message     string         `json:"message"`
	// Health maps nodes to the verdict on their GPUs.
	Health map[string]string `json:"health,omitempty"`
	// Roles lists the steps that have started, in a job with roles.
	Roles []Role `json:"roles,omitempty"`
}

// Code returns the exit code for a run that is done.
func (r *Run) Code() int {
	if r.ExitCode != nil {
		return *r.ExitCode
	}
	return exit.Failure
}

func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func attemptsOf(jobs []record.Job) []Attempt {
	attempts := []Attempt{}
	for _, job := range jobs {
		for _, a := range job.Attempts {
			attempt := Attempt{ID: a.ID, SlurmJob: job.SlurmJob, Nodes: a.Nodes, Start: a.Start, Rank: a.Rank, Node: optional(a.Node), Health: a.Progress.Health}
			attempt.Roles = rolesOf(&a)
			if a.Progress.ResumedFrom != nil {
				attempt.ResumedFrom = a.Progress.ResumedFrom.Path
			}
			if e := a.Ending; e != nil {
				attempt.End, attempt.Reason, attempt.ExitCode, attempt.Message = optional(e.Time), &e.Reason, e.ExitCode, e.Message
			}
			attempts = append(attempts, attempt)
		}
	}
	return attempts
}

func stateAfter(reason record.Reason) State {
	switch reason {
	case record.Succeeded, record.Cancelled, record.Skipped, record.Unknown:
		return State(reason)
	}
	return Failed
}

func (u *Unit) end(final *record.Ending) {
	if final.Reason == record.Paused { // it ends a round, and not the unit
		u.State, u.Reason, u.ExitCode, u.Message, u.Done, u.Final = Paused, nil, nil, final.Message, false, nil
		return
	}
	u.State, u.Reason, u.ExitCode, u.Message = stateAfter(final.Reason), &final.Reason, final.ExitCode, final.Message
	u.Done, u.Final = true, final
}

// Summarize sets the run's outcome from its Units: that of the first unit in the weightiest state.
func (r *Run) Summarize() {
	// A unit that a failure or a cancel has kept from running outweighs a success.
	const thwarted State = "thwarted"
	weights := []State{Skipped, Succeeded, thwarted, Unknown, Cancelled, Failed}
	weight := func(u *Unit) int {
		if u.State == Skipped && u.Final.Origin != record.Succeeded {
			return slices.Index(weights, thwarted)
		} else if u.Done {
			return slices.Index(weights, u.State)
		}
		return len(weights) + slices.Index([]State{Cancelled, Paused, Unknown, Pending, Running}, u.State)
	}
	lead := slices.MaxFunc(r.Units, func(a, b *Unit) int { return weight(a) - weight(b) })
	r.Outcome = lead.Outcome
	r.Warnings = []string{}
	if lead.State == Skipped {
		switch lead.Final.Origin {
		case record.Succeeded:
			r.ExitCode = new(0)
		case record.Cancelled:
			r.ExitCode = new(exit.Interrupted)
		default:
			r.ExitCode = new(exit.Failure)
		}
	}
	if len(r.Units) > 1 && lead.State == Succeeded {
		r.Message = "no unit failed"
	} else if len(r.Units) > 1 {
		r.Message = lead.ID + ": " + lead.Message
	}
	for _, unit := range r.Units {
		for _, warning := range unit.Warnings {
			if len(r.Units) > 1 {
				warning = unit.ID + ": " + warning
			}
			r.Warnings = append(r.Warnings, warning)
		}
	}
}
