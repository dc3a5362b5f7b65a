// Package event lists all that can happen to a supervisor. Whatever can block runs beside the supervisor's loop,
// and reaches it only by posting one of these.
package event

import (
	"fmt"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/launcher/link"
)

// Event is one of this package's structs.
type Event any

// Post hands an event to the loop. Events from one goroutine arrive in order.
type Post func(Event)

// Warnf posts a [Warned].
func (post Post) Warnf(format string, args ...any) { post(Warned{Text: fmt.Sprintf(format, args...)}) }

// Returned says that the loop's numbered call has returned.
type Returned struct{ Call int }

// Signalled is a signal that was sent to the supervisor.
type Signalled struct{ Signal syscall.Signal }

// SlurmAnswered is the outcome of the numbered question about the supervisor's own job.
type SlurmAnswered struct {
	Question int
	Asked    time.Time
	recovery.Answer
}

// DiskSeen is what one look at the run's folder has shown.
type DiskSeen struct {
	Look  int
	Began time.Time
	// Turns are those that the unit's jobs have claimed. There are none if the folder could not be read.
	Turns []record.Turn
	// Cancelled is set if dispatch cancel has marked the unit.
	Cancelled *record.Ending
	// Paused says that dispatch pause has marked it, and Change is the number of the run's latest change.
	Paused bool
	Change int
	// Requests are all that the user has left for this job.
	Requests []record.Request
}

// RecordWritten says that the job's record has been stored as far as the numbered change, or why not.
type RecordWritten struct {
	Change int
	Err    error
}

// StandbyQueued is the outcome of one try at queueing the next job.
type StandbyQueued struct {
	Job     string
	Exclude []string
	Err     error
	// Change is the latest that the job has been given, and Terms are what it should start with.
	Change int
	Terms  []record.Term
}

// StandbyCancelled is the outcome of a try at taking the next job out of the queue.
type StandbyCancelled struct{ Gone bool }

// RequeueSet is the outcome of a try at making the job requeueable, or no longer so.
type RequeueSet struct {
	Allowed bool
	Err     error
}

// NodeLost is a node whose watcher has been silent for longer than its lease.
type NodeLost struct{ Node string }

// StepsSignalled is a signal that Slurm has sent to the job's steps. Its name starts with SIG.
type StepsSignalled struct{ Name string }

// Launcher is the connection to one call of launch train. None of its methods blocks.
type Launcher interface {
	// Admit lets it start, and names the perDevice processes that need not run again.
	Admit(doneRanks []int)
	Refuse()
	Order(link.Order)
}

// Call tells one call of launch train from another, across attempts. Its Loose name stands for its arguments and
// its folder, and the Strict one for the variables that the command has set for it too.
type Call struct{ Loose, Strict string }

// LauncherJoined is a call of launch train that waits to be admitted to the numbered attempt.
type LauncherJoined struct {
	Attempt  int
	Launcher Launcher
	Call     Call
}

// LauncherReported is a launcher's progress, or its result.
type LauncherReported struct {
	Launcher Launcher
	Report   link.Report
}

// LauncherLeft is the end of a launcher's connection.
type LauncherLeft struct{ Launcher Launcher }

// StepsAsked is a request that an attempt's steps wait for. Answer has room for the answer.
type StepsAsked struct {
	Request StepRequest
	Step    string
	Answer  chan<- bool
}

// StepRequest is what the steps need from the supervisor.
type StepRequest int

const (
	// WasStopped asks whether a step that has just ended may have been told to.
	WasStopped StepRequest = iota
	// RecordSuccess is answered when it is on record that the step need not run again.
	RecordSuccess
	// KillTraining is answered when the workers of launch train are dead.
	KillTraining
)

// CommandExited says that the attempt's command, or the last of its steps, has ended.
type CommandExited struct{ Exit recovery.Exit }

// OutputMoved gives the files that the job's output goes to from now on.
type OutputMoved struct{ Stdout, Stderr record.Output }

// Warned is a fault that does not stop the work.
type Warned struct{ Text string }
