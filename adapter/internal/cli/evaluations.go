package cli

import (
	"slices"
	"strconv"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
)

// findEvaluation returns the run that evaluates the selected unit's save at a step, which may be "last". Of two saves at
// one step, it takes the later.
func findEvaluation(run *record.Run, selection record.Selection, step string) (*record.Run, error) {
	number, err := strconv.ParseInt(step, 10, 64)
	if err != nil && step != "last" {
		return nil, exit.Usagef("--evaluation takes a save's step, or last, not %q", step)
	}
	var all []*record.Run
	for key := range run.Picked(selection) {
		evaluations := run.Evaluations(key)
		if len(all) > 0 && len(evaluations) > 0 {
			return nil, exit.Usagef("several units of %s have evaluations; choose one with --stage or --point", run.ID)
		}
		all = append(all, evaluations...)
	}
	if len(all) == 0 {
		return nil, exit.Usagef("no save of %s has been evaluated", partNames(run, selection))
	}
	for _, evaluation := range slices.Backward(all) {
		switch e := evaluation.Evaluation; {
		case step == "last" && e.Skipped == "", step != "last" && e.Save.Step == number && e.Skipped == "":
			return evaluation, nil
		case step != "last" && e.Save.Step == number:
			return nil, exit.Usagef("the save at step %s was not evaluated: %s", step, e.Skipped)
		}
	}
	return nil, exit.Usagef("there is no evaluation %q; 'dispatch status %s --all' lists them", step, run.ID)
}
