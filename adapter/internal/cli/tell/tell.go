// Package tell works out whether an event is worth a message, words it, and has package notify send it.
package tell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// sweepGap is the least time between two messages about stalls, or about restarts, in a run of many units.
const sweepGap = 15 * time.Minute

// Warnf reports a message that did not arrive.
type Warnf func(format string, args ...any)

// Main is the command that [notify.Argv] names.
func Main(ctx context.Context, args []string, warnf Warnf) error {
	if len(args) != 4 {
		return exit.Usagef("%s is started by a job's supervisor", notify.Command)
	}
	// The end of a job is when there is most to tell, and Slurm's TERM may reach this process too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGHUP, syscall.SIGPIPE)
	run, err := record.OpenRun(args[0])
	if err != nil {
		return err
	}
	key := record.Key{Stage: args[1]}
	key.Index, _ = strconv.Atoi(args[2])
	settings, err := notify.Load(run.Dir)
	if err != nil {
		return fmt.Errorf("warning: nothing can be notified: %w", err)
	}
	t := teller{run: run, settings: settings, warnf: warnf}
	if event := notify.Event(args[3]); event != notify.Ended {
		return t.whileLive(ctx, key, event)
	}
	return errors.Join(t.ofRunsEnd(ctx), t.ofSweepsEnd(ctx, run.Stage(key.Stage)))
}

// Unreported tells of the end of a run whose jobs did not live to, as when they were cancelled in the queue. It is for
// the login node, and leaves the message to any job that may yet send it, since only a job has setup's variables.
func Unreported(ctx context.Context, run *record.Run, warnf Warnf) {
	settings, err := notify.Load(run.Dir)
	if settings.Wants(notify.Ended) && settings.Resolvable() {
		t := teller{run: run, settings: settings, warnf: warnf}
		view := status.NewView(ctx)
		if state := view.Run(run, record.Selection{}); state.Done && !mayStillTell(view, state) {
			err = t.ofOutcome(ctx, state)
		}
	}
	if err != nil {
		warnf("warning: %v", err)
	}
}

func mayStillTell(view *status.View, state *status.Run) bool {
	if len(state.Rounds) == 0 {
		return true // its records are damaged
	}
	jobs, err := view.Jobs(state.Rounds[0].Cluster)
	return err != nil || slices.ContainsFunc(state.Units, func(unit *status.Unit) bool {
		if len(unit.Jobs) == 0 {
			return false
		}
		job, listed := jobs[unit.LastJob().SlurmJob]
		return listed && state.Owns(job) && (job.Running() || job.Completing())
	})
}

type teller struct {
	run      *record.Run
	settings *notify.Settings
	warnf    Warnf
}

// whileLive tells of a start, a restart or a stall.
func (t teller) whileLive(ctx context.Context, key record.Key, event notify.Event) error {
	if !t.settings.Wants(event) {
		return nil
	}
	rounds, err := t.run.Rounds()
	if err != nil {
		return err
	}
	var claim *notify.Claim
	switch {
	case event == notify.Started:
		claim, err = notify.ClaimOnce(t.run.Dir, string(event), len(rounds))
	case notify.OneUnit(t.run):
		claim, err = notify.ClaimNext(t.run.Dir, event, 0)
	default:
		claim, err = notify.ClaimNext(t.run.Dir, event, sweepGap)
	}
	if claim == nil {
		return err
	}
	state := status.NewView(ctx).Run(t.run, record.Selection{})
	i := slices.IndexFunc(state.Units, func(unit *status.Unit) bool { return unit.Key() == key })
	if i < 0 {
		return errors.New(state.Message)
	}
	return t.send(ctx, claim, state, aboutUnit(event, state, state.Units[i], time.Now()))
}

// ofRunsEnd is called at the end of every unit. Each has written its last record before, so the last finds all ended.
func (t teller) ofRunsEnd(ctx context.Context) error {
	if !t.settings.Wants(notify.Ended) {
		return nil
	}
	if state := stateIfDone(ctx, t.run, record.Selection{}); state != nil {
		return t.ofOutcome(ctx, state)
	}
	return nil
}

func (t teller) ofOutcome(ctx context.Context, state *status.Run) error {
	event := outcome(state)
	if event == "" || !wanted(t.settings, event, state) {
		return nil
	}
	claim, err := notify.ClaimOnce(t.run.Dir, string(notify.Ended), latestRound(state))
	if claim == nil {
		return err
	}
	message := aboutRun(event, state, time.Now())
	if t.settings.MailedByOwnJob(t.run, event) {
		message.Subject = ""
	}
	return t.send(ctx, claim, state, message)
}

func (t teller) send(ctx context.Context, claim *notify.Claim, state *status.Run, message notify.Message) error {
	ctx, cancel := context.WithTimeout(ctx, notify.Patience)
	defer cancel()
	var warnings []string
	for _, delivery := range t.settings.Send(ctx, message, notify.MailerFor(t.run, state.Rounds[0], &t.run.Stages[0])) {
		if delivery.Err != nil {
			warnings = append(warnings, fmt.Sprintf("%s did not get the event %q: %v", delivery.Key, message.Event, delivery.Err))
		}
	}
	return t.warn(claim, warnings...)
}

func (t teller) warn(claim *notify.Claim, warnings ...string) error {
	if len(warnings) == 0 {
		return nil
	}
	for _, warning := range warnings {
		t.warnf("warning: %s", warning)
	}
	return claim.Fail(warnings...)
}

// ofSweepsEnd sends the one mail that --mail-type asks for about a sweep.
func (t teller) ofSweepsEnd(ctx context.Context, stage *record.Stage) error {
	user, outcomes := notify.SweepMail(stage)
	if len(outcomes) == 0 {
		return nil
	}
	state := stateIfDone(ctx, t.run, record.Selection{Stage: &stage.Name})
	if state == nil || state.State == status.Skipped || !slices.Contains(outcomes, outcome(state)) {
		return nil
	}
	claim, err := notify.ClaimOnce(t.run.Dir, "mail."+record.FileName(stage.Name), latestRound(state))
	if claim == nil {
		return err
	}
	name, _ := stage.Options.Get("job-name")
	if err := notify.MailerFor(t.run, state.Rounds[0], stage).Send(ctx, user, name+": "+tally(state), outcome(state)); err != nil {
		return t.warn(claim, "--mail-type: "+err.Error())
	}
	return nil
}

// stateIfDone returns the state of the selected units, or nil if any has yet to end.
func stateIfDone(ctx context.Context, run *record.Run, selection record.Selection) *status.Run {
	view := status.NewView(ctx)
	// Every point of a sweep comes here, so one live unit must be enough to send most of them away.
	if key, found := lastWithoutOutcome(run, selection); found {
		if state := foreseen(view, run, record.Selection{Stage: &key.Stage, Index: &key.Index}); !state.Done {
			return nil
		}
	}
	if state := foreseen(view, run, selection); state.Done && len(state.Units) > 0 {
		return state
	}
	return nil
}

func foreseen(view *status.View, run *record.Run, selection record.Selection) *status.Run {
	state := view.Run(run, selection)
	state.ForeseeLosses()
	return state
}

// lastWithoutOutcome looks from the end, since points start in order.
func lastWithoutOutcome(run *record.Run, selection record.Selection) (record.Key, bool) {
	for _, stage := range slices.Backward(run.Stages) {
		for index := stage.Sweep.Size() - 1; index >= 0; index-- {
			if key := (record.Key{Stage: stage.Name, Index: index}); run.Picks(selection, key) && !hasOutcome(run, key) {
				return key, true
			}
		}
	}
	return record.Key{}, false
}

func hasOutcome(run *record.Run, key record.Key) bool {
	turns, _ := run.Turns(key)
	if len(turns) == 0 {
		return false
	}
	// Listing the folder makes NFS show a record that another node has just replaced.
	last := turns[len(turns)-1]
	_, _ = record.Names(run.JobDir(key, last))
	var job record.Job
	return record.Read(run.JobPath(key, last), &job) == nil && job.Final != nil
}

// latestRound tells the end of a retry from the ends before it.
func latestRound(state *status.Run) int {
	return slices.MaxFunc(state.Units, func(a, b *status.Unit) int { return a.Round - b.Round }).Round
}

// outcome returns "" for a run of which a part is paused, since that has not ended.
func outcome(state *status.Run) notify.Event {
	switch {
	case slices.ContainsFunc(state.Units, func(unit *status.Unit) bool { return unit.State == status.Paused }):
		return ""
	case state.State == status.Cancelled:
		return notify.Cancelled
	case state.Code() == 0:
		return notify.Succeeded
	}
	return notify.Failed
}

// wanted also covers a run that counts as cancelled because a part of it was, and whose rest has run on to its end.
func wanted(settings *notify.Settings, event notify.Event, state *status.Run) bool {
	if settings.Wants(event) || event != notify.Cancelled {
		return settings.Wants(event)
	}
	// A unit that was cancelled in the queue has no time, so only a cancel of the whole shows in the round.
	whole := state.Rounds[len(state.Rounds)-1].AllCancelled()
	ended := func(unit *status.Unit) time.Time { return cmp.Or(unit.Final, &record.Ending{}).Time }
	last := slices.MaxFunc(state.Units, func(a, b *status.Unit) int { return ended(a).Compare(ended(b)) })
	return !whole && last.State == status.Succeeded && settings.Wants(notify.Succeeded)
}
