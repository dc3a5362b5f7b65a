package supervisor

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const minJobAge = 300 * time.Second

// simCluster is the state of the controller.
type simCluster struct {
	downUntil, refusesUntil time.Time
	// timeOuts is how many more submissions succeed without saying so.
	timeOuts int
	// prologFailures is how many more jobs meet a Prolog that fails.
	prologFailures int
}

// simJob is a Slurm job, and its supervisor's process.
type simJob struct {
	s *sim
	slurm.Job
	simRequeue
	turn  record.Turn
	nodes []string
	// change is the latest that it was queued with.
	change int
	// behind is the job that it waits for, or nil.
	behind *simJob
	// scheduled says that it has only the queue left to wait for.
	scheduled bool
	// finalState is hidden while the job is COMPLETING.
	finalState string
	// causes are all that the model has done to the job, and so the reasons that may be recorded for it.
	causes []record.Reason

	// alive is about the supervisor. dead is closed when it is not, so that its calls never return.
	alive  bool
	dead   chan struct{}
	events chan event.Event
	post   event.Post
	// exited says that the supervisor came to its end by itself.
	exited   bool
	exitedAt time.Time
	// termed is when it was first sent TERM.
	termed time.Time
	// Until these times its node reaches neither Slurm nor other nodes, and no disk.
	offlineUntil, disklessUntil time.Time
	deadNodes                   []string
	worked                      bool
	questions                   int
	task                        *simTask // the latest
}

func (j *simJob) offline() bool { return time.Now().Before(j.offlineUntil) }

func (j *simJob) reachable() bool { return !j.offline() && !slices.Contains(j.deadNodes, j.nodes[0]) }

func (s *sim) submit(turn record.Turn, behind *simJob) *simJob {
	j := &simJob{s: s, turn: turn, behind: behind, change: s.steering.change, dead: make(chan struct{})}
	j.ID, j.State, j.ticket = strconv.Itoa(len(s.jobs)+1), "PENDING", turn
	s.jobs = append(s.jobs, j)
	s.note("job %s is queued", j.ID)
	s.schedule()
	return j
}

// byController does something later, and later still if the controller is away then.
func (s *sim) byController(d time.Duration, do func()) {
	s.after(d, func() {
		if wait := time.Until(s.cluster.downUntil); wait > 0 {
			s.byController(wait+d%time.Second, do)
		} else {
			do()
		}
	})
}

func (s *sim) schedule() {
	for _, j := range s.jobs {
		if j.Pending() && !j.scheduled && (j.behind == nil || j.behind.cleared()) {
			wait := s.upTo(s.queueWait, "queue"+j.ID)
			if j.ID == "1" {
				wait %= time.Second
			}
			j.scheduled = true
			s.byController(wait, j.start)
		}
	}
	s.checkOver()
}

func (j *simJob) start() {
	s := j.s
	if !j.Pending() {
		return
	}
	for i := range s.sizeOf(j) {
		j.nodes = append(j.nodes, fmt.Sprintf("j%sn%d", j.ID, i))
	}
	j.State, j.Start, j.End = "RUNNING", time.Now(), time.Now().Add(s.timeLimit)
	s.note("job %s starts", j.ID)
	if j.Restarts > 0 {
		j.turn = recovery.TurnAfterRequeue(j.ticket, j.ID, s.store.jobs())
	}
	j.watchLimit()
	j.meetProlog()
	j.startSupervisor()
}

// watchLimit ends the job some time after its limit, as Slurm does.
func (j *simJob) watchLimit() {
	end := j.End
	j.s.byController(time.Until(end)+j.s.upTo(30*time.Second, "limit"), func() {
		if j.End.Equal(end) {
			j.terminate("TIMEOUT", "TimeLimit", record.TimeLimit)
		}
	})
}

func (j *simJob) startSupervisor() {
	s := j.s
	ctx, cancel := context.WithCancel(context.Background())
	events, dead := make(chan event.Event, 1024), j.dead
	j.alive, j.events = true, events
	j.post = func(e event.Event) { events <- e }
	l := newLoop(record.Job{Turn: j.turn, SlurmJob: j.ID, Restarts: j.Restarts, Nodes: j.nodes}, events, &world{
		ctx: ctx, post: j.post, work: &s.work, runID: "run", unitID: "unit", outdated: j.outdated(), pace: s.pace,
		logf:  func(format string, args ...any) { s.locked(func() { s.note("job "+j.ID+" says: "+format, args...) }) },
		own:   recovery.OwnJob{ID: j.ID, Signal: s.work.Signal, KillWait: s.killWait, Restarts: j.Restarts, Requeueable: j.Restarts > 0},
		slurm: simSlurm{j}, disk: simDisk{j}, nodes: simNodes{j},
	})
	l.inform(simAudience{j}, s.mail())
	l.evaluations.evaluator = func() evaluator { return simEvaluator{j} }
	go func() {
		defer func() { <-dead; cancel() }()
		code, err := l.run()
		s.locked(func() {
			if j.alive {
				s.note("job %s exits %d (%v)", j.ID, code, err)
				j.exited, j.exitedAt = true, time.Now()
				j.killSupervisor()
				j.batchStepEnded(code)
			}
		})
	}()
}

// onLoop is an event that runs a function on the loop's goroutine, as the only way to pause or end that from outside.
type onLoop struct {
	event.Launcher
	do func()
}

func (o onLoop) Refuse() { o.do() }

func (j *simJob) onLoop(do func()) { j.post(event.LauncherJoined{Launcher: &onLoop{do: do}}) }

func (j *simJob) killSupervisor() {
	if !j.alive {
		return
	}
	j.alive = false
	close(j.dead)
	j.onLoop(runtime.Goexit)
	if j.task != nil {
		j.task.orphan()
	}
}

// batchStepEnded tells Slurm, if the node can.
func (j *simJob) batchStepEnded(code int) {
	j.s.byController(j.s.upTo(time.Second, "ended")+max(time.Until(j.offlineUntil), 0), func() {
		if j.State == "RUNNING" {
			j.State, j.finalState, j.End = "COMPLETING", map[bool]string{true: "COMPLETED", false: "FAILED"}[code == 0], time.Now()
		}
		if len(j.deadNodes) == 0 {
			j.finish()
		} else {
			j.s.byController(j.s.slurmdTimeout, j.finish)
		}
	})
	j.s.checkOver()
}

// terminate is Slurm's ending of a job: TERM, and KILL after KillWait.
func (j *simJob) terminate(state, reason string, cause record.Reason) {
	s := j.s
	if j.Pending() {
		s.note("job %s is %s in the queue", j.ID, state)
		j.State, j.End = state, time.Now()
		s.schedule()
	}
	if !j.Running() || j.requeuedBySlurm(state, cause) {
		return
	}
	s.note("Slurm ends job %s as %s", j.ID, state)
	j.State, j.Reason, j.finalState, j.End = "COMPLETING", reason, state, time.Now()
	j.causes = append(j.causes, cause)
	if !j.reachable() {
		// Slurm cannot signal the node, and writes it off.
		s.byController(s.upTo(s.slurmdTimeout, "write off"), j.finish)
		return
	}
	s.after(s.upTo(50*time.Millisecond, "term"), func() {
		j.termed = time.Now()
		j.signal(syscall.SIGTERM)
	})
	s.after(s.upTo(50*time.Millisecond, "term steps"), j.signalSteps)
	s.after(s.killWait, func() {
		if j.alive {
			s.note("job %s gets KILL", j.ID)
			j.killSupervisor()
			j.batchStepEnded(137)
		}
	})
}

func (j *simJob) signal(signal syscall.Signal) {
	if j.alive {
		j.post(event.Signalled{Signal: signal})
	}
}

func (j *simJob) signalSteps() {
	if j.alive && j.task != nil {
		j.task.termFromSlurm()
	}
}

func (j *simJob) finish() {
	if j.Completing() {
		j.State = j.finalState
		j.s.note("job %s is %s", j.ID, j.State)
		j.s.schedule()
	}
}

// report is what Slurm says of a job, or nil once it has forgotten it.
func (j *simJob) report(accounting bool) *slurm.Job {
	if j.Ended() && time.Since(j.End) > minJobAge && !accounting {
		return nil
	}
	report := j.Job
	if j.former != nil && j.former.Completing() {
		report.State = "COMPLETING"
	}
	return &report
}

// spend lets time pass in a call of the supervisor's. If that is killed meanwhile, the call never returns.
func (j *simJob) spend(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-j.dead:
		runtime.Goexit()
	}
}

// simSlurm implements controller for one job.
type simSlurm struct{ *simJob }

// request has the controller do something, some time after the call has begun and before it returns.
func (j *simJob) request(what string, do func()) error {
	s, failed := j.s, false
	j.spend(s.latency(50*time.Millisecond, what+j.ID))
	s.locked(func() {
		if failed = j.offline() || time.Now().Before(s.cluster.downUntil); !failed {
			do()
		}
	})
	if failed {
		j.spend(2*time.Second + s.upTo(8*time.Second, "time-out"+what))
		return slurm.ErrUnreachable
	}
	j.spend(s.latency(50*time.Millisecond, "answer"+what+j.ID))
	return nil
}

// job returns the latest start of a Slurm job.
func (s *sim) job(id string) (latest *simJob) {
	for _, j := range s.jobs {
		if j.ID == id {
			latest = j
		}
	}
	return latest
}

func (m simSlurm) Job(_ context.Context, id string) (*slurm.Job, error) {
	if m.s.squeueNeedsDisk {
		m.access("start squeue", func() {})
	}
	return m.squeue(id)
}

func (m simSlurm) OwnJobInOutage(context.Context) (*slurm.Job, error) { return m.squeue(m.ID) }

func (m simSlurm) squeue(id string) (job *slurm.Job, err error) {
	err = m.request("squeue"+id, func() { m.questions++; job = m.s.job(id).report(false) })
	return job, err
}

func (m simSlurm) LastReport(_ context.Context, id string) (job *slurm.Job, err error) {
	err = m.request("sacct", func() { job = m.s.job(id).report(m.s.accounting) })
	return job, err
}

func (m simSlurm) Probe(context.Context, string) error { return m.request("srun", func() {}) }

func (m simSlurm) Cancel(ctx context.Context, id string, evenIfStarted bool) error {
	if job, err := m.Job(ctx, id); job == nil {
		return err
	} else if job.Running() && !evenIfStarted {
		return errStarted
	}
	return m.request("scancel", func() { m.s.job(id).terminate("CANCELLED", "", record.Cancelled) })
}

func (m simSlurm) QueueStandby(context.Context, []string, []string) (queued event.StandbyQueued) {
	s := m.s
	err := m.request("sbatch", func() {
		switch {
		case time.Now().Before(s.cluster.refusesUntil):
			queued.Err = &slurm.Refusal{Command: "sbatch", Stderr: "QOSMaxSubmitJobPerUserLimit"}
		case s.cluster.timeOuts > 0:
			s.cluster.timeOuts--
			s.submit(m.turn.Next(), s.job(m.ID))
			queued.Err = fmt.Errorf("%w; %w", slurm.ErrUnreachable, slurm.ErrUncertain)
		default:
			queued.Job, queued.Change = s.submit(m.turn.Next(), s.job(m.ID)).ID, s.steering.change
		}
	})
	if err != nil {
		queued.Err = fmt.Errorf("%w; %w", err, slurm.ErrUncertain)
	}
	return queued
}

func (m simSlurm) FindStandby(context.Context) (id string, err error) {
	err = m.request("find", func() {
		for _, j := range m.s.jobs {
			if j.ticket == m.turn.Next() && j.report(false) != nil {
				id = j.ID
			}
		}
	})
	return id, err
}

func (m simSlurm) KeepOff(context.Context, string, []string, []string) error {
	return m.request("exclude", func() {})
}

func (m simSlurm) StartEarly(_ context.Context, id string) {
	_ = m.request("release", func() {
		m.s.job(id).behind = nil
		m.s.schedule()
	})
}

func (simSlurm) Needs(context.Context) (needs, error) { return needs{}, nil }

func (simSlurm) TendDependents(context.Context, bool) {}
