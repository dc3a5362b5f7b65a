package supervisor

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/supervisor/event"
)

// mostPublished bounds the saves that an attempt's record lists.
const mostPublished = 100

func (l *loop) saveChosen(e event.SaveChosen) {
	if l.attempt == nil || l.attempt.Number != e.Attempt {
		return
	}
	progress := &l.lastAttempt().Progress
	progress.ResumedFrom, progress.Skipped, progress.Started = e.ResumedFrom, e.Skipped, e.Started
	l.attempt.quietSince = time.Now()
	l.save()
}

// savesPublished ignores a last poll that outlasted its attempt. The next attempt finds those saves.
func (l *loop) savesPublished(e event.SavesPublished) {
	if l.attempt == nil || l.attempt.Number != e.Attempt {
		return
	}
	progress := &l.lastAttempt().Progress
	published := slices.Concat(progress.Published, e.Saves)
	progress.Published = published[max(len(published)-mostPublished, 0):]
	l.attempt.quietSince = time.Now()
	l.save()
}
