package record

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/placeholder"
)

// Evaluation makes a run the onCheckpoint job of one save. Such a run has one unit and one Slurm job, is listed
// nowhere, and lives in the folder of the unit that saved: units/STAGE.INDEX/evaluations/ID.
type Evaluation struct {
	// Run, Unit and Attempt say who saved.
	Run     string          `json:"run"`
	Unit    Key             `json:"unit"`
	Attempt int             `json:"attempt"`
	Save    link.Checkpoint `json:"save"`
	// Root is the checkpoint root, and Kept the folder under it in which the save stays readable.
	Root string `json:"root"`
	Kept string `json:"kept"`
	// Values are that unit's, with checkpoint and step.
	Values placeholder.Values `json:"values"`
	// Skipped says why no job was queued.
	Skipped string `json:"skipped,omitempty"`
}

// EvaluationID names the evaluation of a save. A step that is saved again has another.
func (r *Run) EvaluationID(key Key, save link.Checkpoint) string {
	return fmt.Sprintf("%s-eval-%d-%s", r.UnitID(key), max(save.Step, 0), strconv.FormatInt(save.Time.UnixMicro(), 36))
}

// EvaluationsDir returns the folder that holds a unit's evaluations.
func (r *Run) EvaluationsDir(key Key) string { return filepath.Join(r.UnitDir(key), "evaluations") }

// evaluatesMarker spares readers a look into the folder of every point of a run that has no evaluations.
const evaluatesMarker = "evaluates"

// MarkEvaluating comes before any of the run's evaluations is recorded.
func (r *Run) MarkEvaluating() error {
	return os.WriteFile(filepath.Join(r.Dir, evaluatesMarker), nil, 0o600)
}

// Evaluating reports whether any of the run's units may have evaluations.
func (r *Run) Evaluating() bool {
	names, _ := Names(r.Dir)
	return slices.Contains(names, evaluatesMarker)
}

// EvaluatedDir returns the folder of the run whose save this one evaluates.
func (r *Run) EvaluatedDir() string { return filepath.Join(r.Dir, "..", "..", "..", "..") }

// Evaluations reads a unit's evaluations, in the order of their saves. It leaves out those that cannot be read.
func (r *Run) Evaluations(key Key) []*Run {
	ids, _ := Names(r.EvaluationsDir(key))
	return r.OpenEvaluations(key, ids)
}

// OpenEvaluations is Evaluations for those with the given ids.
func (r *Run) OpenEvaluations(key Key, ids []string) []*Run {
	var all []*Run
	for _, id := range ids {
		if run, err := OpenRun(filepath.Join(r.EvaluationsDir(key), id)); err == nil && run.Evaluation != nil {
			all = append(all, run)
		}
	}
	slices.SortFunc(all, func(a, b *Run) int { return a.Evaluation.Save.Time.Compare(b.Evaluation.Save.Time) })
	return all
}
