package submit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/term"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/placeholder"
)

// listSnapshot finds what the snapshot will hold, if the job asks for one.
func (d *draft) listSnapshot(ctx context.Context, notef Notef) (err error) {
	if d.job.Snapshot == nil {
		return nil
	}
	workdir := d.job.Stages[0].Work.Workdir
	shared := []string{string(d.run.Home())}
	for _, stage := range d.job.Stages {
		work := &stage.Work
		var paths []string
		configs, _ := roots.Every(work, placeholder.Values{}, workdir)
		for _, config := range configs {
			if filepath.Clean(config.Root) == workdir {
				return exit.Usagef("checkpoint.root is workdir itself, which a snapshot copies; save in a folder of its own, such as checkpoints")
			}
			paths = append(paths, config.Root)
		}
		if work.Container != nil {
			paths = append(paths, work.Container.Image)
		}
		for index := 0; index < work.Sweep.Size() && len(paths) > 0; index++ {
			values := work.Values(d.run.ID, d.run.UnitID(record.Key{Stage: work.Stage, Index: index}), index)
			values.Env = os.LookupEnv // a guess, which the supervisor checks
			for _, path := range paths {
				if strings.HasPrefix(path, workdir+"/{{env.") {
					path = strings.TrimPrefix(path, workdir+"/")
				}
				if path, err := values.Text(path); err == nil && filepath.IsAbs(path) {
					shared = append(shared, path)
				} else if err == nil {
					shared = append(shared, filepath.Join(workdir, path))
				}
			}
		}
	}
	d.listing, err = snapshot.List(ctx, workdir, d.job.Snapshot.MaxBytes, shared)
	if _, large := errors.AsType[*snapshot.SizeError](err); large {
		return exit.With(exit.Usage, err)
	} else if err != nil {
		return fmt.Errorf("cannot take the snapshot: %w; make that readable, or list it in .gitignore", err)
	}
	if d.listing.Warning != "" {
		notef("warning: %s", d.listing.Warning)
	}
	return nil
}

// takeSnapshot makes the copy in the run's folder, or in the one named within it.
func (d *draft) takeSnapshot(ctx context.Context, folder string, notef Notef) error {
	l := d.listing
	if l == nil {
		return nil
	}
	size, from := terminal.Bytes(float64(l.Bytes)), ""
	if l.Commit != "" {
		from = " at commit " + l.Commit[:12]
	}
	if l.Dirty {
		from += " with uncommitted changes"
	}
	notef("taking a snapshot of %s (%s)%s", terminal.Count(l.Files, "file"), size, from)
	live, shown := term.IsTerminal(int(os.Stderr.Fd())), time.Now()
	copied, err := l.Take(ctx, filepath.Join(d.run.Dir, folder), func(done int64) {
		if waited := time.Since(shown); live && waited > 100*time.Millisecond {
			fmt.Fprintf(os.Stderr, "\rcopied %s of %s"+terminal.EraseRest, terminal.Bytes(float64(done)), size)
		} else if waited > 10*time.Second {
			notef("copied %s of %s", terminal.Bytes(float64(done)), size)
		} else {
			return
		}
		shown = time.Now()
	})
	if live {
		fmt.Fprint(os.Stderr, "\r"+terminal.EraseRest)
	}
	if err != nil {
		return fmt.Errorf("cannot take the snapshot: %w; nothing was submitted", err)
	}
	d.run.Snapshot = &record.Snapshot{Dir: copied.Dir(), Commit: l.Commit, Dirty: l.Dirty, Folder: folder}
	return nil
}
