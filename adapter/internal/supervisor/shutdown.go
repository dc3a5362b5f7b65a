package supervisor

import (
	"context"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// shutdown is how far the job is with ending. Why it ends is in its record.
type shutdown struct {
	// begun ends at the first TERM, or when the job is given an ending.
	begun context.Context
	begin context.CancelFunc
	// termQuestion is the question that the latest TERM led to, or 0.
	termQuestion int
	// order is the most urgent that has been given, or nil. planned is one that waits for its time.
	order   *recovery.StopOrder
	planned []plannedStop
}

type plannedStop struct {
	at    time.Time
	order recovery.StopOrder
	// unlessAnswered is a question whose answer makes the order needless, or 0.
	unlessAnswered int
}

func (s *shutdown) gotTerm() bool { return s.termQuestion > 0 }

func (l *loop) isEnding() bool { return l.shutdown.begun.Err() != nil }

// signalled asks Slurm what a signal means. TERM ends the job whatever the answer. TSTP and CONT come before and after a
// suspension. Any other signal is the job's own --signal, or from scancel, and is meant for the user's program.
func (l *loop) signalled(e event.Signalled) {
	switch e.Signal {
	case syscall.SIGTERM, syscall.SIGINT:
		l.terminated()
	case syscall.SIGTSTP:
		l.view.suspended = time.Now().Add(stopDelay)
	case syscall.SIGCONT:
		// Slurm sends CONT in front of other signals too, and their question will do.
		l.view.continued, l.view.nextPoll = time.Now(), time.Now().Add(firstPoll)
		l.startLook() // dispatch's commands send it when they have left a request
	default:
		l.holdSignal(e.Signal, l.ask())
	}
}

func (l *loop) terminated() {
	s := &l.shutdown
	s.begin()
	s.termQuestion = l.view.asked + 1
	s.planned = append(s.planned, plannedStop{at: time.Now().Add(answerDelay), order: l.own.AfterTerm(), unlessAnswered: l.ask()})
}

// awaitReasonForTerm waits for the answer that gives a job its ending after TERM. Even silence gives it one.
func (l *loop) awaitReasonForTerm() {
	l.await(func() bool { return l.view.returned >= l.shutdown.termQuestion })
}

// end gives the job its ending. The first one stands, unless it says nothing or a cancel overrides it.
func (l *loop) end(ending *record.Ending) {
	l.shutdown.begin()
	if old := l.job.Ending; old != nil {
		overrides := ending.Reason == record.Cancelled || old.Reason == record.Unknown
		if !overrides || ending.Reason == old.Reason {
			return
		}
	}
	l.job.Ending = ending
	l.save()
	// This process may be killed before its workers have stopped, and Slurm forgets a cancel after MinJobAge.
	if ending.Reason == record.Cancelled {
		l.dropStandby()
	}
}

// stop passes an order on to the running attempt, unless an earlier order was as urgent.
func (l *loop) stop(order recovery.StopOrder) { l.stopAfter(time.Now(), order) }

// stopAfter is stop for an order whose cause was noticed at the given time.
func (l *loop) stopAfter(noticed time.Time, order recovery.StopOrder) {
	if earlier := l.shutdown.order; earlier != nil && !order.MoreUrgent(*earlier) {
		return
	}
	l.shutdown.order = &order
	if l.attempt != nil {
		l.stopAttempt(order, noticed)
	}
}

func (l *loop) stopAt(at time.Time, order recovery.StopOrder) {
	l.shutdown.planned = append(l.shutdown.planned, plannedStop{at: at, order: order})
}

func (l *loop) tendShutdown() {
	l.shutdown.planned = slices.DeleteFunc(l.shutdown.planned, func(p plannedStop) bool {
		if p.unlessAnswered > 0 && l.view.returned >= p.unlessAnswered {
			return true
		}
		due := l.passed(p.at)
		if due {
			l.stop(p.order)
		}
		return due
	})
}
