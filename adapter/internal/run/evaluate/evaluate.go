// Package evaluate runs onCheckpoint's command for a unit's saves. Each evaluation is a small run of its own, so the
// supervisor, status and logs serve it as they do any other, and nothing that befalls it can touch the unit.
//
//	units/STAGE.INDEX/evaluations/ID/       that run's folder, with kept.json
//	units/STAGE.INDEX/evaluations/ID.open   there for as long as something is kept for it
//	ROOT/.dispatch/evaluating/ID/           the save, as hard links or as a copy
//
// The unit's supervisor keeps a save and queues its job. That job removes what was kept. If it dies first, the unit's
// supervisor does, or a later evaluation, or dispatch cancel or clean.
package evaluate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/sbatchopt"
	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/link"
)

const openSuffix = ".open"

// onlyTurn is that of an evaluation's Slurm job.
var onlyTurn = record.Turn{Round: 1, Number: 1}

// Unit is a unit that has onCheckpoint, as one of its Slurm jobs sees it. Keep and Queue may run side by side.
type Unit struct {
	Run   *record.Run
	Round *record.Round
	Key   record.Key
	Work  *plan.Work
	// Env is the environment as it was before env and setup.
	Env []string
}

// Save is a save that is due for evaluation.
type Save struct {
	link.Checkpoint
	Attempt int
	// Last says that the unit has ended with it. It is then evaluated however long the backlog is.
	Last bool
}

// Keep makes the save outlast training's rotation, and records an evaluation for Queue to submit. It does nothing for a
// save that has one. An error says why the save is not evaluated.
func (u Unit) Keep(ctx context.Context, save Save) error {
	run, err := u.describe(save)
	if err != nil {
		return err
	}
	if earlier, err := record.OpenRun(run.Dir); err == nil {
		round, _ := earlier.Round(1)
		if round != nil && round.Version > 0 || earlier.Evaluation.Skipped != "" && !save.Last {
			return nil
		}
	}
	if err := errors.Join(u.Run.MarkEvaluating(), os.MkdirAll(run.Dir, 0o700)); err != nil {
		return err
	}
	if !save.Last && u.backlogIsFull(ctx) {
		return skip(run, fmt.Errorf("the backlog of %d evaluations was full (onCheckpoint.backlog)", u.Work.OnCheckpoint.Backlog))
	}
	if err := errors.Join(run.Save(), os.WriteFile(run.Dir+openSuffix, nil, 0o600), os.RemoveAll(run.Evaluation.Kept)); err != nil {
		return err
	}
	files, err := keep(save.Checkpoint, run.Evaluation.Root, run.Evaluation.Kept)
	if err == nil {
		err = u.prepare(run, files)
	}
	if err != nil {
		return skip(run, errors.Join(err, release(run)))
	}
	return nil
}

func skip(run *record.Run, why error) error {
	run.Evaluation.Skipped = why.Error()
	return errors.Join(why, run.Save())
}

// describe returns the run that evaluates a save, and writes nothing.
func (u Unit) describe(save Save) (*record.Run, error) {
	header, err := sbatchopt.ReadHeader(u.Work.OnCheckpoint.Script)
	if err != nil {
		return nil, fmt.Errorf("cannot read the script of onCheckpoint: %w", err)
	}
	stage := record.Stage{Workdir: u.Work.Workdir, Recovery: plan.Recovery{MaxJobs: 1, Lease: u.Work.Recovery.Lease}}
	for _, directive := range header.Directives {
		stage.Options = append(stage.Options, directive.Option)
	}
	id, root := u.Run.EvaluationID(u.Key, save.Checkpoint), rootOf(save.Path)
	kept := filepath.Join(root, keptFolder, id)
	values := u.Work.Values(u.Run.ID, u.Run.UnitID(u.Key), u.Key.Index)
	maps.Copy(values.Scalars, map[string]string{"checkpoint": filepath.Join(kept, filepath.Base(save.Path)), "step": strconv.FormatInt(save.Step, 10)})
	return &record.Run{
		ID: id, Name: u.Run.Name, File: u.Run.File, Created: time.Now(), SubmitDir: u.Run.SubmitDir, Binary: u.Run.Binary,
		Snapshot: u.Run.Snapshot, Stages: []record.Stage{stage}, Dir: filepath.Join(u.Run.EvaluationsDir(u.Key), id),
		Evaluation: &record.Evaluation{
			Run: u.Run.ID, Unit: u.Key, Attempt: save.Attempt, Save: save.Checkpoint, Root: root, Kept: kept, Values: values,
		},
	}, nil
}

// prepare writes all that the job needs. The round comes last, since it is what Queue looks for.
func (u Unit) prepare(run *record.Run, files []file) error {
	err := errors.Join(
		record.Write(filepath.Join(run.Dir, manifestFile), &manifest{Files: files}),
		record.Replace(run.Script(""), []byte(u.Work.OnCheckpoint.Script)),
	)
	if err != nil {
		return err
	}
	if err := run.ClaimRound(1); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return run.SaveRound(&record.Round{
		Number: 1, Created: time.Now(), Cluster: u.Round.Cluster, Site: u.Round.Site,
		Submissions: []record.Submission{{Token: run.Token(record.Key{}, onlyTurn), Indexes: "0"}},
	})
}

// backlogIsFull asks Slurm only when it seems so, since an evaluation that was killed has not said that it has ended.
func (u Unit) backlogIsFull(ctx context.Context) bool {
	full := func() bool { return len(open(u.Run, u.Key)) >= u.Work.OnCheckpoint.Backlog }
	if full() {
		_, _ = releaseEnded(ctx, open(u.Run, u.Key)) // what cannot be removed goes on counting
	}
	return full()
}

// open returns the unit's evaluations for which something is kept.
func open(run *record.Run, key record.Key) []*record.Run {
	names, _ := record.Names(run.EvaluationsDir(key))
	var ids []string
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, openSuffix); ok {
			ids = append(ids, id)
		}
	}
	return run.OpenEvaluations(key, ids)
}

// Queue submits the evaluations that have no Slurm job yet, oldest first. After an error it can be called again, by this
// job or by the next.
func (u Unit) Queue(ctx context.Context) error {
	for _, run := range open(u.Run, u.Key) {
		if round, err := run.Round(1); err == nil && round.Version > 0 && !round.Complete {
			if err := u.submit(ctx, run, round); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u Unit) submit(ctx context.Context, run *record.Run, round *record.Round) error {
	submission := &round.Submissions[0]
	order := queue.Order{Run: run, Stage: &run.Stages[0], Turn: onlyTurn, Submission: *submission, Env: u.Env}
	if _, limited := order.Stage.Options.Get("export"); limited {
		order.Env = slurm.WithDefaultsOfJob(order.Env)
	}
	// An earlier try may have queued it without hearing so. If two jobs do start, only one can claim the turn.
	id, err := slurm.Client{}.FindToken(ctx, submission.Token)
	if err != nil {
		return err
	}
	if id == "" {
		client := slurm.Client{Cluster: order.HomeCluster(round)}
		receipt, err := client.Submit(ctx, order.Avoiding(ctx, slurm.Client{}, badnodes.Excluded(run.Home(), round.Site.Name)).Request(), 0)
		if err != nil {
			return err
		}
		id = receipt.ID
	}
	submission.Job, round.Complete = id, true
	return run.SaveRound(round)
}
