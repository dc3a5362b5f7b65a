package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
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
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/proc"
)

// attempt is one start of the unit's command.
type attempt struct {
	s       *supervisor
	id, dir string
	nodes   []string
	number  int
	// standing holds the earlier attempts whose finished steps and ranks need not run again.
	standing []record.Attempt
	// oldDoneFile is recovery.doneFile as it was before the command, or nil.
	oldDoneFile os.FileInfo
	session     shell.Session
	relay       *joblog.Relay
	brief       link.Brief
	// stopping is closed when the attempt has been asked to stop.
	stopping chan struct{}
	kill     context.CancelFunc
	// stepsOwed says that the steps get the save signal from here, and not from Slurm. It is set before stopping is closed.
	stepsOwed bool
	// dismissing is closed when the steps no longer want training, and dismissed when its workers are dead.
	dismissing, dismissed chan struct{}

	coordinators map[*link.Conn]bool // those that have yet to give their result
	result       *link.Result
	// calls holds the identity of every coordinator so far, and resultOf that of the result's.
	calls    map[*link.Conn]call
	resultOf call
	// loaded says that the call that resumed from a checkpoint has succeeded.
	loaded bool
	// verdict is set when the supervisor itself ends the attempt.
	verdict  *record.Ending
	deadline time.Time // of the grace
	// unconfirmed is when a coordinator went without saying that its workers were dead.
	unconfirmed time.Time
	// unheard says that Slurm's controller could not be reached when the attempt had ended.
	unheard bool
}

// outcome is how the command itself ended.
type outcome struct {
	code int
	// ending is set where there is more to say than the code, and step names the step that it is about.
	ending *record.Ending
	step   string
	// aside says that launch train had no part in it.
	aside bool
}

// mark finds the attempt's processes.
func (a *attempt) mark() proc.Mark { return proc.Mark{Variable: "DISPATCH_ATTEMPT", Value: a.id} }

// edit changes the attempt's record.
func (a *attempt) edit(write func(func(*record.Job)), change func(*record.Attempt)) {
	write(func(job *record.Job) { change(&job.Attempts[len(job.Attempts)-1]) })
}

// attempt runs the command once. When it returns, none of the command's processes is alive on any node.
func (s *supervisor) attempt(ctx context.Context) *record.Ending {
	a := s.newAttempt()
	commandCtx, kill := context.WithCancel(ctx)
	defer kill()
	a.kill = kill
	out := a.run(commandCtx)
	a.setAside(out)
	a.confirmStop(ctx)

	// Only Slurm can tell a plain command that has finished from one that has saved for a preemption.
	asked := time.Now()
	silent := s.monitor.consult(ctx) != nil
	// Slurm's commands try for long enough to outlast a short cut.
	a.unheard = silent || time.Since(asked) > max(s.work.Recovery.Lease/2, 3*time.Second)
	if silent && !s.launches() && out.code == 0 {
		s.monitor.awaitController(ctx)
	}
	ending := a.judge(out, s.journal.read().Ending)
	if a.spoilsAllocation(ending) {
		s.monitor.end(ending)
	}
	dead := s.watch.lostNodes()
	s.journal.note(func(job *record.Job) {
		job.DeadSpares = append(slices.Clone(job.DeadSpares), slices.DeleteFunc(dead, func(node string) bool {
			return slices.Contains(a.nodes, node) || slices.Contains(job.DeadSpares, node)
		})...)
	})
	a.edit(s.journal.update, func(rec *record.Attempt) {
		rec.Ending, rec.Step = ending, out.step
		if result := a.result; result != nil {
			rec.Ranks, rec.Launch, rec.Loaded = result.Ranks, a.resultName(), a.loaded || out.aside && rec.Progress.ResumedFrom != nil
			if ending.Reason == result.Reason {
				rec.Rank, rec.Node = result.Rank, result.Node
			}
		}
		if len(ending.BadNodes) > 0 {
			rec.Node = cmp.Or(rec.Node, ending.BadNodes[0])
		}
	})
	return ending
}

func (s *supervisor) newAttempt() *attempt {
	job := s.journal.read()
	jobs := recovery.Settle(append(slices.Clone(s.earlier), job))
	earlier := recovery.Attempts(jobs)
	standing := recovery.Attempts(slices.DeleteFunc(jobs, func(j record.Job) bool { return j.Turn.Round < s.inputRound }))
	number := len(earlier) + 1
	a := &attempt{
		s: s, id: s.run.UnitID(s.key) + "." + strconv.Itoa(number), dir: s.run.AttemptDir(s.key, number),
		nodes: recovery.WorkNodes(s.work.Recovery, &job), number: number, standing: standing,
		stopping: make(chan struct{}), coordinators: map[*link.Conn]bool{}, calls: map[*link.Conn]call{},
		dismissing: make(chan struct{}), dismissed: make(chan struct{}),
	}
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		s.warn("attempt %d keeps no logs of its own: %v", number, err)
	}
	// A retry tries the newest checkpoint again, since the user may have mended what failed.
	avoid, avoided := recovery.Fallback(recovery.Attempts(recovery.Settle(s.history())))
	if avoided != nil {
		s.output.Printf("two attempts died early after resuming from %s; falling back to the checkpoint before it", avoided.Path)
	}
	a.brief = link.Brief{
		Config: s.work.Launch, Values: s.values, Nodes: a.nodes, Restarts: len(earlier), Dir: a.dir, Avoid: avoid,
		OwnSince: recovery.OwnSince(earlier), Wrap: s.wrapping.Argv, Srun: s.wrapping.Srun,
		Worked: recovery.Worked(earlier), Saved: recovery.Saved(earlier),
	}
	a.session = s.session.With("DISPATCH_ATTEMPT="+a.id, "DISPATCH_NODES="+strings.Join(a.nodes, ","))
	var doneFile string
	if doneFile, a.oldDoneFile = a.doneFile(); a.oldDoneFile != nil && number == 1 {
		s.warn("%s (recovery.doneFile) exists already, so exit 0 will count as finished; remove it if it is an earlier run's", doneFile)
	}
	s.output.Flush()
	position, _ := s.output.Places()
	s.output.Printf("attempt %d of %s starts in Slurm job %s on %s", number, s.run.UnitID(s.key), s.id, summarize(a.nodes))
	s.journal.update(func(job *record.Job) {
		job.Phase = "running"
		job.Attempts = append(job.Attempts, record.Attempt{
			Number: number, ID: a.id, Nodes: a.nodes, Start: time.Now(), OutputOffset: position.Offset, Avoided: avoided,
		})
	})
	return a
}

func summarize(nodes []string) string {
	if len(nodes) > 8 {
		return fmt.Sprintf("%s and %d more nodes", strings.Join(nodes[:4], ", "), len(nodes)-4)
	}
	return strings.Join(nodes, ", ")
}

// run starts the command, and serves it until it has ended.
func (a *attempt) run(ctx context.Context) outcome {
	s := a.s
	links, err := listen(ctx)
	if err == nil {
		a.relay, err = s.output.Relay()
	}
	if err == nil {
		err = a.hideSpares()
	}
	if err != nil {
		return outcome{ending: badConfig(err)}
	}
	a.session = a.session.With(link.AddressVariable + "=" + links.address)
	s.signalled.Store(nil)
	s.watch.begin(a)
	// A signal from before the attempt would kill a program that has yet to set its handler.
	for len(s.monitor.forwarded) > 0 {
		<-s.monitor.forwarded
	}
	done := make(chan outcome, 1)
	go func() { done <- a.command(ctx) }()

	started := time.Now()
	ticker := time.NewTicker(min(time.Second, cmp.Or(s.work.Recovery.HangTimeout/10, time.Second)))
	defer ticker.Stop()
	var graceOver <-chan time.Time
	dismissing, dismissed := a.dismissing, a.dismissed
	for out := (*outcome)(nil); ; {
		if dismissing == nil && dismissed != nil && len(a.coordinators) == 0 {
			close(dismissed)
			dismissed = nil
		}
		// A coordinator's last words can arrive after its exit.
		if out != nil && (len(a.coordinators) == 0 || ctx.Err() != nil) {
			return *out
		}
		select {
		case ended := <-done:
			out = &ended
			if !a.isStopping() {
				graceOver = time.After(2 * time.Second)
			}
		case event := <-links.events:
			a.onLink(event)
			started = time.Now() // silence under a launcher is the launcher's to judge
			if a.isStopping() && len(a.coordinators) == 0 && len(s.work.Steps) > 0 {
				graceOver = time.After(time.Until(a.deadline))
			}
		case <-dismissing:
			dismissing = nil
			for conn := range a.coordinators {
				_ = conn.Send(link.Order{}) // one that has gone is noticed by its reader
			}
		case i := <-s.monitor.interruptions:
			a.interrupt(ctx, i)
			// A coordinator keeps the grace itself, and then waits for its agents' word.
			graceOver = time.After(time.Until(a.deadline))
			if len(a.coordinators) > 0 {
				graceOver = time.After(time.Until(a.deadline) + s.work.Recovery.Lease + 10*time.Second)
			}
		case <-graceOver:
			a.kill()
		case sig := <-s.monitor.forwarded:
			// The job's own --signal, or scancel -b -s, is meant for the user's program.
			if len(a.coordinators) == 0 && !s.launches() {
				s.signalled.Store(&sighting{unix.SignalName(sig.(syscall.Signal)), time.Now()})
				a.mark().Signal(sig.(syscall.Signal))
			}
		case node := <-s.watch.lost:
			if slices.Contains(a.nodes, node) && len(a.coordinators) == 0 && !s.launches() {
				a.end(ending(record.NodeLost, exit.Interrupted, "node %s was silent for %s", node, s.work.Recovery.Lease))
			}
		case <-ticker.C:
			a.checkHang(started)
		}
	}
}

func (a *attempt) isStopping() bool { return !a.deadline.IsZero() }

// end kills the command for a reason of the supervisor's own.
func (a *attempt) end(verdict *record.Ending) {
	a.verdict = cmp.Or(a.verdict, verdict)
	a.kill()
}

func (a *attempt) checkHang(started time.Time) {
	last := a.relay.LastOutput()
	if a.s.launches() || len(a.coordinators) > 0 {
		return
	}
	a.edit(a.s.journal.note, func(rec *record.Attempt) { rec.Progress.LastOutput = last })
	if timeout := a.s.work.Recovery.HangTimeout; timeout > 0 && min(time.Since(last), time.Since(started)) > timeout && !a.isStopping() {
		a.end(ending(record.Hung, exit.Interrupted, "the command printed nothing for %s (recovery.hangTimeout)", timeout))
	}
}

// interrupt gives every program the save signal once: from its launcher, from Slurm, or from here.
func (a *attempt) interrupt(ctx context.Context, i interruption) {
	first := !a.isStopping()
	if deadline := time.Now().Add(i.grace); first || deadline.Before(a.deadline) {
		a.deadline = deadline
	}
	name := a.s.work.Signal.Name
	if first {
		a.stepsOwed = i.grace > 0 && !i.ending && (name != "TERM" || !i.stepsTold)
		close(a.stopping)
		a.s.journal.update(func(job *record.Job) { job.Phase = "stopping" })
	}
	for conn := range a.coordinators {
		_ = conn.Send(link.Order{Grace: i.grace, Delivered: i.ending}) // one that has gone is noticed by its reader
	}
	if !first || i.grace == 0 {
		return
	}
	training := len(a.coordinators) > 0
	if !training && a.s.launches() && a.result == nil { // no worker has started
		a.kill()
		return
	}
	if cause := a.s.journal.read().Ending; cause != nil && !training {
		a.s.output.Printf("%s; the command has %s after SIG%s", cause.Message, i.grace.Round(time.Second), name)
	}
	// When it ends a job, Slurm sends TERM to the batch step's children too, except under proctrack/cgroup.
	if !training && (name != "TERM" || !i.ending || a.s.round.Site.Proctrack == "cgroup") {
		for _, script := range a.mark().Signal(unix.SignalNum("SIG" + name)) {
			a.s.output.Printf("%s has no trap for SIG%s, so any lines after its program will run; to stop it there, give it: trap 'exit 75' %[2]s", script, name)
		}
	}
	if a.stepsOwed {
		// The agents' step is the coordinator's to signal, and a server must be there while its clients save.
		go a.signalSteps(ctx, func(step plan.Step) bool { return !step.Background }, !training)
	}
}

// confirmStop returns when none of the attempt's processes can be alive, after what is left of any grace.
func (a *attempt) confirmStop(ctx context.Context) {
	s := a.s
	if len(a.coordinators) > 0 {
		a.unconfirmed = time.Now()
	}
	// The launcher's result vouches for its workers, and it starts nothing else.
	if !s.launches() || a.result == nil {
		// A shell may have ended while the programs that it put in the background are still saving.
		for time.Now().Before(a.deadline) && a.verdict == nil && !s.launches() && a.mark().Alive() {
			select {
			case i := <-s.monitor.interruptions:
				a.interrupt(ctx, i)
			case <-time.After(100 * time.Millisecond):
			}
		}
		if !s.killAll(ctx, a.mark()) {
			a.verdict = ending(record.NodeLost, exit.Interrupted, "processes on node %s cannot be killed", s.journal.read().Nodes[0])
		}
	}
	if lost := s.watch.end(ctx, a); len(lost) > 0 && !s.launches() && (a.verdict == nil || a.verdict.Reason == record.NodeLost) {
		a.verdict = ending(record.NodeLost, exit.Interrupted, "node %s was silent for %s", strings.Join(lost, ", "), s.work.Recovery.Lease)
		a.verdict.BadNodes = lost
	}
	if lease := s.work.Recovery.Lease; !a.unconfirmed.IsZero() {
		s.output.Printf("the launcher did not say that its workers had stopped; waiting %s for their lease to run out", lease)
		time.Sleep(time.Until(a.unconfirmed.Add(lease + leaseMargin(lease))))
	}
	if a.relay != nil && s.launches() {
		a.relay.Close(20 * time.Millisecond) // its srun may hold the pipe for a while
	} else if a.relay != nil {
		a.relay.Close(5 * time.Second)
	}
}
