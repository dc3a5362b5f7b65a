// Package task runs what one attempt consists of: a plain command, the launcher, or steps.
package task

import (
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/proc"
	"dispatch-slurm/launcher/progress"
)

// Task is the processes of one attempt. Ending the context that it was opened with kills them.
//
// Any kind of task may call launch train. Those launchers report to the supervisor by event, and take its orders.
type Task interface {
	// Run returns when the command has ended.
	Run() recovery.Exit
	// Save sends the save signal to the programs that neither Slurm nor a launcher tells. It is called at most once.
	Save(Stop)
	// Forward passes on a signal that was meant for the user's program.
	Forward(syscall.Signal)
	// LastOutput returns when the task last printed. It alone never blocks.
	LastOutput() time.Time
	// TakeStacks looks at the task's processes on all of its nodes, and at whether one of the saves is still as it was.
	TakeStacks(saves []link.Checkpoint) event.StacksTaken
	// Confirm returns when nothing of the task is alive. Until the context ends, it lets programs finish their saves.
	// reported says that a launcher has given its result.
	Confirm(reported bool) recovery.Remains
	// DoneFile looks at recovery.doneFile.
	DoneFile() recovery.DoneFile
}

// Stop is an order to save, and what the supervisor knows of who has heard it.
type Stop struct {
	recovery.StopOrder
	// Training says that a launcher is running. It tells its own workers.
	Training bool
	// Forwarded says that the programs of the batch step have just had the save signal.
	Forwarded bool
}

// Attempt is what differs between the tasks of one Slurm job.
type Attempt struct {
	Number int
	ID     string
	// Brief holds the attempt's nodes, and what launchers need to know of the earlier attempts.
	Brief link.Brief
	// DoneSteps need not run again.
	DoneSteps []string
	// Earlier is where training stood in the last attempt that printed any, or nil.
	Earlier *progress.Status
	// Shrunk says that the job has given some of its memory back.
	Shrunk bool
}

// Job is what the tasks of one Slurm job share.
type Job struct {
	Work  *plan.Work
	ID    string
	Nodes []string // all of them, the batch node first
	Site  record.Site
	// Dir is the folder of the job's record.
	Dir string
	// Binary is the run's copy of dispatch.
	Binary   string
	Session  shell.Session
	Values   placeholder.Values
	Wrapping container.Wrapping
	Watch    *watch.Watch
	Services *Services
	Log      *joblog.Log
	Post     event.Post
}

// diskPatience is how long a disk that hangs may hold up the start or the end of an attempt.
const diskPatience = 2 * time.Second

// Open prepares an attempt whose logs go to dir, and chooses its kind of task.
func Open(ctx context.Context, job Job, attempt Attempt, dir string) Task {
	b := base{Job: job, ctx: ctx, attempt: attempt, dir: dir, mark: proc.Mark{Variable: "DISPATCH_ATTEMPT", Value: attempt.ID}}
	b.Session = b.Session.With("DISPATCH_ATTEMPT="+attempt.ID, "DISPATCH_NODES="+strings.Join(attempt.Brief.Nodes, ","))
	if err, _ := onDisk(func() error { return os.MkdirAll(dir, 0o700) }); err != nil {
		b.Post.Warnf("attempt %d keeps no logs of its own: %v", attempt.Number, err)
	}
	b.offerStacks()
	b.offerFlightRecorder()
	b.noteOldDoneFile()
	b.training = newTraining(&b)
	b.curves = b.training
	listener, err := b.listen()
	if err == nil {
		b.relay, err = job.Log.WatchedRelay(b.training.inlet)
	}
	if err != nil {
		return unstartable{err}
	}
	var task Task
	switch work := job.Work; {
	case len(work.Steps) > 0:
		task = newSteps(&b, work.Steps)
	case work.OnlyLaunches():
		task, b.attempt.Brief.Args = launcher{&b}, work.Args
	case b.contained() && len(job.Wrapping.Srun) > 0: // the container needs an srun
		task = newSteps(&b, [][]plan.Step{{{Name: "command", Command: work.Command}}})
	default:
		task = newCommand(&b)
	}
	go b.accept(listener)
	return task
}

// unstartable is a task for which there was no pipe or no socket.
type unstartable struct{ err error }

func (u unstartable) Run() recovery.Exit          { return recovery.Exit{Failure: record.Misconfigured(u.err)} }
func (unstartable) Save(Stop)                     {}
func (unstartable) Forward(syscall.Signal)        {}
func (unstartable) LastOutput() time.Time         { return time.Time{} }
func (unstartable) Confirm(bool) recovery.Remains { return recovery.Remains{} }
func (unstartable) DoneFile() recovery.DoneFile   { return recovery.DoneFile{} }

// onDisk returns the result of work, unless it takes longer than diskPatience.
func onDisk[T any](work func() T) (result T, answered bool) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-time.After(diskPatience):
		return result, false
	}
}
