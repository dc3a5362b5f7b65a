package checkpoint

import (
	"errors"
	"fmt"
	"time"

	"dispatch-slurm/launcher/link"
)

// RequestFor returns what a brief says about the checkpoint to resume from.
func RequestFor(brief link.Brief, job string) Request {
	return Request{Avoid: brief.Avoid, Saved: brief.Saved, OwnSince: brief.OwnSince, Restarts: brief.Restarts, Job: job}
}

// Begin is Resolve and then Watch. It tries again for a few seconds when the file system gives no answer.
func (st *Store) Begin(request Request) (Resolution, *Watcher, error) {
	for pause := time.Second / 2; ; pause *= 2 {
		resolution, err := st.Resolve(request)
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
	notes = append(notes, r.Warnings...)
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
			tell(w.Finish())
			return
		}
	}
}
