// Package workspace prepares a Slurm job's nodes for its attempts, and clears up after the last one.
package workspace

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/launcher/proc"
)

// Workspace is the nodes of one Slurm job. Its methods may block, and must be called one at a time.
type Workspace struct {
	// Job gets its Session, Wrapping and Watch here.
	task.Job
	Run  *record.Run
	Key  record.Key
	Turn record.Turn
	// SubmitEnv is the environment as it was before env and setup.
	SubmitEnv []string

	shift *snapshot.Shift
	// setUp is the job as it was when setup last ran to its end, or nil. That is what teardown is owed for.
	setUp *task.Job
	// These may be read at any time. Each is nil before the first SetUp, Switch or SetPolicy.
	afterSetUp  atomic.Pointer[shell.Session]
	switchedRun atomic.Pointer[record.Run]
	policy      atomic.Pointer[plan.Recovery]
}

// SetPolicy tells the watchers of the unit's new budgets. It never blocks, and may be called at any time.
func (w *Workspace) SetPolicy(policy plan.Recovery) { w.policy.Store(&policy) }

// Occupy starts the watchers, where there is a use for them. jobEnding is closed when the job has begun to end.
func (w *Workspace) Occupy(ctx context.Context, jobEnding <-chan struct{}) {
	w.policy.CompareAndSwap(nil, &w.Work.Recovery)
	options := watch.Options{
		Nodes: watch.Nodes(w.Work, w.Nodes), BatchNode: w.Nodes[0], Policy: func() plan.Recovery { return *w.policy.Load() },
		Argv: watch.Argv(w.Run, w.Key, w.Turn, !w.Work.OnlyLaunches()), Env: w.SubmitEnv, JobEnding: jobEnding, Post: w.Post,
	}
	if len(options.Nodes) < len(w.Nodes) {
		options.Delay = time.Second // they are only guards, and the workers' start comes first
	}
	// A job's only node needs its watcher just to hear of a preemption early, so under a rate limit the standbys go first.
	if pace := w.Site.Pace(w.stage()); pace > 0 && len(w.Nodes) == 1 {
		options.Delay = pace + rand.N(2*pace)
	}
	if len(options.Nodes) > 0 {
		w.Watch = watch.Start(ctx, options)
	}
	w.Services, w.shift = new(task.Services), w.beginShift()
}

// Open prepares an attempt. Ending ctx kills it.
func (w *Workspace) Open(ctx context.Context, attempt task.Attempt) task.Task {
	if attempt.Shrunk {
		// srun would go on asking for the old amount, and be refused.
		w.Session = w.Session.Without(slurm.MemoryVariables...)
		w.setUp = new(w.Job)
	}
	w.noteCode(ctx, attempt.Number)
	return task.Open(ctx, w.Job, attempt, w.Run.AttemptDir(w.Key, attempt.Number))
}

// Teardown calls EndServices, and returns a function that runs the job's teardown, or nil if there is none. That cannot
// change the outcome. forGood says that the unit has ended, and no later job goes on with it.
func (w *Workspace) Teardown(ctx context.Context, cause record.Ending, forGood bool) func() {
	job := w.setUp
	if job == nil {
		return nil
	}
	w.EndServices(ctx)
	text, err := job.Session.Values(job.Values).Bash(job.Work.Teardown)
	if err != nil {
		w.Post.Warnf("teardown did not run: %v", err)
		return nil
	}
	session := job.Session.With("DISPATCH_REASON=" + string(cause.Reason))
	if forGood {
		session = session.With("DISPATCH_FINAL=1")
	} else {
		session = session.With("DISPATCH_FINAL=0")
	}
	if cause.ExitCode != nil {
		session = session.With("DISPATCH_EXIT_CODE=" + strconv.Itoa(*cause.ExitCode))
	}
	script := session.Teardown(ctx, text, job.Work.Args)
	if script == nil {
		return nil
	}
	return func() {
		w.Log.Flush()
		script.Stdout, script.Stderr = w.Log.Files()
		if code := shell.ExitCode(script.Run()); code != 0 {
			w.Post.Warnf("teardown failed with exit code %d", code)
		}
	}
}

// EndServices ends the steps that the last attempt has left running.
func (w *Workspace) EndServices(ctx context.Context) { w.Services.Release(ctx) }

// Vacate kills what the job has left running, and ends the watchers.
func (w *Workspace) Vacate() {
	w.killAll()
	w.Watch.Stop()
}

// killAll kills the unit's processes on this node.
func (w *Workspace) killAll() {
	ctx, cancel := context.WithTimeout(context.Background(), w.Work.Recovery.Lease)
	defer cancel()
	proc.Mark{Variable: "DISPATCH_UNIT", Value: w.Run.UnitID(w.Key)}.Kill(ctx)
}

func (w *Workspace) stage() *record.Stage { return w.Run.Stage(w.Key.Stage) }
