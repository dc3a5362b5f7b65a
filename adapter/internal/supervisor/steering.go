package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// steering is what the user has asked of this job with update, restart and pause.
type steering struct {
	// restarts are the requests that the next attempt will serve.
	restarts []record.Request
	// restarted says that setup is running again for a restart.
	restarted bool
	paused    bool
	// latest is the run's latest change that has been seen, and budgetsFrom the latest whose budgets have been asked for.
	latest, budgetsFrom int
	// workFrom is the change that the work comes from.
	workFrom int
}

func (s *steering) restartIsDue() bool { return len(s.restarts) > 0 }

// settings is the unit as the run's changes have it now.
type settings struct {
	run  *record.Run
	work *plan.Work
	// rigid names the options that only a new job can have, and reshaped those of them without which work cannot run.
	rigid, reshaped []string
}

// steered takes from a look at the disk whether the unit has been paused or changed.
func (l *loop) steered(e event.DiskSeen) {
	s := &l.steering
	if e.Paused && !s.paused {
		s.paused = true
		l.end(recovery.Pause(time.Now()))
		l.stop(recovery.StopOrder{Grace: l.work.Signal.Grace})
	}
	if s.latest = max(s.latest, e.Change); s.budgetsFrom < s.latest {
		s.budgetsFrom = s.latest
		change := s.latest
		l.background(func(w *world) event.Event {
			policy, err := w.disk.Policy()
			return event.PolicyRead{Change: change, Policy: policy, Err: err}
		})
	}
}

// policyRead takes over the budgets, since it is this job that decides whether there will be another.
func (l *loop) policyRead(e event.PolicyRead) {
	switch {
	case e.Change < l.steering.budgetsFrom:
	case e.Err != nil:
		l.steering.budgetsFrom = 0 // the next look tries again
	default:
		work := *l.work
		work.Recovery = work.Recovery.WithBudgets(e.Policy)
		l.setWork(&work)
		l.nodes.SetPolicy(work.Recovery)
	}
}

// setWork makes a new world, since other goroutines may be using the old.
func (l *loop) setWork(work *plan.Work) {
	changed := *l.world
	changed.work, changed.own.Signal = work, work.Signal
	l.world = &changed
	if l.job.Worked {
		l.standby.wanted = recovery.NeedsStandby(work.Recovery, l.history())
	}
}

// restartRequested stops the running attempt, and leaves the job alone.
func (l *loop) restartRequested(request record.Request) {
	l.steering.restarts = append(l.steering.restarts, request)
	if l.phase == running && !l.isEnding() && l.attempt.exit == nil {
		l.logf("dispatch restart: attempt %d has %s to save", l.attempt.Number, l.work.Signal.Grace.Round(time.Second))
		l.attempt.restarting = true
		l.stopAttempt(recovery.StopOrder{Grace: l.work.Signal.Grace}, time.Now())
	}
}

// reload serves a restart. If the unit has new values or a new snapshot, setup runs again with them.
func (l *loop) reload() phase {
	s := &l.steering
	for _, request := range s.restarts {
		l.served(request)
	}
	if s.restarts = nil; len(l.job.Attempts) > 0 {
		l.lastAttempt().Restarted = true
	}
	l.do(func(w *world) { w.nodes.EndServices(w.ctx) })
	var changed *settings
	have := s.workFrom
	err := l.retry(record.CachePatience, func() (err error) {
		changed, err = callErr(l, func(w *world) (*settings, error) { return w.disk.Settings(w.ctx, have) })
		return err
	})
	switch {
	case err != nil:
		l.warnf("the restart goes on with the old values: %v", err)
	case changed == nil:
	case !l.canTake(changed):
		l.warnf("the restart goes on with the old values, since the new ones need another kind of job; 'dispatch pause' and 'dispatch resume' bring that")
	default:
		l.logf("change %d of %s applies from here on", changed.run.Change(), l.runID)
		l.setWork(changed.work)
		l.do(func(w *world) { w.nodes.Switch(w.ctx, changed.run, changed.work) })
		s.workFrom, s.restarted = changed.run.Change(), true
	}
	if s.restarted {
		return settingUp
	}
	return starting
}

// canTake reports whether the job's nodes, and the watchers on them, fit other settings.
func (l *loop) canTake(changed *settings) bool {
	return len(changed.reshaped) == 0 && changed.work.OnlyLaunches() == l.work.OnlyLaunches() &&
		changed.work.Recovery.SpareNodes == l.work.Recovery.SpareNodes
}

// holdForRestart keeps the allocation idle for a while, and reports whether a restart has come.
func (l *loop) holdForRestart() bool {
	l.job.Phase = "holding"
	l.save()
	defer func() { l.job.Phase = "running" }()
	return l.awaitRestart(recovery.HoldTime)
}

// awaitRestart is pause, but also ends when a restart comes, and reports whether one has.
func (l *loop) awaitRestart(d time.Duration) bool {
	l.awaitWithin(d, func() bool { return l.steering.restartIsDue() || l.isEnding() })
	return l.steering.restartIsDue() && !l.isEnding()
}

// passOnIfOutdated leaves the work to a new job, if this one was queued for other resources than the unit has been
// given since. It reports whether it has done so.
func (l *loop) passOnIfOutdated() bool {
	if l.outdated == "" {
		return false
	}
	if err := l.queueStandbyNow(); err != nil {
		l.warnf("this job goes on with the old values, although %s, since no other could be queued: %v", l.outdated, err)
		return false
	}
	message := fmt.Sprintf("Slurm job %s leaves the work to a new job, since %s", l.job.SlurmJob, l.outdated)
	l.logf("%s", message)
	l.end(&record.Ending{Reason: record.Unfinished, Message: message, Time: time.Now()})
	return true
}

// codeSeen notes when an attempt runs other code than the one before it.
func (l *loop) codeSeen(e event.CodeSeen) {
	if len(l.job.Attempts) == 0 || l.lastAttempt().Number != e.Attempt {
		return
	}
	var before *record.Code
	for _, attempt := range recovery.Attempts(append(slices.Clip(l.earlier), l.job)) {
		before = cmp.Or(attempt.Code, before)
	}
	code := e.Code
	if code.Differs = code.Since(before); code.Differs != "" {
		l.logf("attempt %d runs other code than the one before: %s", e.Attempt, code.Differs)
	}
	l.lastAttempt().Code = &code
}

func optionsChanged(rigid []string) string {
	return "dispatch update has changed " + strings.Join(rigid, ", ")
}
