package supervisor

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// A fault is dealt to the job that is running. length is how long it lasts, if it is one that passes.
type fault struct {
	name string
	deal func(j *simJob, length time.Duration)
}

type plannedFault struct {
	fault
	at, length time.Duration
}

// planFaults often puts a fault just behind the one before, since that is where the races are.
func planFaults(r *rand.Rand, span time.Duration) (planned []plannedFault) {
	var at time.Duration
	for range r.IntN(7) {
		at += 1 + time.Duration(r.Int64N(int64(pick(r, 300*time.Millisecond, 5*time.Second, 30*time.Second, span))))
		length := 1 + time.Duration(r.Int64N(int64(pick(r, 10*time.Second, 90*time.Second))))
		planned = append(planned, plannedFault{pick(r, faults...), at, length})
	}
	return planned
}

func (s *sim) deal(f plannedFault) {
	i := slices.IndexFunc(s.jobs, func(j *simJob) bool { return j.State == "RUNNING" })
	if i >= 0 {
		s.note("FAULT: %s (job %s, %s)", f.name, s.jobs[i].ID, f.length.Round(time.Second))
		f.deal(s.jobs[i], f.length)
	}
}

// toWorkers makes a fault that needs a working attempt.
func toWorkers(name string, cause record.Reason, deal func(t *simTask)) fault {
	return fault{name, func(j *simJob, _ time.Duration) {
		if t := j.task; t != nil && t.alive && (t.launched || j.s.kind == plainCommand) {
			t.causes = append(t.causes, cause)
			deal(t)
		}
	}}
}

// bySlurm makes a fault that needs the controller.
func bySlurm(name string, deal func(j *simJob)) fault {
	return fault{name, func(j *simJob, _ time.Duration) {
		if !time.Now().Before(j.s.cluster.downUntil) {
			deal(j)
		}
	}}
}

func extend(until *time.Time, length time.Duration) { *until = latest(*until, time.Now().Add(length)) }

var crash = toWorkers("a worker crashes", record.WorkerFailed, func(t *simTask) { t.end(record.WorkerFailed, 1) })

var faults = slices.Concat([]fault{
	crash, crash, crash,
	toWorkers("the workers hang", record.Hung, func(t *simTask) {
		t.hang()
		if timeout := t.j.s.work.Recovery.HangTimeout; timeout > 0 {
			t.endByLauncher(timeout, record.Hung)
		}
	}),
	toWorkers("the launcher is killed", record.WorkerFailed, func(t *simTask) { t.killed() }),
	{"the program fails at its start for a while", func(j *simJob, length time.Duration) { extend(&j.s.outageUntil, length) }},
	{"the program fails on one node", func(j *simJob, _ time.Duration) { j.s.badNode = j.nodes[len(j.nodes)/2] }},
	{"suspension", (*simJob).suspend},
	{"the supervisor is killed", func(j *simJob, _ time.Duration) {
		if j.alive {
			j.causes = append(j.causes, record.SupervisorLost)
			j.killSupervisor()
			j.batchStepEnded(137)
		}
	}},
	{"a node loses power", func(j *simJob, _ time.Duration) { j.losePower(j.nodes[len(j.nodes)-1]) }},
	{"a node loses power", func(j *simJob, _ time.Duration) { j.losePower(j.nodes[len(j.nodes)/2]) }},
	{"the batch node loses power", func(j *simJob, _ time.Duration) { j.losePower(j.nodes[0]) }},
	{"the batch node's network is cut", func(j *simJob, length time.Duration) { j.cut(length) }},
	{"the batch node is cut off from the disk too", func(j *simJob, length time.Duration) {
		j.cut(length)
		extend(&j.disklessUntil, length)
	}},
	{"the controller is away", func(j *simJob, length time.Duration) { extend(&j.s.cluster.downUntil, length) }},
	{"the disk hangs", func(j *simJob, length time.Duration) { extend(&j.s.store.hangsUntil, length) }},
	{"the disk is full", func(j *simJob, length time.Duration) { extend(&j.s.store.fullUntil, length) }},
	{"sbatch is refused", func(j *simJob, length time.Duration) { extend(&j.s.cluster.refusesUntil, 3*length) }},
	{"sbatch will time out", func(j *simJob, _ time.Duration) { j.s.cluster.timeOuts++ }},
	bySlurm("USR1 to the batch step", func(j *simJob) { j.signal(syscall.SIGUSR1) }),
	bySlurm("preemption", (*simJob).preempt),
	bySlurm("preemption", (*simJob).preempt),
	bySlurm("the time limit is moved", func(j *simJob) {
		if j.PreemptTime.IsZero() {
			j.End = time.Now().Add(j.s.upTo(3*time.Minute, "new limit"))
			j.causes = append(j.causes, record.TimeLimit)
			j.watchLimit()
		}
	}),
	bySlurm("scancel", func(j *simJob) {
		j.s.cancel()
		j.terminate("CANCELLED", "", record.Cancelled)
	}),
	bySlurm("scancel -u", func(j *simJob) { j.s.cancelAll() }),
	{"dispatch cancel", func(j *simJob, _ time.Duration) {
		s := j.s
		s.cancel()
		s.store.marked = true
		if !time.Now().Before(s.cluster.downUntil) {
			s.after(s.upTo(time.Second, "scancel"), s.cancelAll)
		}
	}},
}, siteFaults, steeringFaults)

func (s *sim) cancel() {
	if s.cancelled.IsZero() {
		s.cancelled = time.Now()
	}
}

func (s *sim) cancelAll() {
	s.cancel()
	for _, j := range slices.Backward(s.jobs) {
		j.terminate("CANCELLED", "", record.Cancelled)
	}
}

func (j *simJob) preempt() {
	s := j.s
	if !j.PreemptTime.IsZero() {
		return
	}
	j.PreemptTime, j.End = time.Now(), time.Now().Add(s.graceTime)
	j.causes = append(j.causes, record.Preempted)
	if s.graceTime > 0 && j.reachable() {
		j.signalSteps()
	}
	s.byController(s.graceTime, func() {
		if j.Running() {
			j.PreemptTime = time.Now()
			j.terminate("PREEMPTED", "", record.Preempted)
		}
	})
}

func (j *simJob) losePower(node string) {
	s, policy := j.s, j.s.work.Recovery
	if slices.Contains(j.deadNodes, node) {
		return
	}
	j.deadNodes, j.causes = append(j.deadNodes, node), append(j.causes, record.NodeLost)
	// A job with spares has --no-kill, and then a watcher ends it when its batch node dies.
	if batch := node == j.nodes[0]; batch || !policy.OutlivesNodes() {
		s.byController(s.slurmdTimeout, func() {
			j.terminate("NODE_FAIL", "NodeDown", record.NodeLost)
			if batch {
				j.finish()
			}
		})
	}
	if node == j.nodes[0] {
		j.killSupervisor()
		outlived := time.Now().Add(watch.Outlived(policy.Lease))
		s.byController(policy.Lease+watch.Margin(policy.Lease)+s.upTo(8*time.Second, "guard"), func() { j.guard(outlived) })
		return
	}
	if j.task != nil && j.task.alive {
		j.task.loseNode(node)
	}
	s.after(policy.Lease+watch.Margin(policy.Lease), func() {
		if j.alive && j.worked && slices.Contains(watch.Nodes(&s.work, j.nodes), node) {
			j.post(event.NodeLost{Node: node})
		} else if !j.worked && s.kind == plainCommand {
			j.causes = append(j.causes, record.Hung) // its watcher never starts, and the command waits for it
		}
	})
}

// guard is what a watcher on another node does when the batch node has died. By outlived, every lease has run out.
func (j *simJob) guard(outlived time.Time) {
	s, recorded := j.s, j.s.store.records[j.turn]
	watched := j.worked && len(j.nodes) > 1 && !slices.Contains(j.deadNodes, j.nodes[1])
	if !watched || j.State != "RUNNING" || recorded.Standby == nil || recorded.Standby.Job == "" {
		return
	}
	s.note("a watcher ends job %s", j.ID)
	recorded.Lost = &record.Lost{Node: j.nodes[0], By: j.nodes[1], Time: time.Now()}
	s.after(max(time.Until(outlived), 0), func() {
		lost := *recorded.Lost
		lost.WorkersStopped = !s.work.Recovery.OutlivesNodes()
		recorded.Lost = &lost
	})
	s.job(recorded.Standby.Job).behind = nil
	j.terminate("CANCELLED", "", record.NodeLost)
	s.schedule()
}

// suspend stops the supervisor's loop and the training, as gang scheduling does, and leaves a PreemptTime behind.
func (j *simJob) suspend(length time.Duration) {
	s, t := j.s, j.task
	if t == nil || !t.working() || !j.alive || !j.PreemptTime.IsZero() || len(s.faults) > 1 {
		return // the model has no other fault for a job that stands still
	}
	j.State, j.PreemptTime, j.End = "SUSPENDED", time.Now(), j.End.Add(length)
	j.watchLimit()
	j.signal(syscall.SIGTSTP)
	j.onLoop(func() { j.spend(length) })
	t.hang()
	done := t.done()
	s.after(length, func() {
		j.State, t.stuck, t.stuckAt, t.from, t.since = "RUNNING", false, time.Time{}, done, time.Now()
		t.work()
	})
}

// cut parts the batch node from Slurm, which starts the standby if that lasts. The node's workers go on.
func (j *simJob) cut(length time.Duration) {
	extend(&j.offlineUntil, length)
	j.s.byController(j.s.slurmdTimeout, func() {
		if j.offline() {
			j.terminate("NODE_FAIL", "NodeDown", record.NodeLost)
			j.finish()
			// When the node registers again, Slurm kills what it has written off.
			j.s.byController(length+20*time.Minute, func() { j.killSupervisor(); j.s.checkOver() })
		}
	})
}
