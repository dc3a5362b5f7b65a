package supervisor

import (
	"context"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/workspace"
)

// world is all that lies outside the loop, and the facts of the job. It never changes: new facts make a new one.
// It is the only thing that the loop hands to another goroutine. The tests put a model in the place of slurm, disk
// and nodes.
type world struct {
	ctx  context.Context
	post event.Post
	// logf writes a line to the job's output, and never blocks.
	logf func(format string, args ...any)

	work          *plan.Work
	runID, unitID string
	own           recovery.OwnJob
	// atStart is what the job's environment says of its start and end, or nil.
	atStart *slurm.Job
	// backupFor is the Slurm job that had the first claim on this one's turn, or "".
	backupFor string
	// pace is from [record.Site.Pace].
	pace time.Duration
	// outdated says why the job cannot take the changes that were made while it was queued, or is "".
	outdated string

	slurm controller
	disk  disk
	nodes nodes
}

// controller is Slurm's controller. Any call may take minutes.
type controller interface {
	// Job returns nil if the controller does not know the job.
	Job(ctx context.Context, id string) (*slurm.Job, error)
	// OwnJobInOutage is Job for this job. It alone is sure to return while the disk hangs.
	OwnJobInOutage(ctx context.Context) (*slurm.Job, error)
	// LastReport is Job, but asks accounting too.
	LastReport(ctx context.Context, id string) (*slurm.Job, error)
	// Probe runs a step that does nothing.
	Probe(ctx context.Context, node string) error
	// Cancel fails with errStarted for a job that is running, unless evenIfStarted.
	Cancel(ctx context.Context, id string, evenIfStarted bool) error

	// QueueStandby submits the unit's next job, to start after this one and the others named.
	QueueStandby(ctx context.Context, after, avoid []string) event.StandbyQueued
	// AmendStandby gives the standby, which has the changes up to the numbered one, those since.
	AmendStandby(ctx context.Context, standby string, from int) event.StandbyAmended
	// Retire cancels a standby that another has replaced.
	Retire(ctx context.Context, standby string)
	// FindStandby returns the job that has the next turn's token, or "".
	FindStandby(ctx context.Context) (string, error)
	// KeepOff keeps the standby from the nodes that have just failed, and from as many of the others as it can spare.
	KeepOff(ctx context.Context, standby string, failed, others []string) error
	// StartEarly lets the standby start before Slurm has cleared this job away.
	StartEarly(ctx context.Context, standby string)
	// CancelBackup cancels the job that would have taken this one's turn had it died in its Prolog.
	CancelBackup(ctx context.Context)

	// AllowRequeue makes this job requeueable, or no longer so.
	AllowRequeue(ctx context.Context, allowed bool) error
	// Requeue puts this job back into the queue, unless it is there already. It fails with errCancelled rather than
	// undo a cancel. Slurm then ends the job's processes, as it does after scancel.
	Requeue(ctx context.Context, order requeueOrder) error

	// Needs judges the units that this one needs.
	Needs(ctx context.Context) (needs, error)
	// TendDependents looks after the jobs of the units that need this one.
	TendDependents(ctx context.Context, unitEnded bool)
}

// needs is the state of the units that a unit needs. Its zero value says that the unit may run.
type needs struct {
	skip *record.Ending
	// waitingFor names the first of those that have not ended, and jobs are their Slurm jobs.
	waitingFor string
	jobs       []string
	// paused names one that is paused.
	paused string
	// damage is why one of them cannot be read.
	damage error
}

// disk is the run's folder. Any call may fail, or hang for as long as the file server does.
type disk interface {
	// Retried reports whether dispatch retry has given the unit to a later round.
	Retried() bool
	// Cached reports whether another machine's writes may stay hidden for a while.
	Cached() bool
	// Jobs reads the records of the unit's jobs, in order.
	Jobs() ([]record.Job, error)
	// InputRound returns the latest round in which a unit that this one needs ran too.
	InputRound() int
	// ClaimTurn fails with fs.ErrExist if another Slurm job has this one's turn.
	ClaimTurn() error
	// ReleaseTurn gives a turn back that has no record, so that another job can take it.
	ReleaseTurn() error
	// Write stores this job's record. One that is awaited may use room that has been set aside.
	Write(job record.Job, awaited bool) error
	// Look lists the turns that have been claimed, and finds what the user has asked for.
	Look() event.DiskSeen
	// Policy returns the unit's recovery section, with the run's changes.
	Policy() (plan.Recovery, error)
	// Settings returns the unit as the run's changes have it, or nil if its latest change is the one numbered have.
	Settings(ctx context.Context, have int) (*settings, error)
	// Shrunk reports whether dispatch shrink has lowered the job's memory.
	Shrunk() bool
	RememberBadNodes(*record.Ending) error
	// OutputSize returns the size of the job's output, with all of the supervisor's lines so far.
	OutputSize() int64
	// SealOutput notes in the record where the job's part of a shared output ends, and reports whether it had to.
	SealOutput(*record.Job) bool
}

// nodes is the job's allocation, as package workspace implements it.
type nodes interface {
	Occupy(ctx context.Context, jobEnding <-chan struct{})
	// SetPolicy alone never blocks.
	SetPolicy(plan.Recovery)
	SetUp(ctx context.Context) *record.Ending
	SetUpNodes(ctx context.Context, nodes []string) *workspace.NodeFailure
	EndServices(ctx context.Context)
	Switch(ctx context.Context, run *record.Run, work *plan.Work)
	Open(ctx context.Context, attempt task.Attempt) task.Task
	Teardown(ctx context.Context, cause record.Ending, forGood bool) func()
	ReturnOutputs(ctx context.Context)
	Vacate()
}
