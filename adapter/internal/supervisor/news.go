package supervisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const (
	// tellPatience is how long a job that is leaving waits for one message.
	tellPatience = notify.Patience + 30*time.Second
	mailDelay    = time.Minute
)

// audience is whoever hears of the run. Any call may hang.
type audience interface {
	// Tell sends a message about the event, if one is wanted and nobody else has sent it.
	Tell(ctx context.Context, e notify.Event)
	// SetMail changes this job's MailType. It fails if Slurm has begun to end the job, and so has sent its mail or none.
	SetMail(ctx context.Context, types string) error
	// MailOutcome has another Slurm job carry the mail about the unit's end.
	MailOutcome(ctx context.Context, outcome notify.Event) error
}

// news is what the job has yet to tell. Nothing waits for it before the job's last record has been written.
type news struct {
	audience audience
	// waiting holds the events to tell of, one at a time, once the record shows the numbered change.
	waiting []notify.Event
	change  int
	telling bool
	// attempts counts those that have been noted.
	attempts int
	// stall is when the latest stall began that has been noted.
	stall time.Time

	mail notify.UnitMail
	// mailType is what the job has now. settingMail says that a call is under way, and mailRetry when one may follow a
	// failure.
	mailType    string
	settingMail bool
	mailRetry   time.Time
}

// inform gives the loop its audience.
func (l *loop) inform(a audience, mail notify.UnitMail) {
	l.news = news{audience: a, mail: mail, mailType: notify.NoMail}
	if l.job.Restarts > 0 {
		l.news.mailType = "" // whatever the start before has left
	} else if l.job.Turn.Number == 1 && l.backupFor == "" {
		l.news.mailType = mail.Queued
	}
}

// tell has an event told of, unless one like it is still waiting.
func (l *loop) tell(e notify.Event) {
	if !slices.Contains(l.news.waiting, e) {
		l.news.waiting, l.news.change = append(l.news.waiting, e), l.journal.changed
	}
}

func (l *loop) tendNews() {
	n := &l.news
	if len(l.job.Attempts) > n.attempts {
		n.attempts = len(l.job.Attempts)
		if len(recovery.Attempts(l.history())) == 1 {
			l.tell(notify.Started)
		} else {
			l.tell(notify.Restarted)
		}
	}
	if l.attempt != nil && l.lastAttempt().Stall != nil && !l.lastAttempt().Stall.Since.Equal(n.stall) {
		n.stall = l.lastAttempt().Stall.Since
		l.save()
		l.tell(notify.Stalled)
	}
	if len(n.waiting) > 0 && !n.telling && l.journal.settled >= n.change {
		e, audience := n.waiting[0], n.audience
		n.waiting, n.telling = n.waiting[1:], true
		l.background(func(w *world) event.Event {
			audience.Tell(w.ctx, e)
			return event.Told{}
		})
	}
	// Once the job is ending, it is for tellOfEnd to say what Slurm mails.
	if n.mail.Queued != "" && l.phase > fencing && l.phase < leaving && !l.isEnding() && l.due(n.mailRetry) {
		if l.isLastJob() {
			l.setMail(n.mail.Last)
		} else {
			l.setMail(cmp.Or(n.mail.Warnings, notify.NoMail))
		}
	}
}

// isLastJob reports that the unit would end if this job died now.
func (l *loop) isLastJob() bool {
	refused := l.standby.err != nil && !l.standby.uncertain && !l.requeue.allowed && l.requeue.failed
	return !l.standby.wanted || refused
}

func (l *loop) told(event.Told) { l.news.telling = false }

func (l *loop) setMail(types string) {
	n := &l.news
	if n.settingMail || types == n.mailType {
		return
	}
	n.settingMail = true
	audience := n.audience
	l.background(func(w *world) event.Event { return event.MailSet{Types: types, Err: audience.SetMail(w.ctx, types)} })
}

func (l *loop) mailSet(e event.MailSet) {
	n := &l.news
	if n.settingMail = false; e.Err == nil {
		n.mailType = e.Types
	} else {
		n.mailRetry = time.Now().Add(mailDelay)
	}
}

// tellOfEnd follows the job's last record. final is nil if the unit goes on, or is paused.
func (l *loop) tellOfEnd(final *record.Ending) {
	n := &l.news
	if final == nil {
		l.settleMail("")
		return // the next job must not wait for a hook
	}
	// A stall that has yet to be told of is over.
	n.waiting = slices.DeleteFunc(n.waiting, func(e notify.Event) bool { return e == notify.Stalled })
	l.tell(notify.Ended)
	l.settleMail(notify.Outcome(final.Reason))
	l.awaitWithin(2*tellPatience, func() bool { return len(n.waiting) == 0 && !n.telling })
}

// settleMail sees to it that Slurm mails of the unit's outcome once, and of this job's end only if that is the outcome.
func (l *loop) settleMail(outcome notify.Event) {
	n := &l.news
	if n.mail.Queued == "" {
		return
	}
	settled := func() bool { return !n.settingMail }
	l.awaitWithin(commitPatience, settled)
	wanted := cmp.Or(n.mail.Ends[outcome], notify.NoMail)
	// Slurm would call a job failed that stops for a cancel's marker.
	if outcome != notify.Cancelled || wanted == notify.NoMail {
		l.setMail(wanted)
		l.awaitWithin(commitPatience, settled)
	}
	if wanted != notify.NoMail && n.mailType != wanted {
		audience, ctx := n.audience, l.ctx
		if err, _ := callWithin(l, tellPatience, func() error { return audience.MailOutcome(ctx, outcome) }); err != nil {
			l.warnf("no mail was sent: %v", err)
			l.commit(commitPatience)
		}
	}
}
