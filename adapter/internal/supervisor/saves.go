package supervisor

import (
	"time"

	"dispatch-slurm/adapter/internal/supervisor/event"
)

func (l *loop) saveChosen(e event.SaveChosen) {
	if !l.isCurrent(e.Attempt) {
		return
	}
	progress := &l.lastAttempt().Progress
	e.Resolution.Record(progress)
	progress.Started = e.Started
	l.attempt.quietSince = time.Now()
	l.save()
}

// savesPublished ignores a last poll that outlasted its attempt. The next attempt finds those saves.
func (l *loop) savesPublished(e event.SavesPublished) {
	if !l.isCurrent(e.Attempt) {
		return
	}
	e.Update.Record(&l.lastAttempt().Progress)
	if len(e.Update.Published) > 0 {
		l.attempt.quietSince = time.Now()
	}
	l.save()
}
