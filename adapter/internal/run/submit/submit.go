// Package submit checks a run on the login node, records it and queues its first jobs.
package submit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/templates"
)

// draft is a job that has passed every check that needs nothing written.
type draft struct {
	job     *plan.Job
	run     *record.Run
	scripts [][]byte
	client  slurm.Client
	config  slurm.Config
	listing *snapshot.Listing
}

func newDraft(home record.Home, job *plan.Job) (*draft, error) {
	if strings.ContainsAny(string(home), "\\\n") {
		return nil, exit.Usagef("Slurm cannot write its output under %q, which has a backslash or a newline; set DISPATCH_HOME to another folder", home)
	}
	d := &draft{job: job, run: &record.Run{ID: record.RunID(job.Name, job.Sent.Suffix), Name: job.Name, File: job.File, Created: time.Now()}}
	d.run.Dir, d.run.Project = home.Path("runs", d.run.ID), job.Sent.Project()
	d.run.Args, d.run.Sets = job.Source.Arguments(), record.Shown(job.Source.Sets, job.Notify)
	for _, stage := range job.Stages {
		text, err := script.Render(stage)
		if err != nil {
			return nil, exit.With(exit.Usage, err)
		}
		d.scripts = append(d.scripts, text)
		d.run.Stages = append(d.run.Stages, record.NewStage(&stage))
	}
	return d, nil
}

func (d *draft) check(ctx context.Context, notef Notef) (err error) {
	if d.client, d.config, err = site(ctx, &d.run.Stages[0]); err != nil {
		return err
	}
	if _, err := missingOutputFolders(d.run, d.config); err != nil {
		return err
	}
	if err := d.checkRoots(ctx, notef); err != nil {
		return err
	}
	d.checkLimits(ctx, notef)
	d.checkRateLimit(notef)
	return d.listSnapshot(ctx, notef)
}

// Submit records a run and queues its jobs. If Slurm takes none of them, nothing of it stays behind.
func Submit(ctx context.Context, home record.Home, job *plan.Job, notef Notef) (*record.Run, error) {
	d, err := newDraft(home, job)
	if err == nil {
		err = d.check(ctx, notef)
	}
	if ctx.Err() != nil {
		return nil, errNothingSubmitted
	} else if err != nil {
		return nil, err
	}
	q, err := newQueuer(d.run, 1, d.client, d.config, notef, everyUnit)
	if err != nil {
		return nil, err
	}
	if err := home.ClaimRun(d.run); err != nil {
		return nil, fmt.Errorf("cannot record the run: %w; DISPATCH_HOME can name another folder that the compute nodes share", err)
	}
	clean := true
	made, err := makeOutputFolders(d.run, d.config)
	if err == nil {
		err = d.record(ctx, notef)
	}
	if ctx.Err() != nil {
		err = errNothingSubmitted
	} else if err == nil {
		clean, err = q.queue(ctx)
	}
	if err != nil && clean {
		os.RemoveAll(d.run.Dir)
		for _, dir := range slices.Backward(made) {
			os.Remove(dir)
		}
	}
	if err == nil {
		announce(q.round, notef)
	}
	return d.run, err
}

func (d *draft) record(ctx context.Context, notef Notef) error {
	err := d.takeSnapshot(ctx, "", notef)
	if err != nil {
		return err
	}
	if d.run.Binary, err = d.run.Home().InstallBinary(); err != nil {
		return err
	}
	for i, stage := range d.run.Stages {
		err = errors.Join(err, record.Replace(d.run.Script(stage.Name), d.scripts[i]))
	}
	if err = errors.Join(err, notify.Save(d.run.Dir, d.job.Notify), d.run.SaveSource(d.job.Source), d.run.ClaimRound(1), d.run.Save()); err != nil {
		return fmt.Errorf("cannot record the run: %w", err)
	}
	return d.claimRoots(ctx)
}

func everyUnit(record.Key) *record.Submission { return &record.Submission{} }

func announce(round *record.Round, notef Notef) {
	var jobs []string
	for _, submission := range round.Submissions {
		job := submission.Job
		if submission.Stage != "" {
			job += " (" + submission.Stage + ")"
		}
		jobs = append(jobs, job)
	}
	notef("queued Slurm job %s", strings.Join(jobs, ", "))
}

// DryRun prints the scripts that Submit would hand to sbatch, and asks Slurm what it would do with them.
func DryRun(ctx context.Context, home record.Home, job *plan.Job, out io.Writer, notef Notef) error {
	d, err := newDraft(home, job)
	if err != nil {
		return err
	}
	if _, err := out.Write(slices.Concat(d.scripts...)); err != nil {
		return err
	}
	if err := d.check(ctx, notef); err != nil {
		return err
	}
	d.run.Binary = home.Path("bin", "HASH", "dispatch")
	q, err := newQueuer(d.run, 1, d.client, d.config, notef, everyUnit)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "dispatch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for i, stage := range d.run.Stages {
		order := q.order(slices.IndexFunc(q.round.Submissions, func(s record.Submission) bool { return s.Stage == stage.Name }))
		order.Script = filepath.Join(scratch, "job.sbatch")
		if err := os.WriteFile(order.Script, d.scripts[i], 0o600); err != nil {
			return err
		}
		order = q.avoiding(ctx, order, badnodes.Excluded(home, d.config.Cluster))
		request := order.Request()
		order.Script = ""
		words := order.Request().Argv()
		for i, word := range words {
			words[i] = templates.Word(word)
		}
		notef("would run: sbatch %s", strings.Join(words, " "))
		estimate, err := d.client.Test(ctx, request)
		if err != nil {
			return trialError(err)
		}
		notef("Slurm would accept it: %s", estimate)
	}
	return nil
}

// trialError words a failure of sbatch --test-only, and gives it its exit code.
func trialError(err error) error {
	if errors.Is(err, slurm.ErrUnreachable) {
		return exit.With(exit.Unavailable, err)
	}
	return exit.Usagef("Slurm would refuse the job, or never start it: %v", err)
}
