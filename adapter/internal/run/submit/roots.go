package submit

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
)

// checkedPoints bounds the points of a stage whose roots submit looks at. Every supervisor checks its own.
const checkedPoints = 200

// checkpoints yields the checkpoint settings of the units whose root is known before setup has run.
func (d *draft) checkpoints() iter.Seq2[record.Key, *launchfile.Checkpoint] {
	return func(yield func(record.Key, *launchfile.Checkpoint) bool) {
		for _, stage := range d.job.Stages {
			work := &stage.Work
			for index := range min(work.Sweep.Size(), checkedPoints) {
				key := record.Key{Stage: work.Stage, Index: index}
				configs, _ := roots.Every(work, work.Values(d.run.ID, d.run.UnitID(key), index), work.Workdir) // the job file's checks have passed
				for _, config := range configs {
					if !strings.Contains(config.Root, "{{env.") && !yield(key, config) {
						return
					}
				}
			}
		}
	}
}

func rootError(err error) error {
	if _, taken := errors.AsType[*roots.TakenError](err); taken {
		return exit.With(exit.Usage, err)
	} else if errors.Is(err, slurm.ErrUnreachable) {
		return exit.With(exit.Unavailable, err)
	}
	return err
}

// checkRoots refuses a root that a live unit has, and says which saves will be resumed.
func (d *draft) checkRoots(ctx context.Context, notef Notef) error {
	asker := &rootAsker{look: roots.NewLook(ctx), config: d.config, notef: notef}
	const mostNotes = 10
	notes := 0
	lastRun := sync.OnceValue(d.lastRunOfItsName)
	for key, config := range d.checkpoints() {
		if err := asker.ask(ctx, func(look *roots.Look) error { return look.Check(d.run.Home(), config.Root) }); err != nil {
			return err
		}
		store, err := checkpoint.Open(*config)
		if err != nil || notes >= mostNotes && config.OnMismatch != "refuse" {
			continue
		}
		if restore := store.PendingRestore(); restore != "" {
			notef("%s", restore)
			notes++
			continue
		}
		author, request := d.describeProgram(key)
		store.SetAuthor(author)
		resolution, err := store.Resolve(request)
		if _, refused := errors.AsType[checkpoint.MismatchError](err); refused {
			return exit.With(exit.Usage, err)
		} else if notes >= mostNotes {
			continue
		}
		if strings.Contains(config.Root, d.run.ID) {
			resolution.Warnings = append(resolution.Warnings, d.leftBehind(lastRun(), *config, author)...)
		}
		if err != nil {
			notef("warning: the job will stop unless this changes: %v", err)
			notes++
		} else if resolution.Checkpoint != nil {
			for _, skipped := range resolution.Skipped {
				notef("will skip %s: %s", skipped.Path, skipped.Reason)
			}
			notef("will resume from %s", resolution.Checkpoint.Path)
			notes++
		}
		for _, warning := range resolution.Warnings {
			notef("warning: %s", warning)
			notes++
		}
	}
	return nil
}

func (d *draft) claimRoots(ctx context.Context) error {
	look := roots.NewLook(ctx)
	for key, config := range d.checkpoints() {
		if err := look.Claim(d.run, key, config.Root); err != nil {
			return rootError(err)
		}
	}
	return nil
}

// reclaimRoots takes back the roots that the picked units have had, which other runs may have used since.
func reclaimRoots(ctx context.Context, run *record.Run, picked map[record.Key]bool, config slurm.Config, notef Notef) error {
	if !slices.ContainsFunc(run.Stages, func(stage record.Stage) bool { return stage.Recovery.Checkpoints }) {
		return nil
	}
	asker := &rootAsker{look: roots.NewLook(ctx), config: config, notef: notef}
	for key, root := range roots.Lost(run) {
		if !picked[key] {
			continue
		}
		if err := asker.ask(ctx, func(look *roots.Look) error { return look.Claim(run, key, root) }); err != nil {
			return err
		}
	}
	return nil
}

// rootAsker asks for many roots with one look at Slurm, and waits for a holder that is cancelled.
type rootAsker struct {
	look   *roots.Look
	config slurm.Config
	notef  Notef
}

func (a *rootAsker) ask(ctx context.Context, try func(*roots.Look) error) (err error) {
	awaitStop(ctx, a.config, a.notef, func() string {
		if err != nil {
			a.look = roots.NewLook(ctx)
		}
		err = try(a.look)
		if taken, ok := errors.AsType[*roots.TakenError](err); ok && taken.Stopping {
			return taken.Unit
		}
		return ""
	})
	return rootError(err)
}

// awaitStop asks until stopping names no cancelled unit, for as long as Slurm may take to end one. It returns the last answer.
func awaitStop(ctx context.Context, config slurm.Config, notef Notef, stopping func() string) string {
	unit := stopping()
	if unit != "" {
		notef("waiting for %s, which is cancelled, to stop", unit)
	}
	for start := time.Now(); unit != "" && time.Since(start) < 2*config.KillWait+patience; unit = stopping() {
		if !slurm.Pause(ctx, min(250*time.Millisecond+time.Since(start)/4, 3*time.Second)) {
			break
		}
	}
	return unit
}
