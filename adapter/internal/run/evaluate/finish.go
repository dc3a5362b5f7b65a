package evaluate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/progress"
)

// Finish is the last thing that an evaluation's job does. It gives the unit the metrics of a command that has succeeded,
// and removes what was kept.
func Finish(ctx context.Context, run *record.Run, succeeded bool, logf func(format string, args ...any)) {
	evaluated, err := record.OpenRun(run.EvaluatedDir())
	if err == nil && succeeded {
		err = joinMetrics(run, evaluated)
	}
	// While the unit's job runs, it is that which returns outputs, and clears up after evaluations that were killed.
	alone := evaluated != nil && !isWorking(evaluated, run.Evaluation.Unit)
	if alone {
		err = errors.Join(err, returnOutputs(run, evaluated))
	}
	err = errors.Join(err, release(run))
	if _, statErr := os.Stat(run.Evaluation.Kept); err == nil && statErr == nil {
		logf("what the command wrote beside the save is in %s", run.Evaluation.Kept)
	}
	if alone {
		_, releaseErr := releaseEnded(ctx, open(evaluated, run.Evaluation.Unit))
		err = errors.Join(err, releaseErr)
	}
	if err != nil {
		logf("warning: %v", err)
	}
}

func joinMetrics(run, evaluated *record.Run) error {
	summaries, err := progress.Summarize(run.UnitDir(record.Key{}))
	if len(summaries) == 0 {
		return err
	}
	metrics := map[string]progress.Value{}
	for name, summary := range summaries {
		metrics[name] = summary.Last
	}
	unitDir, step := evaluated.UnitDir(run.Evaluation.Unit), run.Evaluation.Save.Step
	if step < 0 {
		series, _ := progress.Load(unitDir) // what can be read will do
		var known bool
		if step, known = series.StepAt(run.Evaluation.Attempt, run.Evaluation.Save.Time); !known {
			// Training prints no step either, so the saves are counted.
			step = int64(1 + slices.IndexFunc(evaluated.Evaluations(run.Evaluation.Unit), func(other *record.Run) bool { return other.ID == run.ID }))
		}
	}
	return progress.AddAt(unitDir, run.ID, step, metrics)
}

// isWorking reports whether the unit's latest job has yet to write its last record.
func isWorking(run *record.Run, key record.Key) bool {
	jobs, _ := run.Jobs(key)
	return len(jobs) > 0 && jobs[len(jobs)-1].Phase != "ended"
}

// returnOutputs gives workdir what the evaluation has written into the unit's snapshot.
func returnOutputs(run, evaluated *record.Run) error {
	if run.Snapshot == nil {
		return nil
	}
	copied, err := snapshot.Open(evaluated.SnapshotFolder(run.Snapshot))
	if err != nil {
		return fmt.Errorf("what the command wrote may be in %s alone: %w", run.Snapshot.Dir, err)
	}
	if _, stranded := copied.Return(); len(stranded) > 0 {
		return fmt.Errorf("the snapshot holds files that workdir did not get, such as %w", stranded[0])
	}
	return nil
}

// releaseEnded removes what was kept for the evaluations whose jobs have ended without doing so. It counts the others.
func releaseEnded(ctx context.Context, evaluations []*record.Run) (live int, err error) {
	view := status.NewView(ctx)
	for _, evaluation := range evaluations {
		switch state := view.Run(evaluation, record.Selection{}); {
		case !state.Done || isFinishing(state):
			live++
		case len(state.Rounds) > 0 && state.Rounds[0].Complete:
			err = errors.Join(err, release(evaluation))
		}
	}
	return live, err
}

// isFinishing reports that the evaluation's job has just written its last record, and so is about to call Finish.
func isFinishing(state *status.Run) bool {
	return len(state.Units) > 0 && slices.ContainsFunc(state.Units[0].Jobs, func(job record.Job) bool {
		return job.Final != nil && time.Since(job.Updated) < time.Minute
	})
}

// Close is for a unit that has ended for good. It gives up the evaluations that could not be queued, for the reason given.
func (u Unit) Close(ctx context.Context, unqueued error) (err error) {
	for _, run := range open(u.Run, u.Key) {
		if round, _ := run.Round(1); round == nil || !round.Complete {
			run.Evaluation.Skipped = fmt.Sprintf("its job could not be queued: %v", unqueued)
			if unqueued == nil {
				run.Evaluation.Skipped = "the unit's job ended while the save was being kept"
			}
			err = errors.Join(err, run.Save(), release(run))
		}
	}
	_, releaseErr := releaseEnded(ctx, open(u.Run, u.Key))
	return errors.Join(err, releaseErr)
}

// Cancel ends the evaluations of the selected units, and removes what was kept for them. It returns how many were live.
func Cancel(ctx context.Context, run *record.Run, selection record.Selection) (live int, err error) {
	for _, evaluation := range openIn(run, selection) {
		cancelled, cancelErr := queue.Cancel(ctx, evaluation, record.Selection{})
		if live += len(cancelled); cancelErr == nil {
			cancelErr = release(evaluation)
		}
		err = errors.Join(err, cancelErr)
	}
	return live, err
}

// ReleaseAll removes all that is kept for a run that has no job in the queue.
func ReleaseAll(run *record.Run) (err error) {
	for _, evaluation := range openIn(run, record.Selection{}) {
		err = errors.Join(err, release(evaluation))
	}
	return err
}

// Wait returns when the evaluations of the selected units, which have ended, have ended too, or with ctx's error.
func Wait(ctx context.Context, run *record.Run, selection record.Selection) error {
	for began := time.Now(); ; {
		live, err := releaseEnded(ctx, openIn(run, selection))
		if live == 0 {
			return err
		}
		if !slurm.Pause(ctx, min(200*time.Millisecond+time.Since(began)/5, 30*time.Second)) {
			return ctx.Err()
		}
	}
}

func openIn(run *record.Run, selection record.Selection) (all []*record.Run) {
	if !run.Evaluating() {
		return nil
	}
	for key := range run.Picked(selection) {
		all = append(all, open(run, key)...)
	}
	return all
}
