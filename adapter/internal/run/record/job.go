package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// Reason says why an attempt, a Slurm job or a unit ended.
type Reason = link.Reason

// The reasons that the launcher can give too.
const (
	Succeeded    = link.Succeeded
	WorkerFailed = link.WorkerFailed
	Hung         = link.Hung
	NodeLost     = link.NodeLost
	GPUFault     = link.GPUFault
	BadConfig    = link.BadConfig
	OutOfMemory  = link.OutOfMemory
	// Interrupted is a stop signal that reached the workers while the job itself went on.
	Interrupted = link.Interrupted
)

// The reasons that only a supervisor knows. More may be added.
const (
	TimeLimit   Reason = "time-limit"
	Preempted   Reason = "preempted"
	Cancelled   Reason = "cancelled"
	SetupFailed Reason = "setup-failed"
	Unknown     Reason = "unknown"
	// Unfinished is exit 0 without recovery.doneFile.
	Unfinished Reason = "unfinished"
	// SupervisorLost is a supervisor that died without a word on a node that lived.
	SupervisorLost Reason = "supervisor-lost"
	// Diverged is a loss that stayed NaN or infinite, under recovery.onNaN.
	Diverged Reason = "diverged"
	// Skipped is a stage whose condition was not met.
	Skipped Reason = "skipped"
	// Restarted and Paused are the doing of dispatch restart and dispatch pause.
	Restarted Reason = "restarted"
	Paused    Reason = "paused"
)

// Turn places a Slurm job among those of its unit: the Number-th of a round, both from 1.
type Turn struct {
	Round  int `json:"round"`
	Number int `json:"number"`
}

func (t Turn) String() string { return fmt.Sprintf("%d.%d", t.Round, t.Number) }

// Next is the turn of the job's standby.
func (t Turn) Next() Turn { return Turn{t.Round, t.Number + 1} }

// Compare orders turns.
func (t Turn) Compare(other Turn) int {
	return cmp.Or(cmp.Compare(t.Round, other.Round), cmp.Compare(t.Number, other.Number))
}

// ParseTurn is the inverse of Turn.String.
func ParseTurn(text string) (Turn, bool) {
	first, second, _ := strings.Cut(text, ".")
	round, err1 := strconv.Atoi(first)
	number, err2 := strconv.Atoi(second)
	return Turn{round, number}, err1 == nil && err2 == nil && round > 0 && number > 0
}

// Heartbeat is how often a supervisor writes its record when nothing has happened.
const Heartbeat = 15 * time.Second

// Job is what one Slurm job's supervisor did for a unit. Only that supervisor writes it.
type Job struct {
	Versioned
	Turn     Turn   `json:"turn"`
	SlurmJob string `json:"slurmJob"`
	// SlurmNumber is SLURM_JOB_ID, which for an element of an array is not SlurmJob.
	SlurmNumber string   `json:"slurmNumber"`
	Nodes       []string `json:"nodes,omitempty"` // the whole allocation, the batch node first
	// Restarts is how often the Slurm job had been requeued before this start. Each start has a turn of its own.
	Restarts int `json:"restarts,omitempty"`
	// Start is when the supervisor began, and Updated when it last wrote, which it does every few seconds.
	Start   time.Time `json:"start"`
	Updated time.Time `json:"updated"`
	Limit   time.Time `json:"limit,omitzero"` // when Slurm will end the job, if the supervisor asked
	// Stopped is when nothing that this job started was running any more.
	Stopped time.Time `json:"stopped,omitzero"`
	// Worked is false for a job that only woke up, and found no work due.
	Worked bool `json:"worked"`
	// Phase is waiting, setup, running, stopping, holding, teardown or ended.
	Phase  string `json:"phase"`
	Output Output `json:"output,omitzero"`
	Error  Output `json:"error,omitzero"` // where it is another file
	// Before is how the job before this one ended. It overrides that job's own Ending.
	Before *Ending `json:"before,omitempty"`
	// GivenUpBefore is the GivenUpNode of that job's last attempt, if it died before it could decide.
	GivenUpBefore string `json:"givenUpBefore,omitempty"`
	// Replaced is how the Slurm job ended that was to have this turn, and whose backup this one is.
	Replaced *Ending   `json:"replaced,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
	Standby  *Standby  `json:"standby,omitempty"`
	// Ending is why this job is ending. Slurm's word or the next job may yet override it.
	Ending *Ending `json:"ending,omitempty"`
	// Final is the unit's outcome in this round, and is never overridden.
	Final *Ending `json:"final,omitempty"`
	// DeadSpares are nodes of the allocation that were lost, or failed nodeSetup, while they did no work.
	DeadSpares []string `json:"deadSpares,omitempty"`
	// Shrunk says that the job has given memory back, so that a new start may not fit into it.
	Shrunk bool `json:"shrunk,omitempty"`
	// Change is the one that the job had as it started, or 0.
	Change int `json:"change,omitempty"`
	// Terms are what the unit's next job is expected to start with.
	Terms []Term `json:"terms,omitempty"`
	// Served holds the ids of the requests that have been acted on.
	Served []string `json:"served,omitempty"`
	// Warnings are faults that did not stop the work.
	Warnings []string `json:"warnings,omitempty"`

	// Lost is the watcher's record that the batch node died.
	Lost *Lost `json:"-"`
}

// Over reports that the supervisor has done all that it will, and has said why. Slurm may take longer.
func (j *Job) Over() bool { return j.Phase == "ended" && j.Ending != nil && j.Ending.Reason != Unknown }

// Output is a job's part of a file that may hold other jobs' output too.
type Output struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset"`
	// End is the size of the file when the job ended; 0 before that, or if it ended without a word.
	End int64 `json:"end,omitempty"`
	// Sum tells this file from a later one of the same name.
	Sum string `json:"sum,omitempty"`
}

// Ending is a reason with its details.
type Ending struct {
	Reason   Reason    `json:"reason"`
	ExitCode *int      `json:"exitCode,omitempty"`
	Message  string    `json:"message"`
	Time     time.Time `json:"time,omitzero"`
	// BadNodes are left out of later attempts.
	BadNodes []string `json:"badNodes,omitempty"`
	// Origin is what lies behind Skipped: a cancel, a failure or a success.
	Origin Reason `json:"origin,omitempty"`
	// LastLines are what the failing program wrote last.
	LastLines []string `json:"lastLines,omitempty"`
	// Cause is what the site did, where the reason covers more than that.
	Cause Cause `json:"cause,omitempty"`
	// Requeued says that Slurm has put the job back into the queue, and that this was not its supervisor's doing.
	Requeued bool `json:"requeued,omitempty"`
}

// Cause narrows a reason down.
type Cause string

// The causes. More may be added.
const (
	PrologFailed Cause = "prolog-failed"
	// UsageLimit is a time-out well before the job's own limit, as when a QOS or an association has run out of minutes.
	UsageLimit Cause = "usage-limit"
)

// NewEnding returns an ending that happens now.
func NewEnding(reason Reason, code int, format string, args ...any) *Ending {
	return &Ending{Reason: reason, ExitCode: &code, Message: fmt.Sprintf(format, args...), Time: time.Now()}
}

// Misconfigured returns the ending for a fault that only the user can mend.
func Misconfigured(err error) *Ending {
	if coded, ok := errors.AsType[*exit.Error](err); ok {
		err = coded.Err
	}
	return NewEnding(BadConfig, exit.Usage, "%v", err)
}

// Attempt is one start of a unit's command.
type Attempt struct {
	Number int       `json:"number"`
	ID     string    `json:"id"`
	Nodes  []string  `json:"nodes"`
	Start  time.Time `json:"start"`
	// OutputOffset is the size of the job's output file at the start.
	OutputOffset int64 `json:"outputOffset"`
	// Progress is also the launcher's message and an exported type, so its fields may only be added to.
	Progress link.Progress `json:"progress"`
	// Training is what the attempt has printed of its steps and metrics, or nil.
	Training *progress.Status `json:"training,omitempty"`
	// Avoided is the checkpoint that this attempt was the first to fall back from.
	Avoided *link.Checkpoint `json:"avoided,omitempty"`
	// Loaded says that the attempt's failure, if any, was not that of the training that resumed.
	Loaded bool `json:"loaded,omitempty"`
	// DoneSteps are the steps that succeeded in this attempt.
	DoneSteps []string `json:"doneSteps,omitempty"`
	// Roles holds the steps that have started, in a job with roles.
	Roles []Role `json:"roles,omitempty"`
	// Ending is nil while the attempt runs. Rank, Node and Step locate its first failure.
	Ending *Ending           `json:"ending,omitempty"`
	Rank   *int              `json:"rank,omitempty"`
	Node   string            `json:"node,omitempty"`
	Step   string            `json:"step,omitempty"`
	Ranks  []link.RankResult `json:"ranks,omitempty"`
	// Launch says which of the command's calls of launch train the Ranks are from. Empty stands for any.
	Launch string `json:"launch,omitempty"`
	// Signature is the same for failures that look alike.
	Signature string `json:"signature,omitempty"`
	// FailedAlone says that the program failed on Node as it had before, while on the other nodes it did not.
	FailedAlone bool `json:"failedAlone,omitempty"`
	// GivenUpNode is a node that later attempts do without, since the program kept failing on it.
	GivenUpNode string `json:"givenUpNode,omitempty"`
	// Stall is set for as long as the attempt makes no progress, and stays if the attempt ends so.
	Stall  *Stall `json:"stall,omitempty"`
	Pauses Pauses `json:"pauses,omitzero"`
	// Restarted says that dispatch restart has followed it, so that it spends no budget. Held says that the allocation
	// has waited for one.
	Restarted bool `json:"restarted,omitempty"`
	Held      bool `json:"held,omitempty"`
	// Code is nil with a snapshot, and outside a git repository.
	Code *Code `json:"code,omitempty"`
	// Decision says what the supervisor did next, in words.
	Decision string `json:"decision,omitempty"`
}

// Saves returns the save that the attempt resumed from, if any, and then those that it has published.
func (a *Attempt) Saves() []link.Checkpoint {
	if from := a.Progress.ResumedFrom; from != nil {
		return append([]link.Checkpoint{*from}, a.Progress.Published...)
	}
	return a.Progress.Published
}

// LastSave returns the last of Saves, or nil.
func (a *Attempt) LastSave() *link.Checkpoint {
	if n := len(a.Progress.Published); n > 0 {
		return &a.Progress.Published[n-1]
	}
	return a.Progress.ResumedFrom
}

// SameSave reports whether a and b are one save, and not two at one path. Nil is no save.
func SameSave(a, b *link.Checkpoint) bool {
	return a != nil && b != nil && a.Path == b.Path && a.Time.Equal(b.Time)
}

// Standby is the Slurm job that is queued to follow this one. Its token is the run's for the next turn.
type Standby struct {
	Job     string   `json:"job,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	Error   string   `json:"error,omitempty"` // why the site refused it
	// Requeue says that the job has been made requeueable, and takes the standby's place itself.
	Requeue bool `json:"requeue,omitempty"`
}

// Lost is written by a watcher on another node before it ends a job whose batch node has died.
type Lost struct {
	Versioned
	Node string    `json:"node"`
	By   string    `json:"by"`
	Time time.Time `json:"time"`
	// WorkersStopped says that every lease of the job's has run out, so that the next job need not wait for one. The
	// watcher may add it a few seconds after it has ended the job.
	WorkersStopped bool `json:"workersStopped,omitempty"`
}

// JobDir returns the folder of one of a unit's jobs.
func (r *Run) JobDir(key Key, turn Turn) string {
	return filepath.Join(r.UnitDir(key), "job-"+turn.String())
}

// JobPath returns the path of job.json.
func (r *Run) JobPath(key Key, turn Turn) string {
	return filepath.Join(r.JobDir(key, turn), "job.json")
}

// ClaimTurn makes a job's folder. It fails with fs.ErrExist if another Slurm job has this turn.
func (r *Run) ClaimTurn(key Key, turn Turn) error {
	if err := os.MkdirAll(r.UnitDir(key), 0o700); err != nil {
		return err
	}
	return os.Mkdir(r.JobDir(key, turn), 0o700)
}

// SaveLost writes watch.json.
func (r *Run) SaveLost(key Key, turn Turn, lost *Lost) error {
	return Write(filepath.Join(r.JobDir(key, turn), "watch.json"), lost)
}

// Turns lists the turns that have been claimed, in order.
func (r *Run) Turns(key Key) ([]Turn, error) {
	turns, _, err := r.TurnsAndRequests(key, Turn{})
	return turns, err
}

// Jobs reads a unit's jobs, in order. One that is claimed and not yet written has only its Turn.
func (r *Run) Jobs(key Key) ([]Job, error) {
	turns, err := r.Turns(key)
	if err != nil {
		return nil, err
	}
	jobs := make([]Job, len(turns))
	for i, turn := range turns {
		job := &jobs[i]
		job.Turn = turn
		err := Read(r.JobPath(key, turn), job)
		if errors.Is(err, fs.ErrNotExist) {
			if names, _ := Names(r.JobDir(key, turn)); !slices.Contains(names, "job.json") {
				continue
			}
			err = Read(r.JobPath(key, turn), job)
		}
		if err != nil {
			return nil, err
		}
		if job.Final != nil {
			continue
		}
		if names, _ := Names(r.JobDir(key, turn)); slices.Contains(names, "watch.json") {
			job.Lost = &Lost{}
			if err := Read(filepath.Join(r.JobDir(key, turn), "watch.json"), job.Lost); err != nil {
				return nil, err
			}
		}
	}
	return jobs, nil
}

// InRound returns the jobs of one round.
func InRound(jobs []Job, round int) []Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job Job) bool { return job.Turn.Round != round })
}
