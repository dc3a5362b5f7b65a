package submit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// Continue queues a new round for units that have not ended, and that no job is working on. Unlike a retry, it keeps
// what has carried over from scontrol update, and the --begin, --hold and --dependency of a unit that has yet to start.
func Continue(ctx context.Context, state *status.Run, picked map[record.Key]bool, notef Notef) error {
	client, config, err := site(ctx, &state.Record.Stages[0])
	if err != nil {
		return err
	}
	past := map[record.Key]record.Submission{}
	for _, unit := range state.Units {
		if picked[unit.Key()] && unit.Round > 0 {
			jobs, last := record.InRound(unit.Jobs, unit.Round), state.Rounds[unit.Round-1].Submission(unit.Key())
			terms := queue.LatestTerms(jobs)
			if terms == nil {
				terms = last.Terms
			}
			past[unit.Key()] = record.Submission{Terms: terms, Unstarted: len(jobs) == 0 && (unit.Round == 1 || last.Unstarted)}
		}
	}
	return queueRound(ctx, state, client, config, notef, picked, past)
}

// queueRound queues the picked units in the run's next round. past has what they bring along from the last.
func queueRound(
	ctx context.Context, state *status.Run, client slurm.Client, config slurm.Config, notef Notef,
	picked map[record.Key]bool, past map[record.Key]record.Submission,
) (err error) {
	run := state.Record
	if len(state.Rounds) > 0 && state.Rounds[0].Cluster != "" {
		client.Cluster = state.Rounds[0].Cluster
	}
	changes, err := run.Changes()
	if err != nil {
		return err
	}
	q, err := newQueuer(run, len(state.Rounds)+1, client, config, notef, func(key record.Key) *record.Submission {
		if !picked[key] {
			return nil
		}
		changed, submission := run.As(changes, key), past[key]
		if changed.Change() > 0 {
			submission.Script = changed.Script(key.Stage)
		}
		submission.Terms = queue.Carried(submission.Terms, changed.Stage(key.Stage).Options)
		return &submission
	})
	if err != nil {
		return err
	}
	q.changes, q.earlier = changes, map[string][]string{}
	for _, unit := range state.Units {
		for _, job := range unit.Queued {
			if id := slurm.ArrayID(job.ID); !picked[unit.Key()] && !slices.Contains(q.earlier[unit.Stage], id) {
				q.earlier[unit.Stage] = append(q.earlier[unit.Stage], id)
			}
		}
	}
	for position := range q.round.Submissions {
		if _, err := makeOutputFolders(q.order(position).Run, config); err != nil {
			return err
		}
	}
	if err := run.ClaimRound(q.round.Number); errors.Is(err, fs.ErrExist) {
		return exit.Usagef("another 'dispatch retry', 'resume' or 'update' of %s came first", run.ID)
	} else if err != nil {
		return fmt.Errorf("cannot record the retry: %w", err)
	}
	clean, err := q.queue(ctx)
	if err != nil && clean {
		return errors.Join(err, run.DropRound(q.round.Number))
	} else if err == nil {
		announce(q.round, notef)
	}
	return err
}

// Trial asks Slurm whether it would run a point of a changed stage, and makes the folders for its output.
func Trial(ctx context.Context, run *record.Run, stage *record.Stage, index int, script []byte) error {
	client, config, err := site(ctx, stage)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "dispatch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	order := queue.Order{
		Run: run, Stage: stage, Turn: record.Turn{Round: 1, Number: 2}, Env: os.Environ(), Script: filepath.Join(scratch, "job.sbatch"),
		Submission: record.Submission{Stage: stage.Name, Indexes: strconv.Itoa(index), Offset: index, Array: len(stage.Sweep) > 0},
	}
	if err := os.WriteFile(order.Script, script, 0o600); err != nil {
		return err
	}
	// The run's own jobs may be what fills a limit on submitted jobs.
	if _, err := client.Test(ctx, order.Request()); errors.Is(err, slurm.ErrUnreachable) || err != nil && !slurm.AtSubmitLimit(err) {
		return trialError(err)
	}
	_, err = makeOutputFolders(&record.Run{Dir: run.Dir, Stages: []record.Stage{*stage}}, config)
	return err
}

// NewSnapshot makes another copy of a run's workdir, as it is now.
func NewSnapshot(ctx context.Context, run *record.Run, job *plan.Job, notef Notef) (*record.Snapshot, error) {
	d := &draft{job: job, run: &record.Run{ID: run.ID, Dir: run.Dir, Stages: run.Stages}}
	if err := d.listSnapshot(ctx, notef); err != nil {
		return nil, err
	}
	folder := "code-" + strings.ToLower(rand.Text()[:6])
	if err := d.takeSnapshot(ctx, folder, notef); err != nil {
		return nil, errors.Join(err, os.RemoveAll(filepath.Join(run.Dir, folder)))
	}
	return d.run.Snapshot, nil
}
