package steps

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/adapter/internal/supervisor/shell"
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
	argv   []string
	probe  *probe
	output *transcript
	kill   context.CancelFunc

	// These belong to the runner's loop.
	ready, ended bool
	failure      *Result
}

// program returns what each of a step's tasks runs.
func (a *Attempt) program(step plan.Step) ([]string, error) {
	args := slices.Concat(a.Args, a.ResumeArgs[step.Name])
	if len(step.Command.Argv) > 0 {
		argv, err := a.Values.Argv(step.Command.Argv)
		return slices.Concat(argv, args), err
	}
	text, err := a.Values.Bash(step.Command.Bash)
	return shell.Argv(step.Name, shell.StopTrap(a.Signal)+text, args), err
}

func (a *Attempt) getenv(name string) string {
	value, _ := a.Session.Lookup(name)
	return value
}

// nodesVariable names the variable that tells every step where one of them runs.
func nodesVariable(step string) string {
	return "DISPATCH_STEP_NODES_" + strings.ToUpper(regexp.MustCompile(`\W`).ReplaceAllString(step, "_"))
}

// execute runs a step to its end. A nil result is exit 0.
func (r *runner) execute(ctx context.Context, p *process) *Result {
	defer r.openLog(p)()
	stdout, stderr := &outlet{transcript: p.output, to: r.Stdout}, &outlet{transcript: p.output, to: r.Stderr}
	session := r.Session.With("DISPATCH_STEP=" + p.Name)
	if plan.Launches(p.Command) {
		defer stdout.close()
		defer stderr.close()
		return r.Launch(ctx, p.Step, session, stdout, stderr)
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

// stopAll ends the steps that are no longer wanted: TERM, and after stopGrace the kill. Training is ended at
// once, as after a worker's failure: a save would count as progress, and the retries would never run out.
func (r *runner) stopAll(ctx context.Context) {
	var launching []*process
	for _, p := range r.started {
		switch {
		case p.ended:
		case plan.Launches(p.Command):
			launching = append(launching, p)
		default:
			p.killAfter(ctx, stopGrace)
			go func() {
				if err := (slurm.Client{}).SignalNamed(ctx, r.Job, "TERM", func(name string) bool { return name == p.Name }); err != nil {
					p.kill()
				}
			}()
		}
	}
	if len(launching) > 0 {
		r.KillTraining()
	}
	for _, p := range launching {
		p.killAfter(ctx, 2*time.Second) // it has yet to write its last lines
	}
}

func (p *process) killAfter(ctx context.Context, patience time.Duration) {
	timer := time.AfterFunc(patience, p.kill)
	context.AfterFunc(ctx, func() { timer.Stop() })
}
