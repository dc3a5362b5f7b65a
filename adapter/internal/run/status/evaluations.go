package status

import (
	"dispatch-slurm/adapter/internal/run/record"
)

// Evaluation is the state of the onCheckpoint job of one save. In JSON, what is not known is null.
type Evaluation struct {
	// Checkpoint is where training wrote the save.
	Checkpoint string  `json:"checkpoint"`
	Step       *int64  `json:"step"`
	State      State   `json:"state"`
	ExitCode   *int    `json:"exitCode"`
	Message    string  `json:"message"`
	Done       bool    `json:"done"`
	SlurmJob   *string `json:"slurmJob"`
	Log        *string `json:"log"`

	// Unit is nil if the save was skipped.
	Unit *Unit `json:"-"`
}

// AddEvaluations fills in the Evaluations of a run's units. They count for nothing in its state, and there may be
// thousands, so [View.Run] leaves them out.
func (v *View) AddEvaluations(run *Run) *Run {
	if run.Record == nil || !run.Record.Evaluating() {
		return run
	}
	for _, unit := range run.Units {
		for _, evaluation := range run.Record.Evaluations(unit.Key()) {
			unit.Evaluations = append(unit.Evaluations, v.evaluation(evaluation))
		}
	}
	return run
}

func (v *View) evaluation(run *record.Run) Evaluation {
	save := run.Evaluation.Save
	e := Evaluation{Checkpoint: save.Path, State: Skipped, Message: run.Evaluation.Skipped, Done: true}
	if save.Step >= 0 {
		e.Step = &save.Step
	}
	if run.Evaluation.Skipped != "" {
		return e
	}
	state := v.Run(run, record.Selection{})
	e.State, e.ExitCode, e.Message, e.Done = state.State, state.ExitCode, state.Message, state.Done
	if len(state.Units) > 0 {
		e.Unit, e.SlurmJob = state.Units[0], state.Units[0].SlurmJob
		if len(e.Unit.Jobs) > 0 {
			e.Log = optional(e.Unit.Jobs[0].Output.Path)
		}
	}
	return e
}
