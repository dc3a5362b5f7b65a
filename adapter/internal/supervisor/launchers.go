package supervisor

import (
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
)

// launchers are the calls of launch train in one attempt. A plain command or a step may make any number of them.
type launchers struct {
	// earlier holds the attempts whose finished ranks need not run again.
	earlier []record.Attempt
	// calls holds all that have been admitted, and live those that have yet to give their result.
	calls map[event.Launcher]event.Call
	live  []event.Launcher
	// result is that of the first call that failed, or else of the last, and resultOf is that call.
	result   *link.Result
	resultOf event.Call
	// loaded says that the call that resumed from a checkpoint has succeeded.
	loaded bool
	// finished is when the last call gave its result, and unconfirmed when one went without saying that its workers
	// were dead.
	finished, unconfirmed time.Time
}

func newLaunchers(earlier []record.Attempt) launchers {
	return launchers{earlier: earlier, calls: map[event.Launcher]event.Call{}}
}

func (ls *launchers) training() bool { return len(ls.live) > 0 }

func (ls *launchers) order(order link.Order) {
	for _, launcher := range ls.live {
		launcher.Order(order)
	}
}

// remove reports whether the launcher was live.
func (ls *launchers) remove(launcher event.Launcher) bool {
	before := len(ls.live)
	ls.live = slices.DeleteFunc(ls.live, func(other event.Launcher) bool { return other == launcher })
	return len(ls.live) < before
}

// abandon stops waiting for those that are still live, since the task has been killed.
func (ls *launchers) abandon() {
	if ls.training() {
		ls.live, ls.unconfirmed = nil, time.Now()
	}
}

// newNames returns those of a call's names that no earlier call of the attempt has had. Two calls that look alike may
// still have been given different work, in a file, so the second must not skip what the first has finished.
func (ls *launchers) newNames(call event.Call) []string {
	names := []string{call.Loose, call.Strict}
	for _, earlier := range ls.calls {
		names = slices.DeleteFunc(names, func(name string) bool { return name == earlier.Loose || name == earlier.Strict })
	}
	return names
}

// resultName names the call that the result is from. Variables such as a temporary folder's name differ in every
// attempt, so they count only where there were several calls to tell apart.
func (ls *launchers) resultName() string {
	if len(ls.calls) > 1 {
		return ls.resultOf.Strict
	}
	return ls.resultOf.Loose
}

func (l *loop) launcherJoined(e event.LauncherJoined) {
	if l.phase != running || e.Attempt != l.attempt.Number {
		e.Launcher.Refuse()
		return
	}
	ls := &l.attempt.launchers
	e.Launcher.Admit(recovery.DoneRanks(ls.earlier, ls.newNames(e.Call)))
	ls.calls[e.Launcher], ls.live = e.Call, append(ls.live, e.Launcher)
}

func (l *loop) launcherReported(e event.LauncherReported) {
	if l.attempt == nil || !slices.Contains(l.attempt.launchers.live, e.Launcher) {
		return
	}
	ls, result := &l.attempt.launchers, e.Report.Result
	old, now := l.lastAttempt().Progress, e.Report.Progress
	// A later call of launch train must not hide the checkpoints of an earlier one.
	if len(now.Published) == 0 && (len(old.Published) > 0 || now.ResumedFrom == nil && old.ResumedFrom != nil) {
		now.ResumedFrom, now.Skipped, now.Published = old.ResumedFrom, old.Skipped, old.Published
	} else {
		ls.loaded = now.ResumedFrom != nil && result != nil && result.Reason == link.Succeeded
	}
	now.Warnings = joinWarnings(old.Warnings, now.Warnings)
	l.lastAttempt().Progress = now
	if !now.Started.Equal(old.Started) || !lastSave(now).Equal(lastSave(old)) || len(now.Published) != len(old.Published) ||
		len(now.Warnings) != len(old.Warnings) {
		l.save()
	}
	if now.Interrupted && !old.Interrupted {
		l.view.askAgain = true
	}
	if result == nil {
		return
	}
	ls.remove(e.Launcher)
	ls.finished, l.attempt.quietSince = time.Now(), time.Now()
	if ls.result == nil || ls.result.Reason == link.Succeeded {
		ls.result, ls.resultOf = result, ls.calls[e.Launcher]
	}
}

// joinWarnings keeps the warnings of an attempt's earlier calls of launch train.
func joinWarnings(old, now []string) []string {
	all := slices.Concat(old, slices.DeleteFunc(slices.Clone(now), func(warning string) bool { return slices.Contains(old, warning) }))
	return all[:min(len(all), mostWarnings)]
}

func lastSave(progress link.Progress) time.Time {
	if len(progress.Published) == 0 {
		return time.Time{}
	}
	return progress.Published[len(progress.Published)-1].Time
}

func (l *loop) launcherLeft(e event.LauncherLeft) {
	if a := l.attempt; a != nil && a.launchers.remove(e.Launcher) {
		a.launchers.unconfirmed, a.quietSince = time.Now(), time.Now()
	}
}
