package supervisor

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stacks"
)

// dyingTime is how long a program may take to fail after it has begun to say so, as when NCCL's watchdog ends a hang.
const dyingTime = 2 * time.Minute

// stallWatch follows an attempt's progress, and its stall if there is one. Package recovery says what they mean.
type stallWatch struct {
	// earlier holds the unit's attempts before this one.
	earlier []record.Attempt
	phase   recovery.Phase
	// since is when the last progress was, and pause the longest time without any that has been seen since then.
	since time.Time
	pause time.Duration
	// These are the last of each that has been counted. news is a launcher's.
	output, started, saved time.Time
	news                   int64

	// delay keeps the points of a sweep from all looking at once, at a site that limits the rate of calls.
	delay    time.Duration
	looking  bool
	nextLook time.Time
	// last is the latest look of this stall that every node answered. In those looks nothing has moved since stillSince,
	// and movement is what last did.
	last       stacks.Look
	stillSince time.Time
	movement   string

	ended endedStall
	// hung says that the attempt has been ended for its stall.
	hung bool
}

// endedStall is a stall that has ended, with the attempt's pauses as they were before it.
type endedStall struct {
	stall  *record.Stall
	pauses record.Pauses
	at     time.Time
}

// watchesForStall reports whether progress counts now. What a program prints once it is told to stop is none.
func (l *loop) watchesForStall(attempt int) bool {
	return l.attempt != nil && l.attempt.Number == attempt && l.work.Recovery.StallAfter > 0 &&
		l.phase == running && l.attempt.exit == nil && !l.isEnding() && !l.shutdown.gotTerm()
}

func (l *loop) attemptsSoFar() []record.Attempt {
	return append(slices.Clip(l.attempt.stalls.earlier), *l.lastAttempt())
}

// tendStall notes the attempt's progress, and has its stacks taken if there is none.
func (l *loop) tendStall() {
	a := l.attempt
	if a == nil || !l.watchesForStall(a.Number) {
		return
	}
	s, progress := &a.stalls, l.lastAttempt().Progress
	// Where there are steps, output counts only if it is news.
	if output := a.task.LastOutput(); s.phase < recovery.Training && output.After(s.output) {
		s.output = output
		l.noteProgress(output, recovery.Starting)
	}
	if progress.News != s.news {
		s.news = progress.News
		l.advanced(event.Advanced{Attempt: a.Number, HasStep: progress.HasStep})
	}
	if saved := lastSave(progress); !saved.Equal(s.saved) || !progress.Started.Equal(s.started) {
		s.saved, s.started = saved, progress.Started
		l.noteProgress(time.Now(), s.phase)
		s.ended = endedStall{}
	}
	if a.request != nil {
		s.since = time.Now() // the steps are waiting for the supervisor
	}
	s.pause = max(s.pause, time.Since(s.since))
	// The limit is never less, and is worked out only when it may matter.
	if s.looking || !l.passed(latest(s.since.Add(l.work.Recovery.StallAfter), s.nextLook)) {
		return
	}
	if l.passed(s.since.Add(recovery.StallLimit(l.work.Recovery, l.attemptsSoFar(), s.phase) + s.delay)) {
		l.takeStacks(progress)
	}
}

func (l *loop) advanced(e event.Advanced) {
	if !l.watchesForStall(e.Attempt) {
		return
	}
	if e.HasStep {
		l.noteProgress(time.Now(), recovery.Training)
	} else {
		l.noteProgress(time.Now(), recovery.Starting)
	}
}

// noteProgress ends a pause, and with it any stall.
func (l *loop) noteProgress(at time.Time, phase recovery.Phase) {
	s, recorded := &l.attempt.stalls, l.lastAttempt()
	if recorded.Stall != nil {
		l.logf("the stall has ended, after %s", terminal.Duration(s.pause))
		s.ended, recorded.Stall = endedStall{recorded.Stall, recorded.Pauses, time.Now()}, nil
		l.save()
	}
	recorded.Pauses = recovery.WithPause(recorded.Pauses, s.phase, s.pause.Round(time.Millisecond))
	s.phase, s.since, s.pause = max(s.phase, phase), latest(s.since, at), 0
	s.nextLook, s.last, s.movement = time.Time{}, stacks.Look{}, ""
}

// forgive keeps a time in which the whole job stood still from counting.
func (s *stallWatch) forgive(lost time.Duration) {
	s.since, s.stillSince = s.since.Add(lost), s.stillSince.Add(lost)
	if now := time.Now(); s.since.After(now) {
		s.since = now
	}
}

func (l *loop) takeStacks(progress link.Progress) {
	a := l.attempt
	a.stalls.looking = true
	saves := slices.Clone(progress.Published)
	if progress.ResumedFrom != nil {
		saves = slices.Insert(saves, 0, *progress.ResumedFrom)
	}
	command, number, asked := a.task, a.Number, time.Now()
	l.background(func(*world) event.Event {
		taken := command.TakeStacks(saves)
		taken.Attempt, taken.Asked = number, asked
		return taken
	})
}

func (l *loop) stacksTaken(e event.StacksTaken) {
	if !l.watchesForStall(e.Attempt) {
		return
	}
	l.tendStall() // progress during the look makes it void
	s, policy := &l.attempt.stalls, l.work.Recovery
	limit := recovery.StallLimit(policy, l.attemptsSoFar(), s.phase)
	if s.looking = false; e.Asked.Sub(s.since) < limit {
		return
	}
	facts := recovery.StallFacts{Phase: s.phase, Quiet: time.Since(s.since), HasSave: e.HasSave}
	if e.Err == nil && len(e.Look.Silent) == 0 {
		facts.Still = s.compare(e.Look)
	}
	stall := describeStall(e, limit)
	if s.movement != "" && time.Since(s.stillSince) < limit {
		stall.Busy = s.movement
		stall.Message += "; but " + s.movement
	}
	facts.Place = stall.Place
	verdict := recovery.JudgeStall(policy, l.attemptsSoFar(), facts)
	stall.Since, stall.Outlook, s.nextLook = s.since, verdict.Outlook, time.Now().Add(max(verdict.LookIn, l.pace))
	l.recordStall(stall)
	if verdict.Hung {
		s.hung = true
		l.stopAttempt(recovery.StopOrder{}, time.Now()) // with no grace, since what hangs cannot save
	}
}

// compare takes in a look that every node has answered, and returns how long nothing has moved.
func (s *stallWatch) compare(look stacks.Look) time.Duration {
	if movement := stacks.Movement(s.last, look); movement != "" || s.last.Time.IsZero() {
		s.movement, s.stillSince = movement, look.Time
	}
	s.last = look.Meters()
	return look.Time.Sub(s.stillSince)
}

func describeStall(e event.StacksTaken, limit time.Duration) *record.Stall {
	where, odd := stacks.Headline(stacks.Grouped(e.Look.Programs()))
	if e.Err != nil {
		where = "its stacks could not be taken: " + e.Err.Error()
	} else if len(e.Look.Silent) > 0 {
		where += "; no answer from " + terminal.Hosts(e.Look.Silent)
	}
	stall := &record.Stall{Message: terminal.Clean(fmt.Sprintf("no progress for over %s: %s", terminal.Duration(limit), where))}
	for _, group := range odd {
		stall.Ranks = append(stall.Ranks, group.Ranks()...)
	}
	if len(odd) > 0 {
		stall.Node, stall.Place = odd[0][0].Node, odd[0][0].Place()
	}
	return stall
}

func (l *loop) recordStall(stall *record.Stall) {
	recorded := l.lastAttempt()
	if recorded.Stall == nil {
		l.logf("warning: %s; %s", stall.Message, stall.Outlook)
	} else {
		stall.Since = recorded.Stall.Since
	}
	recorded.Stall = stall
	l.save()
}

// recallStall puts a stall back on record that only the program's last words had ended. It did not come through that pause.
func (l *loop) recallStall(ending *record.Ending) {
	recorded, before := l.lastAttempt(), l.attempt.stalls.ended
	if ending.Reason == record.WorkerFailed && recorded.Stall == nil && recovery.IsStuck(before.stall) && time.Since(before.at) < dyingTime {
		recorded.Stall, recorded.Pauses = before.stall, before.pauses
	}
}
