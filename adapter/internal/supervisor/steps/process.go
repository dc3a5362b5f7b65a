package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

const (
	// stopGrace is how long a step that is no longer wanted has between TERM and KILL.
	stopGrace = 10 * time.Second
	// killPatience is how long srun may take to confirm that its tasks are dead.
	killPatience = 90 * time.Second
)

// process is a step that has been started.
type process struct {
	*placed
	argv    []string
	session shell.Session
	probe   *probe
	output  *transcript
	// Ending ctx, as kill does, kills the step.
	ctx  context.Context
	kill context.CancelFunc
	// id is a service's DISPATCH_ATTEMPT, and addresses are the variables that tell it where other steps are.
	id        string
	addresses []string
	// waiting says that it has yet to be started again.
	waiting atomic.Bool

	// These belong to the runner's loop.
	ready, ended bool
	failure      *Result
	succeeded    bool
	// failedUnready says that its failure came before it was ready.
	failedUnready bool
	service
	role record.Role
}

// start runs a step, after the wait that a restart calls for.
func (r *runner) start(ctx context.Context, p *process, wait func(context.Context)) {
	r.started = append(r.started, p)
	if p.IsService() {
		ctx, p.id = context.WithoutCancel(ctx), r.Keeper.newID(r.getenv("DISPATCH_ATTEMPT"), p.Name)
	}
	p.ctx, p.kill = context.WithCancel(ctx)
	// srun exits 0 when its only node dies, and with the highest code when several tasks fail.
	var first, last *Result
	p.output = &transcript{noticed: func(notice allocation.Notice) {
		switch failure := failureIn(notice, p.Tasks()); {
		case failure == nil || first != nil || plan.Launches(p.Command):
		case p.Tasks() == 1 && failure.Reason == record.WorkerFailed:
			last = failure // it may be from an srun of the program's own, and srun's exit code will tell
		default:
			first = failure
			go r.send(event{process: p, result: failure})
		}
	}}
	if p.company {
		p.output.prefix = "[" + p.Name + "] "
	}
	r.openLog(p)
	p.ready = p.Ready == nil && wait == nil
	p.readySince, p.role.Start, p.role.End = time.Now(), cmp.Or(p.role.Start, time.Now()), time.Time{}
	r.recordRole(p)
	p.waiting.Store(wait != nil)
	go func() {
		defer p.kill()
		if wait != nil {
			wait(p.ctx)
			p.waiting.Store(false)
		}
		result := r.watchReady(p, wait != nil)
		if result == nil {
			result = r.execute(p.ctx, p)
		}
		p.output.closeLog()
		if first != nil {
			result = first
		} else if result != nil && last != nil {
			result = last
		}
		ready := result == nil && p.probe != nil && p.probe.await(p.ctx, true, 0) == nil
		r.events <- event{process: p, isReady: ready, hasEnded: true, result: result}
	}()
}

// execute runs a step to its end. A nil result is exit 0.
func (r *runner) execute(ctx context.Context, p *process) *Result {
	stdout, stderr := &outlet{transcript: p.output, to: r.Stdout}, &outlet{transcript: p.output, to: r.Stderr}
	session := p.session
	if p.IsService() {
		stdout.to, stderr.to = r.Keeper.Stdout, r.Keeper.Stderr
		session = session.With("DISPATCH_ATTEMPT="+p.id, watch.ServiceVariable+"="+r.getenv("DISPATCH_UNIT"))
	}
	if plan.Launches(p.Command) {
		defer stdout.close()
		defer stderr.close()
		return r.Launch(ctx, p.Step, p.srun, session, stdout, stderr)
	}
	if _, set := session.Lookup("PYTHONUNBUFFERED"); !set {
		session = session.With("PYTHONUNBUFFERED=1") // or a server's last lines die with it
	}
	step := p.srun
	step.Options = slices.Concat(container.ForStep(r.Srun, p.Name), step.Options)
	argv, env := step.Command(ctx, session.Env, r.Nodes, slices.Concat(r.taskParent(), r.Wrap, p.argv))
	session.Env = env
	for begun := time.Now(); ; {
		cmd := session.Command(ctx, argv...)
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, killPatience
		// srun then kills its tasks, and waits for them.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		err := cmd.Run()
		stdout.close()
		stderr.close()
		if err == nil {
			return nil
		}
		_, said := p.output.last()
		why := allocation.Scheduler{}.Explain(strings.Join(said[max(len(said)-2, 0):], "\n"))
		if time.Since(begun) < why.RetryFor && slurm.Pause(ctx, 2*time.Second) && !r.isStopping() {
			continue
		}
		failure := &Result{Ending: record.Ending{Reason: record.WorkerFailed, ExitCode: new(shell.ExitCode(err))}}
		if cmd.ProcessState == nil {
			said = []string{err.Error()}
		}
		if len(said) > 0 {
			failure.Message = "could not start: " + said[len(said)-1]
		} else {
			failure.Message = fmt.Sprintf("failed with exit code %d", *failure.ExitCode)
		}
		if why.Advice != "" {
			failure.Message += "; " + why.Advice
		}
		if why.Refused {
			failure.Reason = record.BadConfig
		}
		return failure
	}
}

// failureIn returns the failure that one of Slurm's lines reports, or nil.
func failureIn(notice allocation.Notice, tasks int) *Result {
	failure := &Result{Node: notice.Node}
	where := " on " + notice.Node
	if tasks > 1 && notice.Failed {
		failure.Rank, where = &notice.Task, fmt.Sprintf(" in task %d%s", notice.Task, where)
	}
	switch code := cmp.Or(notice.Code, 128+int(syscall.SIGKILL)); {
	case len(notice.Dead) > 0:
		failure.Node = notice.Dead[0]
		failure.Ending = record.Ending{Reason: record.NodeLost, ExitCode: new(75), BadNodes: notice.Dead, Message: "lost " + strings.Join(notice.Dead, ", ")}
	case notice.OutOfMemory:
		failure.Ending = record.Ending{Reason: record.OutOfMemory, ExitCode: &code, Message: "ran out of memory" + where}
	case notice.Failed:
		failure.Ending = record.Ending{Reason: record.WorkerFailed, ExitCode: &code, Message: fmt.Sprintf("failed with exit code %d%s", code, where)}
	default:
		return nil
	}
	return failure
}

// stop ends steps that are no longer wanted: TERM, and after stopGrace the kill. Training is ended at
// once, as after a worker's failure: a save would count as progress, and the retries would never run out.
func (r *runner) stop(steps ...*process) {
	var launching []*process
	for _, p := range steps {
		switch {
		case p.ended:
		case p.waiting.Load(), plan.Launches(p.Command) && p.IsService():
			p.kill()
		case plan.Launches(p.Command):
			launching = append(launching, p)
		default:
			p.killAfter(stopGrace)
			go func() {
				if err := (slurm.Client{}).SignalNamed(p.ctx, r.Job, "TERM", func(name string) bool { return name == p.Name }); err != nil {
					p.kill()
				}
			}()
		}
	}
	if len(launching) > 0 {
		r.KillTraining()
	}
	for _, p := range launching {
		p.killAfter(2 * time.Second) // it has yet to write its last lines
	}
}

func (p *process) killAfter(patience time.Duration) {
	timer := time.AfterFunc(patience, p.kill)
	context.AfterFunc(p.ctx, func() { timer.Stop() })
}
