package supervisor

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/adapter/internal/supervisor/workspace"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/link"
)

// simNodes implements nodes for one job.
type simNodes struct{ *simJob }

func (n simNodes) Occupy(context.Context, <-chan struct{}) { n.s.locked(func() { n.worked = true }) }

func (simNodes) SetPolicy(plan.Recovery) {}

func (n simNodes) SetUp(ctx context.Context) *record.Ending {
	select {
	case <-time.After(n.s.upTo(5*time.Second, "setup")):
		return nil
	case <-ctx.Done():
		n.spend(n.s.upTo(time.Millisecond, "killed setup"))
		return record.NewEnding(record.SetupFailed, 137, "setup was killed")
	}
}

func (n simNodes) SetUpNodes(context.Context, []string) *workspace.NodeFailure {
	if n.request("nodeSetup", func() {}) != nil {
		return &workspace.NodeFailure{Ending: record.NewEnding(record.SetupFailed, 1, "srun could not reach the controller"), RetryFor: 10 * time.Minute}
	}
	return nil
}

func (n simNodes) Teardown(context.Context, record.Ending, bool) func() {
	return func() { n.spend(n.s.upTo(3*time.Second, "teardown")) }
}

func (simNodes) ReturnOutputs(context.Context) {}

func (simNodes) Vacate() {}

func (n simNodes) Open(ctx context.Context, attempt task.Attempt) task.Task {
	n.spend(n.s.upTo(5*time.Millisecond, "open"))
	t := &simTask{j: n.simJob, Attempt: attempt, ctx: ctx, exit: make(chan recovery.Exit, 1), admitted: make(chan bool, 1)}
	n.s.locked(func() { n.task, n.s.attempts = t, append(n.s.attempts, t) })
	return t
}

// simTask is a training program that resumes from its newest save and saves on TERM, under a launcher or not.
// It implements [task.Task] and [event.Launcher].
type simTask struct {
	j *simJob
	task.Attempt
	ctx      context.Context
	exit     chan recovery.Exit
	admitted chan bool

	// alive says that workers exist, and stuck that they do nothing.
	alive, stuck, saving bool
	// launched says that its launcher is connected.
	launched bool
	// It began to work at since, with from behind it.
	since    time.Time
	from     time.Duration
	stuckAt  time.Time
	progress link.Progress
	saves    int // calls of Save
	finished bool
	failedOn string
	spells   int // calls of work
	// causes are all that has happened to it, and so the reasons that may be recorded for it.
	causes []record.Reason
}

func (t *simTask) Run() recovery.Exit {
	s, j := t.j.s, t.j
	defer context.AfterFunc(t.ctx, func() { s.after(s.upTo(100*time.Millisecond, "kill"), t.killed) })()
	if s.kind == stepsWithLauncher && !slices.Contains(t.DoneSteps, "prepare") {
		j.spend(s.upTo(2*time.Second, "prepare"))
		if t.ask(event.WasStopped) {
			return recovery.Exit{Code: 75, Failure: recovery.Interruption(record.Interrupted, "the steps were stopped")}
		}
		t.ask(event.RecordSuccess)
	}
	if t.ctx.Err() != nil {
		return recovery.Exit{Code: 137}
	}
	if s.kind != plainCommand {
		j.spend(s.upTo(100*time.Millisecond, "join"))
		j.post(event.LauncherJoined{Attempt: t.Number, Launcher: t})
		if !receive(j, t.admitted) {
			return recovery.Exit{Code: 64}
		}
		j.spend(s.upTo(time.Millisecond, "brief"))
	}
	s.locked(t.startWorkers)
	return receive(j, t.exit)
}

// receive never returns if the supervisor is killed first.
func receive[T any](j *simJob, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-j.dead:
		j.spend(time.Hour)
	}
	return value
}

func (t *simTask) ask(request event.StepRequest) bool {
	answer := make(chan bool, 1)
	t.j.post(event.StepsAsked{Request: request, Step: "prepare", Answer: answer})
	return receive(t.j, answer)
}

func (t *simTask) startWorkers() {
	s := t.j.s
	t.launched = s.kind != plainCommand
	if t.saving || t.ctx.Err() != nil || !t.j.alive || t.j.FailedProlog != nil {
		t.end(record.Interrupted, 75)
		return
	}
	s.checkStart(t)
	s.note("attempt %d starts from %s", t.Number, s.saved)
	t.alive, t.since, t.from = true, time.Now(), s.saved
	t.progress.Started = t.since
	if s.saved > 0 {
		t.progress.ResumedFrom = new(s.checkpoint())
	}
	t.postOwnSaves(event.SaveChosen{Attempt: t.Number, Resolution: checkpoint.Resolution{Checkpoint: t.progress.ResumedFrom}, Started: t.since})
	t.report(nil)
	if hasBadNode := slices.Contains(t.Brief.Nodes, s.badNode); hasBadNode || time.Now().Before(s.outageUntil) {
		t.causes = append(t.causes, record.WorkerFailed)
		if hasBadNode {
			t.failedOn = s.badNode
		}
		t.end(record.WorkerFailed, 1)
		return
	}
	t.work()
	for _, node := range t.j.deadNodes {
		t.loseNode(node)
	}
}

func (s *sim) checkpoint() link.Checkpoint {
	return link.Checkpoint{Path: fmt.Sprint("save-", s.saved), Step: s.saved.Milliseconds(), Time: s.savedAt}
}

func (t *simTask) done() time.Duration { return t.from + time.Since(t.since) }

func (t *simTask) working() bool { return t.alive && !t.stuck && !t.saving }

// work goes on until the next save, or to the end.
func (t *simTask) work() {
	t.spells++
	s, spell := t.j.s, t.spells
	s.after(min(s.saveEvery, s.needed-t.done()), func() {
		switch {
		case !t.working() || spell != t.spells:
		case t.done() >= s.needed:
			t.finished = true
			t.end(record.Succeeded, 0)
		default:
			t.save()
			t.work()
		}
	})
}

func (t *simTask) save() {
	s := t.j.s
	s.saved, s.savedAt = min(t.done(), s.needed-time.Second), time.Now()
	t.progress.Published = append(slices.Clip(t.progress.Published), s.checkpoint())
	t.postOwnSaves(event.SavesPublished{Attempt: t.Number, Update: checkpoint.Update{Published: []link.Checkpoint{s.checkpoint()}}})
	t.report(nil)
}

// postOwnSaves speaks for a plain command that has a checkpoint section.
func (t *simTask) postOwnSaves(e event.Event) {
	if s := t.j.s; s.kind == plainCommand && s.work.Recovery.Checkpoints && t.j.alive {
		t.j.post(e)
	}
}

func (t *simTask) report(result *link.Result) {
	if t.launched && t.j.alive {
		t.j.post(event.LauncherReported{Launcher: t, Report: link.Report{Progress: t.progress, Result: result}})
	}
}

func (t *simTask) die() {
	if t.alive {
		t.alive = false
		t.j.s.note("attempt %d has no workers any more", t.Number)
		t.j.s.checkOver()
	}
}

func (t *simTask) exitWith(code int) {
	select {
	case t.exit <- recovery.Exit{Code: code}:
	default:
	}
}

// end is the workers' end. The launcher's result and the command's exit may arrive in either order.
func (t *simTask) end(reason record.Reason, code int, badNodes ...string) {
	s := t.j.s
	t.die()
	s.after(s.upTo(20*time.Millisecond, "exit"), func() { t.exitWith(code) })
	s.after(s.upTo(20*time.Millisecond, "result"), func() {
		t.report(&link.Result{
			Reason: reason, ExitCode: code, Message: "the launcher says " + string(reason), BadNodes: badNodes,
			Node: t.failedOn, Alone: t.failedOn != "" && t.failedOn == t.Brief.Suspect,
		})
		t.launched = false
	})
}

// saveAndStop is the program's answer to TERM. A plain command then exits 0, as if it had finished.
func (t *simTask) saveAndStop() {
	s, works := t.j.s, t.working()
	if t.saving = true; !works {
		return
	}
	s.after(s.saveTime, func() {
		if !t.alive || t.stuck {
			return
		}
		t.save()
		t.end(record.Interrupted, map[bool]int{true: 75}[t.launched])
	})
}

func (t *simTask) termFromSlurm() {
	if !t.alive {
		return
	}
	if t.launched {
		t.progress.Interrupted = true
		t.report(nil)
	} else if len(watch.Nodes(&t.j.s.work, t.j.nodes)) > 0 {
		t.j.post(event.StepsSignalled{Name: "SIGTERM"})
	}
	t.saveAndStop()
}

// killed is the end of the task's context. A launcher that is killed leaves its workers to their lease.
func (t *simTask) killed() {
	if t.launched {
		t.loseLauncher()
	} else if t.j.alive {
		t.die()
		t.exitWith(137)
	}
}

func (t *simTask) loseLauncher() {
	s := t.j.s
	if t.j.alive {
		t.j.post(event.LauncherLeft{Launcher: t})
	}
	t.launched, t.stuck = false, true
	s.after(s.upTo(20*time.Millisecond, "exit"), func() { t.exitWith(137) })
	s.after(s.upTo(s.work.Recovery.Lease, "lease"), t.die)
}

// orphan is the supervisor's death. Workers on other nodes live on until their lease runs out.
func (t *simTask) orphan() {
	s := t.j.s
	t.launched, t.stuck = false, true
	s.after(s.upTo(s.work.Recovery.Lease, "orphan"), t.die)
}

func (t *simTask) hang() {
	if !t.stuck {
		t.stuck, t.stuckAt = true, time.Now()
	}
}

// endByLauncher has the launcher, if there is one, find a fault after a while.
func (t *simTask) endByLauncher(after time.Duration, reason record.Reason, badNodes ...string) {
	t.j.s.after(after, func() {
		if t.alive && t.launched {
			t.end(reason, 75, badNodes...)
		}
	})
}

func (t *simTask) loseNode(node string) {
	if slices.Contains(t.Brief.Nodes, node) {
		t.hang()
		t.endByLauncher(t.j.s.work.Recovery.Lease, record.NodeLost, node)
	}
}

func (t *simTask) Save(stop task.Stop) {
	s := t.j.s
	t.j.spend(s.upTo(50*time.Millisecond, "save"))
	s.locked(func() {
		if t.saves++; t.saves > 1 {
			s.violate("attempt %d was sent the save signal twice", t.Number)
		}
		if s.kind == plainCommand && !stop.Forwarded {
			t.saveAndStop()
		}
	})
}

func (t *simTask) Forward(signal syscall.Signal) {
	t.j.s.locked(func() { t.j.s.note("attempt %d gets signal %d", t.Number, signal) })
}

func (t *simTask) LastOutput() (last time.Time) {
	t.j.s.locked(func() {
		if last = t.stuckAt; t.alive && last.IsZero() {
			last = time.Now()
		}
	})
	return last
}

// Confirm kills a plain command's processes, and waits for its watchers as the real task does. It cannot reach a
// launcher's workers.
func (t *simTask) Confirm(bool) recovery.Remains {
	s := t.j.s
	t.j.spend(s.upTo(50*time.Millisecond, "confirm"))
	if s.kind == plainCommand {
		s.locked(t.die)
	}
	return recovery.Remains{}
}

func (t *simTask) DoneFile() recovery.DoneFile { return recovery.DoneFile{} }

func (t *simTask) Admit([]int) { t.admitted <- true }

func (t *simTask) Refuse() { t.admitted <- false }

func (t *simTask) Order(order link.Order) {
	s := t.j.s
	s.after(s.upTo(10*time.Millisecond, "order"), func() {
		t.saveAndStop()
		t.endByLauncher(order.Grace, record.Interrupted)
	})
}
