package supervisor

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// limitMargin is left between the end of the grace and the time limit, for the kill and the records.
const limitMargin = 3 * time.Second

// interruption asks whatever is running to stop.
type interruption struct {
	grace time.Duration
	// ending says that Slurm is ending the job, and has sent TERM as far as its process tracker reaches.
	// stepsTold says that it has sent TERM to the steps, as it does at the start of a preemption's grace.
	ending, stepsTold bool
}

// monitor follows what Slurm does to this job.
type monitor struct {
	s *supervisor
	// interruptions and forwarded are for what is running. A later interruption can only be more urgent.
	interruptions chan interruption
	forwarded     chan os.Signal
	// over is closed when the job has an ending, or has had TERM.
	over      chan struct{}
	closeOver func()
	terms     chan os.Signal
	nudges    chan struct{}
	termed    atomic.Bool
	silent    atomic.Bool // the last question got no answer

	mu       sync.Mutex
	answered time.Time // when the last question that got an answer was asked
	signalAt time.Time
	sent     *interruption
}

func newMonitor(s *supervisor) *monitor {
	m := &monitor{
		s: s, interruptions: make(chan interruption, 8), forwarded: make(chan os.Signal, 4), over: make(chan struct{}),
		terms: make(chan os.Signal, 4), nudges: make(chan struct{}, 1),
	}
	m.closeOver = sync.OnceFunc(func() { close(m.over) })
	received := make(chan os.Signal, 8)
	// Caught rather than ignored, so that the programs that we start have their defaults.
	signal.Notify(received, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGPIPE)
	go func() {
		for sig := range received {
			if sig == syscall.SIGPIPE {
				continue
			} else if sig == syscall.SIGTERM || sig == syscall.SIGINT {
				m.termed.Store(true)
				m.closeOver()
			}
			offer(m.terms, sig)
		}
	}()
	return m
}

// offer sends without waiting: a full channel has news enough.
func offer[T any](channel chan T, value T) {
	select {
	case channel <- value:
	default:
	}
}

// pause waits for d, and reports false if the job is told to end first.
func (m *monitor) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-m.over:
	case <-ctx.Done():
	}
	if m.s.journal != nil {
		_ = m.consult(ctx) // sets the ending after TERM, with or without an answer
	}
	return false
}

// nudge has the monitor ask Slurm now.
func (m *monitor) nudge() { offer(m.nudges, struct{}{}) }

func (m *monitor) run(ctx context.Context) {
	started := time.Now()
	for next := 200 * time.Millisecond; ; {
		var due <-chan time.Time
		if m.s.work.Saves() || m.s.work.Recovery.MaxJobs > 1 {
			due = time.After(next)
		}
		var sig os.Signal
		select {
		case <-ctx.Done():
			return
		case sig = <-m.terms:
		case <-m.nudges:
		case <-due:
		}
		m.askWithinLimit(ctx)
		if sig != nil && m.s.journal.read().Ending == nil {
			offer(m.forwarded, sig)
		}
		// Often at first, when limits are most often changed, and then gently.
		next = min(max(time.Since(started)/20, 2*time.Second), 30*time.Second)
		if len(m.s.work.Sweep) > 0 {
			next *= 2
		}
		if at := m.signalTime(); time.Until(at) > 0 {
			next = min(next, time.Until(at))
		}
	}
}

// askWithinLimit consults Slurm, but lets no silent controller delay the save signal.
func (m *monitor) askWithinLimit(ctx context.Context) {
	answer := make(chan struct{})
	go func() {
		defer close(answer)
		_ = m.consult(ctx) // the limit that is known stands
	}()
	for answered := false; !answered; {
		select {
		case <-answer:
			answered = true
		case <-time.After(time.Second):
			if m.termed.Load() {
				m.interrupt(m.afterTerm())
			}
		}
		if at := m.signalTime(); !at.IsZero() && !time.Now().Before(at) && m.s.journal.read().Ending == nil {
			limit := m.s.journal.read().Limit
			m.end(ending(record.TimeLimit, exit.Interrupted, "Slurm job %s reached its time limit", m.s.id))
			m.interrupt(interruption{grace: max(min(m.s.work.Signal.Grace, time.Until(limit)+m.killWait()), 0)})
		}
	}
}

func (m *monitor) signalTime() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.signalAt
}

// killWait is the time after Slurm's TERM that can be used, with some left for the records.
func (m *monitor) killWait() time.Duration {
	wait := m.s.round.Site.KillWait
	return wait - min(wait/4, 2*time.Second)
}

func (m *monitor) afterTerm() interruption {
	return interruption{grace: min(m.s.work.Signal.Grace, m.killWait()), ending: true, stepsTold: true}
}

// consult asks Slurm about this job, and acts on the answer.
func (m *monitor) consult(ctx context.Context) error {
	termed, asked := m.termed.Load(), time.Now()
	word, err := m.s.client.Job(ctx, m.s.id)
	if m.silent.Store(err != nil); err != nil {
		if termed {
			m.interrupt(m.afterTerm())
			m.end(&record.Ending{Reason: record.Unknown, Time: time.Now(), Message: "Slurm job " + m.s.id + " was told to end, and Slurm did not say why"})
		}
		return err
	}
	m.mu.Lock()
	m.answered = asked
	m.mu.Unlock()
	describe := func(reason record.Reason) { m.end(m.describe(reason)) }
	switch reason := recovery.OwnReason(word); {
	case word == nil || word.Ended():
		// Slurm has written this node off, and the next job may be starting.
		describe(cmp.Or(reason, record.NodeLost))
		m.interrupt(interruption{ending: true})
	case word.Completing():
		describe(reason)
		m.interrupt(m.afterTerm())
	case reason == record.Preempted:
		describe(reason)
		// With send_user_signal the steps get nothing, and the batch step the job's --signal.
		_, userSignal := m.s.stage.Options.Get("signal")
		m.interrupt(interruption{grace: m.s.work.Signal.Grace, stepsTold: !userSignal})
	case termed:
		// The job goes on, so this TERM is the job's own --signal, or somebody's wish.
		if m.warned(word.End) {
			describe(record.TimeLimit)
		} else {
			m.end(ending(record.Cancelled, exit.Interrupted, "the supervisor of Slurm job %s was sent a signal to stop", m.s.id))
		}
		m.interrupt(interruption{grace: m.s.work.Signal.Grace})
	case word.State == "RUNNING":
		m.setLimit(word)
	}
	return nil
}

// describe puts Slurm's reason into words. A cancel may be the work of a watcher that took this node for
// dead, and then the unit must go on.
func (m *monitor) describe(reason record.Reason) *record.Ending {
	if s := m.s; reason == record.Cancelled && s.work.Recovery.SpareNodes > 0 {
		jobs, _ := s.run.Jobs(s.key) // without the watcher's record, the cancel stands
		for _, job := range jobs {
			if job.Turn == s.turn && job.Lost != nil {
				return recovery.Conclude(&job, nil)
			}
		}
	}
	return recovery.Describe(reason, m.s.id, time.Now())
}

// warned reports that the job's own --signal has announced the time limit.
func (m *monitor) warned(limit time.Time) bool {
	option, ok := m.s.stage.Options.Get("signal")
	// Slurm sends it up to a minute early.
	return ok && !limit.IsZero() && time.Until(limit) < signalLead(option)+time.Minute
}

// signalLead returns the time before the limit in a value of sbatch's --signal.
func signalLead(option string) time.Duration {
	_, text, _ := strings.Cut(option, "@")
	seconds, err := strconv.Atoi(text)
	if err != nil {
		seconds = 60
	}
	return time.Duration(seconds) * time.Second
}

func (m *monitor) setLimit(word *slurm.Job) {
	var at time.Time
	if work := m.s.work; work.Saves() && !word.End.IsZero() {
		lead, whole := work.Signal.Grace+limitMargin, word.End.Sub(word.Start)
		// The limit may be the partition's, which the job file could not be checked against. A job that
		// started too short for its grace must still get some work done; one whose limit was cut must save now.
		if first := m.s.journal.read().Limit; (first.IsZero() || first.Equal(word.End)) && (lead >= whole || !work.Signal.Explicit && lead > whole/2) {
			if lead = whole / 2; !first.IsZero() {
				return
			}
		}
		at = word.End.Add(-lead)
	}
	m.s.journal.note(func(job *record.Job) { job.Limit = word.End })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.signalAt = at
}

// end gives the job its ending. The first one stands, unless a cancel overrides it or it says nothing.
func (m *monitor) end(ending *record.Ending) {
	changed := false
	m.s.journal.update(func(job *record.Job) {
		old := job.Ending
		if changed = old == nil || old.Reason != ending.Reason && (ending.Reason == record.Cancelled || old.Reason == record.Unknown); changed {
			job.Ending = ending
		}
	})
	m.closeOver()
	// This process may be killed before its workers have stopped, and Slurm forgets a cancel after MinJobAge.
	if changed && ending.Reason == record.Cancelled {
		go m.s.standby.cancel(context.Background())
	}
}

// interrupt passes on an interruption, unless one like it has been.
func (m *monitor) interrupt(i interruption) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sent == nil || i.grace < m.sent.grace || i.ending && !m.sent.ending {
		m.sent = &i
		offer(m.interruptions, i)
	}
}

// checkMarker ends the job if dispatch cancel has marked the unit, and reports whether it has.
func (m *monitor) checkMarker() bool {
	if !m.s.run.Cancelled(m.s.turn.Round, m.s.key) {
		return false
	}
	round, _ := m.s.run.Round(m.s.turn.Round) // it only chooses the words
	m.end(status.CancelledIn(round, time.Now()))
	// dispatch cancel is about to call scancel, whose TERM would be the workers' second signal.
	time.AfterFunc(5*time.Second, func() { m.interrupt(interruption{grace: m.afterTerm().grace}) })
	return true
}

// awaitController waits out an outage before a restart: no step can start meanwhile, and a try would spend a retry.
func (m *monitor) awaitController(ctx context.Context) {
	if m.silent.Load() {
		m.s.output.Printf("waiting for Slurm's controller, which does not answer")
		for m.silent.Load() && m.pause(ctx, time.Second) {
			_ = m.consult(ctx) // silent says how it went
		}
		// For a few seconds after a restart it answers questions, and refuses every step that needs memory.
		_ = m.s.persist(ctx, 30*time.Second, func() error { return probe(ctx, m.s.journal.read().Nodes[0], 10*time.Second) })
	}
	if m.termed.Load() {
		_ = m.consult(ctx)
	}
}
