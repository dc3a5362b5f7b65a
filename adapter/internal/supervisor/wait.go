package supervisor

import (
	"context"
	"time"

	"dispatch-slurm/adapter/internal/supervisor/event"
)

const (
	// diskDelay is how long a disk that hangs may hold up a restart, for something that the restart can do without.
	diskDelay = 2 * time.Second
	// diskPatience is how long a job that cannot go on without the disk holds its nodes, in the hope that it comes back.
	diskPatience = 10 * time.Minute
)

// waiter is the loop's one way to wait: for the next event, or for the earliest deadline.
type waiter struct {
	events <-chan event.Event
	// alarm is the earliest deadline that has been asked about since the last wait, or zero.
	alarm time.Time
	// calls counts the blocking calls that have been started, and lastReturned is the latest that has returned.
	calls, lastReturned int
}

func newEvents(ctx context.Context) (<-chan event.Event, event.Post) {
	events := make(chan event.Event, 64)
	return events, func(e event.Event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
}

// passed reports whether a deadline has come. If not, the loop will wake when it does. A zero deadline never comes.
func (w *waiter) passed(deadline time.Time) bool {
	if deadline.IsZero() {
		return false
	}
	if !time.Now().Before(deadline) {
		return true
	}
	w.wakeAt(deadline)
	return false
}

// due is passed for the time of a next try, which is zero before the first: that one is due at once.
func (w *waiter) due(next time.Time) bool { return next.IsZero() || w.passed(next) }

func (w *waiter) wakeAt(deadline time.Time) {
	if w.alarm.IsZero() || deadline.Before(w.alarm) {
		w.alarm = deadline
	}
}

// next returns the next event, or nil at the alarm.
func (w *waiter) next() event.Event {
	var alarm <-chan time.Time
	if !w.alarm.IsZero() {
		timer := time.NewTimer(time.Until(w.alarm))
		defer timer.Stop()
		alarm, w.alarm = timer.C, time.Time{}
	}
	select {
	case e := <-w.events:
		return e
	case <-alarm:
		return nil
	}
}

func (w *waiter) returned(e event.Returned) { w.lastReturned = max(w.lastReturned, e.Call) }

// background runs work on a goroutine of its own, and posts the event that it returns, if any. The work must use
// nothing of the loop's but copies.
func (w *world) background(work func(*world) event.Event) {
	go func() {
		if e := work(w); e != nil {
			w.post(e)
		}
	}()
}

// callWithin runs work in the background, and handles events until it returns or patience is spent. A patience of
// zero has no end.
func callWithin[T any](l *loop, patience time.Duration, work func() T) (result T, returned bool) {
	l.calls++
	number, results := l.calls, make(chan T, 1)
	l.background(func(*world) event.Event {
		results <- work()
		return event.Returned{Call: number} // behind the events that the work has posted
	})
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	l.await(func() bool { return l.lastReturned == number || l.passed(deadline) })
	if l.lastReturned != number {
		return result, false
	}
	return <-results, true
}

// call is callWithin for work that the job cannot go on without.
func call[T any](l *loop, work func() T) T {
	result, _ := callWithin(l, 0, work)
	return result
}

// callWorld, callErr and do are call for other kinds of function.
func callWorld[T any](l *loop, work func(*world) T) T {
	w := l.world
	return call(l, func() T { return work(w) })
}

func callErr[T any](l *loop, work func(*world) (T, error)) (result T, err error) {
	l.do(func(w *world) { result, err = work(w) })
	return result, err
}

func (l *loop) do(work func(*world)) {
	callWorld(l, func(w *world) bool { work(w); return true })
}

// awaitWithin is await for at most patience.
func (l *loop) awaitWithin(patience time.Duration, done func() bool) {
	deadline := time.Now().Add(patience)
	l.await(func() bool { return done() || l.passed(deadline) })
}

// sleep handles events for a while.
func (l *loop) sleep(d time.Duration) { l.awaitWithin(d, func() bool { return false }) }

// pause is sleep, but reports false as soon as the job has begun to end.
func (l *loop) pause(d time.Duration) bool {
	l.awaitWithin(d, l.isEnding)
	l.awaitReasonForTerm()
	return !l.isEnding()
}

func (l *loop) retry(patience time.Duration, try func() error) error {
	return retry(patience, l.pause, try)
}

// retry calls try until it succeeds, patience is spent or pause reports false.
func retry(patience time.Duration, pause func(time.Duration) bool, try func() error) error {
	deadline := time.Now().Add(patience)
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		err := try()
		if err == nil || time.Now().After(deadline) || !pause(delay) {
			return err
		}
	}
}
