package supervisor

import (
	"context"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// phase is where a Slurm job is in its life. docs/architecture.md has the diagram.
type phase int

const (
	waking      phase = iota // waiting for the job before this one to end, and claiming the turn
	checking                 // is any work due?
	fencing                  // waiting until no worker of an earlier job can be alive
	settingUp                // setup and nodeSetup
	reloading                // dispatch restart: the unit's new values and code are being fetched
	starting                 // an attempt is being opened
	running                  // its command runs
	stopping                 // its command has been told to save and stop
	confirming               // making sure that nothing of it is alive, and finding out why it ended
	deciding                 // another attempt, another Slurm job, or the end?
	handingOver              // securing the standby, or cancelling it
	tearingDown              // teardown, and the return of a snapshot's outputs
	leaving                  // the last record
	ended
)

// loop is a Slurm job's state. Only the goroutine that calls run touches it.
//
// Each phase is a method that returns the next phase. It waits only through await, which meanwhile hands each event
// to its method, and each deadline to tick. Those never wait.
type loop struct {
	*world
	waiter
	phase phase

	// job is this job's record, and earlier holds those of the unit's jobs before it, in all rounds.
	job     record.Job
	earlier []record.Job
	// inputRound is the latest round in which a unit that this one needs ran too.
	inputRound int

	journal     journal
	view        slurmView
	shutdown    shutdown
	fence       fence
	standby     standby
	requeue     requeue
	news        news
	evaluations evaluations
	attempt     *attempt // nil between attempts
	lost        []string // nodes that the watchers have given up on
	// heard are the user's requests that have been seen.
	heard    []record.Request
	steering steering

	decision recovery.Decision
	// final is the unit's outcome, or nil if a later job goes on.
	final *record.Ending
	// failure is why the job could not even be recorded.
	failure error
}

func newLoop(job record.Job, events <-chan event.Event, w *world) *loop {
	l := &loop{world: w, job: job, waiter: waiter{events: events}, requeue: requeue{allowed: w.own.Requeueable}}
	l.steering.workFrom = job.Change
	l.shutdown.begun, l.shutdown.begin = context.WithCancel(w.ctx)
	return l
}

// run takes the job through its phases, and returns its exit code.
func (l *loop) run() (int, error) {
	phases := [...]func() phase{
		waking: l.wake, checking: l.check, fencing: l.awaitEarlierWorkers, settingUp: l.setUp,
		reloading: l.reload, starting: l.startAttempt, running: l.serveAttempt, confirming: l.confirmAttempt, deciding: l.decide,
		handingOver: l.handOver, tearingDown: l.tearDown, leaving: l.leave,
	}
	for l.phase != ended {
		l.phase = phases[l.phase]()
	}
	return l.exitCode(), l.failure
}

// await handles events and deadlines until done reports true.
func (l *loop) await(done func() bool) {
	for l.tick(); !done(); l.tick() {
		switch e := l.next().(type) {
		case event.Returned:
			l.returned(e)
		case event.Signalled:
			l.signalled(e)
		case event.SlurmAnswered:
			l.slurmAnswered(e)
		case event.DiskSeen:
			l.diskSeen(e)
		case event.RecordWritten:
			l.recordWritten(e)
		case event.StandbyQueued:
			l.standbyQueued(e)
		case event.StandbyCancelled:
			l.standbyCancelled(e)
		case event.StandbyAmended:
			l.standbyAmended(e)
		case event.PolicyRead:
			l.policyRead(e)
		case event.CodeSeen:
			l.codeSeen(e)
		case event.RequeueSet:
			l.requeueSet(e)
		case event.NodeLost:
			l.nodeLost(e)
		case event.StepsSignalled:
			l.stepsSignalled(e)
		case event.LauncherJoined:
			l.launcherJoined(e)
		case event.LauncherReported:
			l.launcherReported(e)
		case event.LauncherLeft:
			l.launcherLeft(e)
		case event.SaveChosen:
			l.saveChosen(e)
		case event.SavesPublished:
			l.savesPublished(e)
		case event.Trained:
			l.trained(e)
		case event.RoleChanged:
			l.roleChanged(e)
		case event.RoleTrained:
			l.roleTrained(e)
		case event.StepsAsked:
			l.stepsAsked(e)
		case event.CommandExited:
			l.commandExited(e)
		case event.OutputMoved:
			l.outputMoved(e)
		case event.SaveKept:
			l.saveKept(e)
		case event.EvaluationsQueued:
			l.evaluationsQueued(e)
		case event.Told:
			l.told(e)
		case event.MailSet:
			l.mailSet(e)
		case event.Advanced:
			l.advanced(e)
		case event.StacksTaken:
			l.stacksTaken(e)
		case event.Warned:
			l.warnf("%s", e.Text)
		}
	}
}

// tick does whatever has become due. It runs after every event, and at every deadline that it has asked about.
func (l *loop) tick() {
	l.noticeStandstill()
	l.tendFence()
	l.tendSlurm()
	l.tendShutdown()
	l.tendAttempt()
	l.tendStall()
	l.tendStandby()
	l.tendRequeue()
	l.tendEvaluations()
	l.tendNews()
	l.tendJournal()
}

// wake claims this job's turn and starts its record, unless the unit has ended or another job has the turn.
func (l *loop) wake() phase {
	if call(l, l.disk.Retried) || l.backupFor != "" && !l.backupIsDue() {
		return ended
	}
	var ours bool
	if l.job.Turn.Number == 1 {
		l.failure = l.retry(record.CachePatience, l.readEarlier)
	} else if l.job.Before, l.failure = l.concludePredecessor(); l.job.Before == nil {
		return ended
	}
	if l.failure == nil {
		ours, l.failure = l.claimTurn()
	}
	if !ours {
		return ended
	}
	l.clearQueue()
	return checking
}

// check finds out whether work is due. If not, the unit has ended, or a later job takes over.
func (l *loop) check() phase {
	l.startPolling()
	due := l.predecessorLeftWork() && l.needsAreMet() && !l.markedStopped() && !l.passOnIfOutdated()
	if due {
		return fencing
	}
	if l.final != nil && recovery.JobsUsed(l.history()) > 0 {
		l.do(func(w *world) { w.nodes.ReturnOutputs(w.ctx) }) // the job before may have died first
	}
	return leaving
}

// awaitEarlierWorkers takes the work over: from here on the job counts against recovery.maxJobs, and has a standby.
func (l *loop) awaitEarlierWorkers() phase {
	l.job.Worked, l.job.Phase = true, "setup"
	l.commit(diskPatience) // without this record, the next job would not wait for this one's workers
	l.standby.wanted = recovery.NeedsStandby(l.work.Recovery, l.history())
	l.standby.retryAt = time.Now().Add(l.jitter(l.pace))
	l.fence.lease = watch.NewLease(l.work.Recovery.Lease, time.Now())
	jobEnding := l.shutdown.begun.Done()
	l.do(func(w *world) { w.nodes.Occupy(w.ctx, jobEnding) })
	if l.outwaitPredecessor() && l.workedBefore() {
		// A job that was cut off may have recorded more meanwhile, even the unit's success.
		if l.decision = l.decideForPredecessor(); l.decision.Action == recovery.Stop {
			return handingOver
		}
	}
	l.inputRound = call(l, l.disk.InputRound)
	return settingUp
}

// setUp runs what comes once per Slurm job. There is nothing to save yet, so any reason to end the job ends it at once.
func (l *loop) setUp() phase {
	if l.isEnding() {
		return deciding
	}
	// Setup that has passed in an earlier job may be meeting an outage.
	patience, began := l.work.Recovery.OutageWait, time.Now()
	passedBefore := len(recovery.Attempts(l.history())) > 0
	for delay := patience / 12; ; delay *= 3 {
		failure := l.setUpOnce()
		if failure == nil {
			l.steering.restarted = false
			return starting
		}
		// If Slurm is ending the job, it is that which made setup fail. Its TERM may reach setup before this process.
		l.consult()
		if l.awaitController(); l.isEnding() {
			return deciding
		}
		if l.steering.restartIsDue() {
			l.steering.restarted = true
			return reloading
		}
		if l.steering.restarted {
			l.logf("%s; holding the allocation for %s, for another 'dispatch restart'", failure.Message, recovery.HoldTime)
			if l.holdForRestart() {
				return reloading
			}
			passedBefore = false
		}
		if failure.Reason != record.SetupFailed || !passedBefore || time.Since(began) >= patience {
			l.end(failure)
			return deciding
		}
		l.logf("%s; it passed before, so it is tried again in %s (recovery.outageWait)", failure.Message, delay.Round(time.Second))
		if l.awaitRestart(delay) {
			l.steering.restarted = true
			return reloading
		} else if l.isEnding() {
			return deciding
		}
	}
}

// startAttempt records an attempt and starts its command, unless the job has begun to end.
func (l *loop) startAttempt() phase {
	l.lookAtDisk(diskDelay)
	offset, known := callWithin(l, diskDelay, l.disk.OutputSize)
	if l.isEnding() {
		return deciding
	}
	if l.steering.restartIsDue() {
		return reloading
	}
	a := l.newAttempt(offset, known)
	ctx, description := a.ctx, a.Attempt
	command := callWorld(l, func(w *world) task.Task { return w.nodes.Open(ctx, description) })
	a.task, l.attempt = command, a
	if a.restarting = l.steering.restartIsDue(); a.restarting || l.isEnding() {
		a.kill()
	}
	l.background(func(*world) event.Event { return event.CommandExited{Exit: command.Run()} })
	return running
}

// serveAttempt lasts through running and stopping, until the command has ended. Nearly all of a job's time passes here.
func (l *loop) serveAttempt() phase {
	a := l.attempt
	for {
		l.await(func() bool { return a.request != nil || a.over() })
		if a.request == nil {
			return confirming
		}
		answer := l.answerSteps(*a.request)
		a.request.Answer <- answer
		a.request, a.quietSince = nil, time.Now()
	}
}

// confirmAttempt records why the attempt ended. When it returns, none of its processes is alive on any node.
func (l *loop) confirmAttempt() phase {
	a := l.attempt
	remains := l.clearAway()
	// Only Slurm can tell a command that has finished, or was signalled by hand, from one that has saved for a preemption.
	asked := time.Now()
	answered := l.consult()
	// squeue retries by itself, so a slow answer may mean that this node was offline for a while.
	unreachable := !answered || time.Since(asked) > max(l.work.Recovery.Lease/2, 3*time.Second)
	if !answered && l.mayHaveBeenStopped() {
		l.awaitController()
	}
	var doneFile recovery.DoneFile
	if a.exit.Code == 0 && a.exit.Failure == nil {
		doneFile = call(l, a.task.DoneFile)
	}
	evidence := l.evidence()
	evidence.Remains, evidence.DoneFile, evidence.SlurmUnreachable = remains, doneFile, unreachable
	verdict := recovery.Judge(evidence)
	l.recordVerdict(verdict)
	if verdict.Ending.Reason == record.NodeLost && remains.MayBlockSteps {
		l.end(verdict.Ending) // a step that can never end holds what the next attempt would need
	}
	l.attempt = nil
	l.rememberBadNodes(verdict.Ending)
	if shrunk, _ := callWithin(l, diskDelay, l.disk.Shrunk); shrunk {
		l.job.Shrunk = true
	}
	return deciding
}

// decide asks package recovery what follows.
func (l *loop) decide() phase {
	l.awaitReasonForTerm()
	if l.steering.restartIsDue() && !l.isEnding() && len(l.job.Attempts) > 0 && l.lastAttempt().Ending.Reason != record.Succeeded {
		l.lastAttempt().Restarted = true
	}
	l.decision = recovery.Decide(l.work.Recovery, l.history())
	if len(l.job.Attempts) > 0 {
		l.lastAttempt().Decision, l.lastAttempt().GivenUpNode = l.decision.Why, l.decision.GiveUpNode
		l.save()
	}
	if l.decision.Action != recovery.Stop {
		l.logf("%s; %s", l.decision.Cause.Message, l.decision.Why)
	}
	if l.decision.Action != recovery.Restart {
		return handingOver
	}
	if l.decision.Hold {
		l.holdForRestart()
		l.lastAttempt().Held = true
		l.consult() // the controller may have gone meanwhile
		return deciding
	}
	if l.decision.Delay > 0 {
		l.awaitRestart(l.decision.Delay)
		l.consult()
	}
	l.awaitController()
	return starting
}

// handOver leaves a standby behind if the unit goes on, and none if it does not.
func (l *loop) handOver() phase {
	l.end(new(l.decision.Cause))
	l.lookAtDisk(diskPatience)
	switch {
	// Slurm will say why it is ending this job. The standby, or else status, acts on that.
	case l.decision.Cause.Reason == record.Unknown || l.fence.superseded:
		l.decision.Action = recovery.NextJob
	case l.decision.Action == recovery.NextJob && l.steering.paused && !l.fence.markerSeen:
		l.decision = recovery.Decision{Cause: *recovery.Pause(time.Now())}
	case l.decision.Action == recovery.NextJob:
		l.decision = l.secureStandby(l.decision)
	}
	if l.decision.Action == recovery.Stop {
		l.dropStandby()
		l.await(l.standby.settled)
	}
	return tearingDown
}

// tearDown runs the job's teardown, and leaves nothing running.
func (l *loop) tearDown() phase {
	cause, forGood := l.decision.Cause, l.decision.Action == recovery.Stop && notify.Outcome(l.decision.Cause.Reason) != ""
	if teardown := callWorld(l, func(w *world) func() { return w.nodes.Teardown(w.ctx, cause, forGood) }); teardown != nil {
		// Slurm may kill this job in its teardown, and the next one need not wait for a lease on that account.
		l.job.Phase, l.job.Stopped = "teardown", time.Now()
		l.commit(commitPatience)
		l.do(func(*world) { teardown() })
	}
	l.do(func(w *world) {
		w.nodes.ReturnOutputs(w.ctx)
		w.nodes.Vacate()
	})
	if l.decision.Action == recovery.Stop {
		l.final = l.decision.Final()
	}
	return leaving
}

// leave writes the job's last record, and lets the jobs behind it go on.
func (l *loop) leave() phase {
	l.settleEvaluations()
	final := l.final
	// A standby that starts early cannot see this job's final state, so Slurm must first show that it is no cancel.
	startEarly := final == nil && l.standby.keptOff && l.consult() && !l.requeue.seen && !l.view.preempted
	l.await(l.standby.settled)
	l.job.Phase, l.job.Stopped, l.job.Final = "ended", time.Now(), final
	l.commit(diskPatience)
	l.settleRequeue()
	final = l.final
	if standby := l.standby.id; startEarly && !l.standby.dropped {
		l.do(func(w *world) { w.slurm.StartEarly(w.ctx, standby) })
	}
	if l.job.Worked || final != nil {
		l.do(func(w *world) { w.slurm.TendDependents(w.ctx, final != nil) })
	}
	l.tellOfEnd(final)
	l.closeEvaluations()
	if final != nil && final.Reason == record.Succeeded {
		l.logf("%s succeeded", l.unitID)
	} else if final != nil && final.Reason == record.Paused {
		l.logf("%s is paused; 'dispatch resume %s' goes on", l.unitID, l.runID)
	} else if final != nil {
		l.logf("%s ended (%s): %s", l.unitID, final.Reason, final.Message)
	}
	l.sealOutput()
	// A cancel in these last moments must still reach a standby that has been let go.
	if startEarly {
		l.awaitReasonForTerm()
		l.await(l.standby.settled)
	}
	return ended
}

func (l *loop) exitCode() int {
	switch final := l.final; {
	case final == nil && l.job.Worked:
		return exit.Interrupted
	case final == nil || final.Reason == record.Succeeded || final.Reason == record.Skipped || final.Reason == record.Paused:
		return 0
	case final.ExitCode == nil:
		return exit.Failure
	default:
		return *final.ExitCode
	}
}
