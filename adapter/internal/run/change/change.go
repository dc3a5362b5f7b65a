// Package change gives some of a run's units other values than they were submitted with. It reads the job again from
// what submit has kept, checks it as submit does, and records new scripts. What Slurm has queued is not its concern.
package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/run/submit"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/yamlfile"
)

// Wish is what a command asks for.
type Wish struct {
	// Command is its name, and Part says in words which units the user picked.
	Command, Part string
	Sets          []string
	// NewCode asks for a new snapshot, if the run has one.
	NewCode bool
	// Check may refuse the options that a unit would get.
	Check func(key record.Key, options plan.Options) error
}

// Make records the wish for the units, unless it is refused or would change nothing. It returns the run's changes
// before and after.
func Make(ctx context.Context, run *record.Run, keys []record.Key, wish Wish, notef submit.Notef) (before, after record.Changes, err error) {
	d := &draft{run: run, wish: wish, notef: notef}
	if d.source, err = run.Source(); err != nil {
		return nil, nil, fmt.Errorf("cannot read what %s was submitted from: %w", run.ID, err)
	}
	defer func() {
		if d.snapshot != nil { // no recorded change uses it
			os.RemoveAll(run.SnapshotFolder(d.snapshot))
		}
	}()
	for {
		if before, err = run.Changes(); err != nil {
			return nil, nil, err
		}
		if err := d.prepare(ctx, before, keys); err != nil || len(d.change.Variants) == 0 {
			return before, before, err
		}
		if ctx.Err() != nil {
			return before, before, exit.With(exit.CtrlC, errors.New("interrupted; nothing was changed"))
		}
		// If another command has come first, this one builds on it.
		if err := run.SaveChange(&d.change, d.scripts); err == nil {
			d.snapshot = nil
			if after, err = run.Changes(); err == nil && d.notifies != nil {
				err = notify.Save(run.Dir, d.notifies.Notify)
			}
			return before, after.UpTo(d.change.Number), err
		} else if !errors.Is(err, fs.ErrExist) {
			return before, before, fmt.Errorf("cannot record the change: %w", err)
		}
		d.notef = func(string, ...any) {} // its warnings have been given
	}
}

// draft is a change that is not recorded yet.
type draft struct {
	run      *record.Run
	source   plan.Source
	wish     Wish
	notef    submit.Notef
	snapshot *record.Snapshot // the new one, or nil
	notifies *plan.Job        // the job with another notify, or nil

	change  record.Change
	scripts map[string][]byte
}

// group is the points of one stage that have had the same changes so far.
type group struct {
	run     *record.Run
	stage   string
	indexes []int
}

func groups(run *record.Run, changes record.Changes, keys []record.Key) (all []*group) {
	for _, key := range keys {
		view := run.As(changes, key)
		script := view.Script(key.Stage)
		i := slices.IndexFunc(all, func(g *group) bool { return g.run.Script(g.stage) == script })
		if i < 0 {
			i, all = len(all), append(all, &group{run: view, stage: key.Stage})
		}
		all[i].indexes = append(all[i].indexes, key.Index)
	}
	return all
}

func (d *draft) prepare(ctx context.Context, earlier record.Changes, keys []record.Key) error {
	d.change = record.Change{Number: earlier.Latest() + 1, Time: time.Now(), Command: d.wish.Command, Part: d.wish.Part}
	d.scripts = map[string][]byte{}
	for _, g := range groups(d.run, earlier, keys) {
		if err := d.add(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// add makes the group's variant, if it differs from what the group has.
func (d *draft) add(ctx context.Context, g *group) error {
	sets := slices.Concat(g.run.LaterSets(), d.wish.Sets)
	old, err := jobfile.Reload(d.source, g.run.LaterSets())
	if err != nil {
		return err
	}
	job, err := jobfile.Reload(d.source, sets)
	if err != nil {
		return err
	}
	if fixed := fixedPart(old, job); fixed != "" {
		return exit.Usagef("%s cannot change once a run is submitted; submit the job file again", fixed)
	}
	d.change.Sets = record.Shown(d.wish.Sets, job.Notify)
	newNotify, err := d.changeNotify(old, job)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(job.Stages, func(stage plan.Stage) bool { return stage.Work.Stage == g.stage })
	stage, key := &job.Stages[at], record.Key{Stage: g.stage, Index: g.indexes[0]}
	for _, index := range g.indexes {
		if d.wish.Check != nil {
			if err := d.wish.Check(record.Key{Stage: g.stage, Index: index}, stage.Options); err != nil {
				return err
			}
		}
	}
	text, err := script.Render(*stage)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	variant := record.Variant{
		Stage: record.NewStage(stage), Indexes: slurm.FormatRanges(g.indexes), Sets: sets, Snapshot: g.run.Snapshot,
		Script: fmt.Sprintf("%s.%d.sbatch", record.FileName(g.stage), key.Index),
	}
	oldText, _ := script.Render(old.Stages[at]) // it has been rendered before
	newCode := d.wish.NewCode && job.Snapshot != nil
	if bytes.Equal(text, oldText) && reflect.DeepEqual(variant.Stage, record.NewStage(&old.Stages[at])) && !newCode && !newNotify {
		return nil
	}
	d.warn(old.Warnings, job.Warnings)
	if err := d.checkRoots(ctx, g, &old.Stages[at].Work, &stage.Work); err != nil {
		return err
	}
	if !slices.Equal(stage.Options, old.Stages[at].Options) {
		if err := submit.Trial(ctx, d.run, &variant.Stage, key.Index, text); err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
	}
	if newCode && d.snapshot == nil {
		if d.snapshot, err = submit.NewSnapshot(ctx, d.run, job, d.notef); err != nil {
			return err
		}
	}
	if newCode {
		variant.Snapshot = d.snapshot
	}
	variant.Stage.Sweep = nil
	d.change.Variants, d.scripts[variant.Script] = append(d.change.Variants, variant), text
	return nil
}

// warn gives the warnings that submit has not given already, for the first group that has a change.
func (d *draft) warn(old, now yamlfile.Problems) {
	for _, warning := range now {
		if len(d.change.Variants) == 0 && !slices.Contains(old, warning) {
			d.notef("warning: %s", warning.Message)
		}
	}
}

// checkRoots refuses a new checkpoint root that another run has, and warns of any, since the saves stay behind.
func (d *draft) checkRoots(ctx context.Context, g *group, old, now *plan.Work) error {
	look, warned := roots.NewLook(ctx), false
	for _, index := range g.indexes {
		unit := d.run.UnitID(record.Key{Stage: g.stage, Index: index})
		from, _ := roots.Of(old, old.Values(d.run.ID, unit, index), old.Workdir) // the job file's checks have passed
		to, _ := roots.Of(now, now.Values(d.run.ID, unit, index), now.Workdir)
		if from == nil || to == nil || from.Root == to.Root {
			continue
		}
		if err := look.Check(d.run.Home(), to.Root); err != nil {
			return exit.With(exit.Usage, err)
		}
		if !warned {
			d.notef("warning: checkpoint.root of %s changes to %s, so it will not resume from its saves in %s", unit, to.Root, from.Root)
		}
		warned = true
	}
	return nil
}

// fixedPart names something in which two readings of a job differ, and which a run cannot change. It returns "" if
// there is none.
func fixedPart(old, now *plan.Job) string {
	switch {
	case old.Name != now.Name:
		return "name"
	case (old.Snapshot == nil) != (now.Snapshot == nil):
		return "snapshot"
	case len(old.Stages) != len(now.Stages):
		return "the list of stages"
	}
	for i, a := range old.Stages {
		switch b := now.Stages[i]; {
		case a.Work.Stage != b.Work.Stage || !slices.Equal(a.Needs, b.Needs) || a.When != b.When:
			return "the order of the stages"
		case !reflect.DeepEqual(a.Work.Sweep, b.Work.Sweep) || a.SharesSweep != b.SharesSweep:
			return "sweep"
		case a.MaxParallel != b.MaxParallel:
			return "maxParallel"
		case a.Work.Workdir != b.Work.Workdir:
			return "workdir"
		case a.Work.Recovery.Lease != b.Work.Recovery.Lease: // a job waits out its predecessor's by its own
			return "the lease"
		case clusters(a) != clusters(b):
			return "the cluster"
		}
	}
	return ""
}

func clusters(stage plan.Stage) string {
	named, _ := stage.Options.Get("clusters")
	return named
}
