package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/launcher/link"
)

// RequestFor returns what a brief says about the checkpoint to resume from.
func RequestFor(brief link.Brief, job string) Request {
	return Request{Avoid: brief.Avoid, Saved: brief.Saved, OwnSince: brief.OwnSince, Restarts: brief.Restarts, Worked: brief.Worked, Job: job}
}

// Begin puts a backup back if that is due, and is then Resolve and Watch. It tries again for a few seconds when the file system gives no answer.
func (st *Store) Begin(request Request) (Resolution, *Watcher, error) {
	var restored []string
	for pause := time.Second / 2; ; pause *= 2 {
		var resolution Resolution
		note, err := st.restore(request)
		if note != "" {
			restored = []string{note}
		}
		if err == nil {
			resolution, err = st.Resolve(request)
		}
		resolution.Warnings = slices.Concat(restored, resolution.Warnings)
		if err == nil {
			return resolution, st.Watch(resolution), nil
		}
		if _, unusable := errors.AsType[*UnusableError](err); unusable || pause > 2*time.Second {
			return resolution, nil, err
		}
		time.Sleep(pause)
	}
}

// Notes returns the lines that tell the job's log where the attempt starts.
func (r Resolution) Notes() []string {
	var notes []string
	for _, skipped := range r.Skipped {
		notes = append(notes, fmt.Sprintf("skipped %s: %s", skipped.Path, skipped.Reason))
	}
	for _, warning := range r.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	if r.Checkpoint != nil {
		notes = append(notes, "resuming from "+r.Checkpoint.Path)
	}
	return notes
}

// Variable returns the NAME=value entry that tells a program which save to resume from.
func (r Resolution) Variable() string {
	if r.Checkpoint == nil {
		return "DISPATCH_RESUME="
	}
	return "DISPATCH_RESUME=" + r.Checkpoint.Path
}

// Run polls at the interval until stop is closed, which must be when no worker is alive, and then finishes. It hands
// each update to found. An error is among an update's warnings, once.
func (w *Watcher) Run(interval time.Duration, stop <-chan struct{}, found func(Update)) {
	told := ""
	tell := func(update Update, err error) {
		if err != nil && err.Error() != told {
			told = err.Error()
			update.Warnings = append(update.Warnings, told+"; training goes on")
		}
		found(update)
	}
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			tell(w.Poll())
		case <-stop:
			update, err := w.Finish()
			update.Torn = w.torn()
			tell(update, err)
			return
		}
	}
}

func (w *Watcher) torn() (paths []string) {
	for _, entry := range w.saves {
		if entry.flaw != nil {
			paths = append(paths, entry.save.path)
		}
	}
	slices.Sort(paths)
	return paths
}

// An attempt's progress lists at most so many saves, and so many warnings.
const mostSaves, mostWarnings = 100, 10

// Record enters where the attempt starts in its progress.
func (r Resolution) Record(progress *link.Progress) {
	progress.ResumedFrom, progress.Skipped = r.Checkpoint, r.Skipped
	Update{Warnings: r.Warnings}.Record(progress)
}

// HasNews reports whether the update would change an attempt's progress.
func (u Update) HasNews() bool { return len(u.Published)+len(u.Warnings)+len(u.Torn) > 0 }

// Record enters the update in an attempt's progress. It changes no slice in place, since a copy of the progress may be
// on its way to the disk.
func (u Update) Record(progress *link.Progress) {
	published, warnings := slices.Concat(progress.Published, u.Published), slices.Concat(progress.Warnings, u.Warnings)
	progress.Published, progress.Warnings = published[max(len(published)-mostSaves, 0):], warnings[:min(len(warnings), mostWarnings)]
	progress.Torn = u.Torn[:min(len(u.Torn), mostSaves)]
}
