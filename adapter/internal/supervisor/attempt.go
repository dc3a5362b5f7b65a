package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/steps"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/launcher/link"
)

// lastWords is how long a launcher's report may arrive after its exit, and how long its exit may take after its report.
const lastWords = 2 * time.Second

// attempt is one start of the unit's command.
type attempt struct {
	task.Attempt
	task task.Task
	// Ending ctx, as kill does, kills the task.
	ctx  context.Context
	kill context.CancelFunc

	launchers launchers
	stalls    stallWatch
	// request is what the steps are waiting for, or nil.
	request *event.StepsAsked
	// held are signals for the user's program that wait for Slurm to say whether they mean more.
	held []heldSignal
	// saveForwarded is when the last of those was passed on that is the save signal too.
	saveForwarded time.Time
	// quietSince is when the command's silence began to count towards recovery.hangTimeout.
	quietSince time.Time
	// graceEnd is zero until the attempt is told to stop.
	graceEnd time.Time
	// peerLost says that its launchers have been told to end, since one of its nodes is lost.
	peerLost bool

	// The rest is evidence. exit is nil while the command runs.
	exit   *recovery.Exit
	exited time.Time
	hung   bool
	// restarting says that it has been told to stop for dispatch restart.
	restarting bool
	signal     recovery.Sighting
}

type heldSignal struct {
	signal   syscall.Signal
	question int
	until    time.Time
}

// over reports whether the command has ended, and its launchers have said all that they will.
func (a *attempt) over() bool {
	return a.exit != nil && (!a.launchers.training() || a.ctx.Err() != nil)
}

func (l *loop) lastAttempt() *record.Attempt { return &l.job.Attempts[len(l.job.Attempts)-1] }

// newAttempt records an attempt. offset is the size of the job's output, if that is known.
func (l *loop) newAttempt(offset int64, known bool) *attempt {
	jobs := recovery.Settle(append(slices.Clone(l.earlier), l.job))
	earlier := recovery.Attempts(jobs)
	// What was finished need not run again, unless its input has been made again since.
	sameInput := recovery.Attempts(slices.DeleteFunc(jobs, func(job record.Job) bool { return job.Turn.Round < l.inputRound }))
	// Only this round counts, since the user may have mended what failed before a retry.
	inRound := recovery.Attempts(recovery.Settle(l.history()))
	avoid, avoided := recovery.Fallback(l.work.Recovery, inRound)
	if avoided != nil {
		l.logf("two attempts died early after resuming from %s; falling back to the checkpoint before it", avoided.Path)
	}
	number, nodes := len(earlier)+1, recovery.WorkNodes(l.work.Recovery, &l.job)
	a := &attempt{quietSince: time.Now(), launchers: newLaunchers(recovery.AtSize(sameInput, len(nodes))), Attempt: task.Attempt{
		Number: number, ID: l.unitID + "." + strconv.Itoa(number), DoneSteps: steps.Done(sameInput), Shrunk: l.job.Shrunk,
		Earlier: recovery.LastTraining(earlier),
		Brief: link.Brief{
			Nodes: nodes, Restarts: len(earlier), Avoid: append(avoid, recovery.Spoiled(l.work.Recovery, earlier)...), Suspect: recovery.Suspect(inRound),
			OwnSince: recovery.OwnSince(earlier), Worked: recovery.Worked(earlier), Saved: recovery.Saved(earlier),
		},
	}}
	a.stalls = stallWatch{earlier: earlier, since: time.Now(), delay: l.jitter(l.pace)}
	a.ctx, a.kill = context.WithCancel(l.ctx)
	if !known && len(l.job.Attempts) > 0 {
		offset = l.lastAttempt().OutputOffset
	}
	l.noteNewSize(earlier, len(nodes))
	l.logf("attempt %d of %s starts in Slurm job %s on %s", number, l.unitID, l.job.SlurmJob, summarize(nodes))
	l.job.Phase = "running"
	l.job.Attempts = append(l.job.Attempts, record.Attempt{
		Number: number, ID: a.ID, Nodes: nodes, Start: time.Now(), OutputOffset: max(offset, l.job.Output.Offset), Avoided: avoided,
	})
	l.save()
	return a
}

func summarize(nodes []string) string {
	if len(nodes) > 8 {
		return fmt.Sprintf("%s and %d more nodes", strings.Join(nodes[:4], ", "), len(nodes)-4)
	}
	return strings.Join(nodes, ", ")
}

// launcherInCharge reports whether it is a launcher's business to signal the workers, and to find hangs and lost nodes.
func (l *loop) launcherInCharge() bool {
	return l.work.OnlyLaunches() || l.attempt.launchers.training()
}

// tendAttempt kills the command when its time is up, or when it has hung or lost a node.
func (l *loop) tendAttempt() {
	a := l.attempt
	if a == nil || a.ctx.Err() != nil {
		return
	}
	if l.passed(l.killTime()) {
		a.kill()
	}
	l.forwardSignals()
	l.stopTrainingWithoutPeer()
	if l.phase == confirming || l.launcherInCharge() {
		return
	}
	if len(l.lostNodes()) > 0 {
		a.kill()
		return
	}
	if last := a.task.LastOutput(); !last.IsZero() {
		l.lastAttempt().Progress.LastOutput, a.quietSince = last, latest(last, a.quietSince)
	}
	// Steps that wait for the supervisor, as they do in an outage of the controller, have not hung.
	mayHang := l.work.Recovery.HangTimeout > 0 && l.phase == running && a.request == nil
	if mayHang && l.passed(a.quietSince.Add(l.work.Recovery.HangTimeout)) {
		a.hung = true
		a.kill()
	}
}

// killTime returns when whatever is left of the attempt is killed, or zero if no end is in sight.
func (l *loop) killTime() time.Time {
	a := l.attempt
	switch {
	case a.graceEnd.IsZero() && a.exit == nil:
		return time.Time{}
	case a.graceEnd.IsZero():
		return a.exited.Add(lastWords)
	case a.launchers.training():
		// A launcher keeps the grace itself, and then waits for its agents to answer or for their lease to run out.
		return a.graceEnd.Add(l.work.Recovery.Lease + 10*time.Second)
	}
	return latest(a.graceEnd, a.launchers.finished.Add(lastWords))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// stopAttempt gives every program the save signal once: from its launcher, from Slurm, or from the task. A later order
// can only shorten the grace. noticed is when the order's cause was.
func (l *loop) stopAttempt(order recovery.StopOrder, noticed time.Time) {
	a := l.attempt
	first := a.graceEnd.IsZero()
	if end := time.Now().Add(order.Grace); first || end.Before(a.graceEnd) {
		a.graceEnd = end
	}
	a.launchers.order(link.Order{Grace: order.Grace, Delivered: order.JobEnding})
	if !first || l.phase != running {
		return
	}
	l.phase, l.job.Phase = stopping, "stopping"
	l.save()
	stop := task.Stop{StopOrder: order, Training: a.launchers.training(), Forwarded: a.saveForwarded.After(noticed)}
	if l.work.OnlyLaunches() && len(a.launchers.calls) == 0 {
		a.kill() // no worker has started
		return
	}
	if order.Grace == 0 {
		return
	}
	if l.job.Ending != nil && !l.launcherInCharge() {
		l.logf("%s; the command has %s after SIG%s", l.job.Ending.Message, order.Grace.Round(time.Second), l.work.Signal.Name)
	}
	command := a.task
	l.background(func(*world) event.Event {
		command.Save(stop)
		return nil
	})
}

// holdSignal keeps a signal for the user's program until a question has been answered, since it may be the start of a
// preemption, which brings a save signal of its own. One that comes between attempts is dropped, or it would kill a
// program that has yet to set its handler.
func (l *loop) holdSignal(signal syscall.Signal, question int) {
	if l.phase == running {
		l.attempt.held = append(l.attempt.held, heldSignal{signal, question, time.Now().Add(answerDelay)})
	}
}

func (l *loop) forwardSignals() {
	a := l.attempt
	for len(a.held) > 0 && (l.view.returned >= a.held[0].question || l.passed(a.held[0].until)) {
		signal, command := a.held[0].signal, a.task
		a.held = a.held[1:]
		if l.phase != running || l.isEnding() || l.launcherInCharge() {
			continue
		}
		a.signal = recovery.Sighting{Name: unix.SignalName(signal), At: time.Now()}
		if a.signal.Name == "SIG"+l.work.Signal.Name {
			a.saveForwarded = a.signal.At
		}
		l.background(func(*world) event.Event {
			command.Forward(signal)
			return nil
		})
	}
}

// stepsSignalled may be the start of a preemption's grace, of which Slurm tells the steps alone.
func (l *loop) stepsSignalled(e event.StepsSignalled) {
	if l.attempt != nil {
		l.attempt.signal = recovery.Sighting{Name: e.Name, At: time.Now()}
	}
	l.view.askAgain = true
}

func (l *loop) nodeLost(e event.NodeLost) { l.lost = append(l.lost, e.Node) }

// lostNodes returns those of the attempt's nodes that the watchers have given up on.
func (l *loop) lostNodes() (lost []string) {
	for _, node := range l.lost {
		if slices.Contains(l.attempt.Brief.Nodes, node) {
			lost = append(lost, node)
		}
	}
	return lost
}

func (l *loop) commandExited(e event.CommandExited) {
	l.attempt.exit, l.attempt.exited = &e.Exit, time.Now()
}

func (l *loop) stepsAsked(e event.StepsAsked) { l.attempt.request = &e }

func (l *loop) answerSteps(e event.StepsAsked) bool {
	switch e.Request {
	case event.WasStopped:
		if !l.consult() {
			l.awaitController()
		}
		return l.evidence().StoppedBy(false) != nil
	case event.RecordSuccess:
		l.lastAttempt().DoneSteps = slices.Concat(l.lastAttempt().DoneSteps, []string{e.Step})
		l.commit(commitPatience)
	case event.KillTraining:
		a := l.attempt
		a.launchers.order(link.Order{})
		l.awaitWithin(l.work.Recovery.Lease, func() bool { return !a.launchers.training() || a.ctx.Err() != nil })
	}
	return true
}

// clearAway returns when none of the attempt's processes can be alive, after what is left of any grace.
func (l *loop) clearAway() recovery.Remains {
	a := l.attempt
	if a.graceEnd.IsZero() {
		a.kill()
	}
	a.launchers.abandon()
	command, reported := a.task, a.launchers.result != nil
	remains := call(l, func() recovery.Remains { return command.Confirm(reported) })
	a.kill()
	if lease, since := l.work.Recovery.Lease, a.launchers.unconfirmed; !since.IsZero() {
		l.logf("the launcher did not say that its workers had stopped; waiting %s for their lease to run out", lease)
		l.sleep(time.Until(since.Add(lease + watch.Margin(lease))))
	}
	return remains
}

// mayHaveBeenStopped reports whether the attempt ended as one does that Slurm has signalled.
func (l *loop) mayHaveBeenStopped() bool {
	a := l.attempt
	if result := a.launchers.result; result != nil && result.Reason == record.Interrupted {
		return true
	}
	// It has saved, or left through a trap, or died of TERM.
	codes := []int{0, exit.Interrupted, 128 + int(syscall.SIGTERM)}
	return !l.work.OnlyLaunches() && (slices.Contains(codes, a.exit.Code) || a.signal.Name != "")
}

// evidence returns what the loop itself knows of the attempt.
func (l *loop) evidence() recovery.Evidence {
	a, now := l.attempt, time.Now()
	return recovery.Evidence{
		Work: l.work, Now: now, SlurmJob: l.job.SlurmJob, BatchNode: l.job.Nodes[0], Nodes: a.Brief.Nodes,
		Stall: l.lastAttempt().Stall, JudgedHung: a.stalls.hung,
		Exit: *cmp.Or(a.exit, &recovery.Exit{}), Result: a.launchers.result, Hung: a.hung, Lost: l.lostNodes(), Signal: a.signal,
		Training: l.lastAttempt().Training, JobEnding: l.job.Ending, Restarting: a.restarting, GotTerm: l.shutdown.gotTerm(), OwnSignalDue: l.own.SignalDue(l.job.Limit, now),
	}
}

func (l *loop) recordVerdict(verdict recovery.Verdict) {
	a, recorded := l.attempt, l.lastAttempt()
	recorded.Ending, recorded.Step, recorded.Node, recorded.Rank = verdict.Ending, a.exit.Step, verdict.Node, verdict.Rank
	recorded.Restarted = a.restarting && verdict.Ending.Reason != record.Succeeded
	l.recallStall(verdict.Ending)
	recorded.Signature = recovery.Signature(verdict.Ending)
	if result := a.launchers.result; result != nil {
		recorded.FailedAlone = result.Alone && verdict.Node == result.Node
		recorded.Ranks, recorded.Launch = result.Ranks, a.launchers.resultName()
		recorded.Loaded = a.launchers.loaded || a.exit.NotFromTraining && recorded.Progress.ResumedFrom != nil
	} else if len(l.work.Steps) > 0 && a.exit.Step != "" && recorded.Progress.ResumedFrom != nil {
		recorded.Loaded = !slices.Contains(plan.TrainingSteps(l.work.Steps), a.exit.Step) // the save is not to blame
	}
	for _, node := range l.lost {
		if !slices.Contains(a.Brief.Nodes, node) && !slices.Contains(l.job.DeadSpares, node) {
			l.job.DeadSpares = append(l.job.DeadSpares, node)
		}
	}
	l.save()
}

// isCurrent reports whether an event of this attempt still matters.
func (l *loop) isCurrent(attempt int) bool { return l.attempt != nil && l.attempt.Number == attempt }

// noteNewSize says so if an attempt has another number of nodes than the one before it.
func (l *loop) noteNewSize(earlier []record.Attempt, nodes int) {
	if n := len(earlier); n > 0 && len(earlier[n-1].Nodes) != nodes {
		l.logf("the number of nodes changes from %d to %d, and with it the world size and the global batch", len(earlier[n-1].Nodes), nodes)
	}
}
