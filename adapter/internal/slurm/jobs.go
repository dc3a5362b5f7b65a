package slurm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Job is a job, or one element of an array, as Slurm last described it. It is stored in run records, so its fields
// may only be added to.
type Job struct {
	// ID is "123", or "123_4" for an element. An element's own number is not used to address it,
	// because that of the last one means the whole array.
	ID string `json:"id"`
	// Number is SLURM_JOB_ID.
	Number    string `json:"number,omitempty"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
	Nodes     string `json:"nodes,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Start is an estimate while the job is pending, and End its limit while it runs.
	Start       time.Time `json:"start,omitzero"`
	End         time.Time `json:"end,omitzero"`
	PreemptTime time.Time `json:"preemptTime,omitzero"`
	// Limit is set only by those who have asked [Client.TimeLimit].
	Limit time.Duration `json:"-"`
	// Restarts counts the job's requeues, from the moment that each is ordered. Accounting does not give it.
	Restarts int `json:"restarts,omitempty"`
	// FailedProlog may be why the job was cancelled. CancelledByUser says that it was not root, and so not slurmd.
	FailedProlog    *PrologFailure `json:"failedProlog,omitempty"`
	CancelledByUser bool           `json:"cancelledByUser,omitempty"`
	Comment         string         `json:"-"`
	// Submitted and Command tell jobs with the same id apart. Command has the script's path: it is the
	// script and perhaps its arguments from the controller, and the whole call of sbatch from accounting.
	Submitted time.Time `json:"-"`
	Command   string    `json:"-"`
}

var (
	endedStates = []string{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL",
		"OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"}
	pendingStates = []string{"PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
	runningStates = []string{"RUNNING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING"}
)

// Ended reports a final state.
func (j Job) Ended() bool { return slices.Contains(endedStates, j.State) }

// Completing reports that Slurm is ending the job's processes. Its final state is hidden meanwhile.
func (j Job) Completing() bool { return j.State == "COMPLETING" || j.State == "STAGE_OUT" }

// Pending reports that the job has yet to start.
func (j Job) Pending() bool { return slices.Contains(pendingStates, j.State) }

// Running reports that the job holds its nodes and is not being ended.
func (j Job) Running() bool { return slices.Contains(runningStates, j.State) }

// ExistedAt reports whether the job may have been submitted by a time on another machine's clock. One that
// was not has only inherited its id from the job that was known then.
func (j Job) ExistedAt(t time.Time) bool {
	const clockDifference = 5 * time.Minute // the most that munge allows
	return j.Submitted.Before(t.Add(clockDifference))
}

// ArrayID returns the id of the job's array, or the job's own.
func ArrayID(id string) string {
	array, _, _ := strings.Cut(id, "_")
	return array
}

// OwnJob returns the id of the job that this process runs in, or "".
func OwnJob() string {
	if array, index := os.Getenv("SLURM_ARRAY_JOB_ID"), os.Getenv("SLURM_ARRAY_TASK_ID"); array != "" && index != "" {
		return array + "_" + index
	}
	return os.Getenv("SLURM_JOB_ID")
}

// OwnTimes returns the start and the end of the job that this process runs in, as they were when it started. It returns
// nil if the environment does not say, or the job has no time limit.
func OwnTimes() *Job {
	job := &Job{Start: epoch(os.Getenv("SLURM_JOB_START_TIME")), End: epoch(os.Getenv("SLURM_JOB_END_TIME"))}
	const unlimited = 365 * 24 * time.Hour // how Slurm writes no limit
	if job.Start.IsZero() || !job.End.After(job.Start) || job.End.Sub(job.Start) >= unlimited {
		return nil
	}
	return job
}

// The comment and the command can hold the separator, so they come last, with a number between them.
const jobFormat = "JobID:|,ArrayJobID:|,ArrayTaskID:|,State:|,Reason:|,NodeList:|,Partition:|,StartTime:|,EndTime:|,PreemptTime:|,RestartCnt:|,Comment:|,SubmitTime:|,Command:|"

// Queue lists this user's jobs, including those that ended less than MinJobAge ago.
func (c Client) Queue(ctx context.Context) ([]Job, error) {
	out, err := c.run(ctx, "squeue", "-h", "-a", "-t", "all", "-u", strconv.Itoa(os.Getuid()), "-O", jobFormat)
	return parseQueue(out), err
}

// Elements asks the controller about one job, or about all of an array.
func (c Client) Elements(ctx context.Context, id string) ([]Job, error) {
	return elementsOf(c.run(ctx, "squeue", jobQuery(id)...))
}

func jobQuery(id string) []string { return []string{"-h", "-t", "all", "-j", id, "-O", jobFormat} }

// elementsOf reads squeue's answer to a jobQuery.
func elementsOf(out string, err error) ([]Job, error) {
	if err != nil && !refused(err, "Invalid job id") {
		return nil, err
	}
	return parseQueue(out), nil
}

// Job asks the controller about one job. It returns nil if the controller does not know it.
func (c Client) Job(ctx context.Context, id string) (*Job, error) { return c.Own(ctx, id, id) }

// Own is Job for a job whose SLURM_JOB_ID is known too. Asked about ARRAY_INDEX, the controller sends the records of all
// of the array's elements. Asked by that number it sends one, except for the last element, which has the array's.
func (c Client) Own(ctx context.Context, id, number string) (*Job, error) {
	jobs, err := c.Elements(ctx, cmp.Or(number, id))
	return withID(jobs, id), err
}

func withID(jobs []Job, id string) *Job {
	if i := slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

// TimeLimit returns a job's time limit, or 0 if it has none or Slurm does not say.
func (c Client) TimeLimit(ctx context.Context, id string) time.Duration {
	out, _ := c.run(ctx, "squeue", "-h", "-t", "all", "-j", id, "-o", "%l")
	limit, _ := plan.SlurmTime(strings.TrimSpace(out))
	return limit
}

func parseQueue(out string) []Job {
	var jobs []Job
	for _, f := range rows(out, 12) {
		job := Job{
			ID: f[0], Number: f[0], State: f[3], Reason: known(f[4]), Nodes: known(f[5]), Partition: f[6],
			Start: epoch(f[7]), End: epoch(f[8]), PreemptTime: epoch(f[9]),
		}
		job.Restarts, _ = strconv.Atoi(f[10])
		job.Comment, job.Submitted, job.Command = splitAtTime(strings.TrimSuffix(f[11], "|"))
		jobs = append(jobs, elements(job, f[1], known(f[2]))...)
	}
	return jobs
}

// rows splits each line into n fields. The last is free text, so a line with fewer continues it.
func rows(out string, n int) (all [][]string) {
	for line := range strings.Lines(out) {
		line = strings.TrimSpace(line)
		if fields := strings.SplitN(line, "|", n); len(fields) == n {
			all = append(all, fields)
		} else if len(all) > 0 {
			all[len(all)-1][n-1] += " " + line
		}
	}
	return all
}

// splitAtTime reads "TEXT|SECONDS|TEXT", where either text may hold the separator.
func splitAtTime(text string) (before string, at time.Time, after string) {
	pieces := strings.Split(text, "|")
	for i := len(pieces) - 2; i > 0; i-- {
		if at = epoch(pieces[i]); !at.IsZero() {
			return known(strings.Join(pieces[:i], "|")), at, known(strings.Join(pieces[i+1:], "|"))
		}
	}
	return known(text), time.Time{}, ""
}

// elements gives each of the indexes that share a row its own Job.
func elements(job Job, array, indexes string) []Job {
	if indexes == "" {
		return []Job{job}
	}
	var jobs []Job
	for _, index := range ParseRanges(indexes) {
		job.ID = array + "_" + strconv.Itoa(index)
		jobs = append(jobs, job)
	}
	return jobs
}

func epoch(text string) time.Time {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// sacctTimeout is short, since a database that is down can keep sacct waiting for minutes, and its answer is never required.
const sacctTimeout = 20 * time.Second

// ErrNoAccounting says that the site keeps no history of jobs.
var ErrNoAccounting = errors.New("accounting is disabled")

// History asks accounting about jobs. Jobs that it does not know, or not yet, are left out.
func (c Client) History(ctx context.Context, ids []string) ([]Job, error) {
	arrays := make([]string, len(ids))
	for i, id := range ids {
		arrays[i] = ArrayID(id)
	}
	slices.Sort(arrays)
	ctx, cancel := context.WithTimeout(ctx, sacctTimeout)
	defer cancel()
	var jobs []Job
	for batch := range slices.Chunk(slices.Compact(arrays), 1000) {
		out, err := c.run(ctx, "sacct", "-n", "-P", "-X", "-j", strings.Join(batch, ","), "-o", "JobID,State,NodeList,Start,End,Submit,SubmitLine")
		if refused(err, "accounting storage is disabled") || errors.Is(err, exec.ErrNotFound) {
			return nil, ErrNoAccounting
		} else if err != nil {
			return nil, err
		}
		jobs = append(jobs, parseHistory(out)...)
	}
	return jobs, nil
}

func parseHistory(out string) []Job {
	var jobs []Job
	for _, f := range rows(out, 7) {
		if f[1] == "RESIZING" {
			continue
		}
		state, by, _ := strings.Cut(f[1], " ") // "CANCELLED by 1001"
		array, indexes, _ := strings.Cut(f[0], "_")
		job := Job{
			ID: f[0], State: state, Nodes: known(f[2]), Start: epoch(f[3]), End: epoch(f[4]), Submitted: epoch(f[5]), Command: f[6],
			CancelledByUser: by != "" && by != "by 0",
		}
		jobs = append(jobs, elements(job, array, indexes)...)
	}
	return jobs
}

// Cancel ends jobs. Jobs that have ended already are no error.
func (c Client) Cancel(ctx context.Context, ids ...string) error {
	for batch := range slices.Chunk(ids, 1000) {
		if _, err := c.run(ctx, "scancel", batch...); err != nil && !refused(err, "Invalid job id", "already completing or completed") {
			return err
		}
	}
	return nil
}

// SignalSteps sends a signal, named without SIG, to the tasks of all of a job's steps.
func (c Client) SignalSteps(ctx context.Context, id, signal string) error {
	_, err := c.run(ctx, "scancel", "-s", signal, id)
	return err
}

// SignalBatch sends a signal, named without SIG, to the batch steps of jobs.
func (c Client) SignalBatch(ctx context.Context, signal string, ids ...string) error {
	_, err := c.run(ctx, "scancel", append([]string{"--batch", "--signal=" + signal}, ids...)...)
	return err
}

// Update changes a job. A setting is NAME=value, as scontrol takes it.
func (c Client) Update(ctx context.Context, id string, settings ...string) error {
	_, err := c.run(ctx, "scontrol", append([]string{"update", "JobId=" + id}, settings...)...)
	return err
}

// Release lifts a user's hold.
func (c Client) Release(ctx context.Context, id string) error {
	_, err := c.run(ctx, "scontrol", "release", id)
	return err
}

// SignalNamed signals the tasks of those of a job's steps whose names are picked. A signal to srun would kill them.
func (c Client) SignalNamed(ctx context.Context, job, signal string, picked func(name string) bool) error {
	out, err := c.run(ctx, "squeue", "--noheader", "--steps", "--jobs="+job, "--format=%i %j")
	if err != nil {
		return err
	}
	for line := range strings.Lines(out) {
		// The last element of an array has the number of the whole, so the list may hold other elements' steps.
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		owner, number, _ := strings.Cut(id, ".")
		if _, notNumber := strconv.Atoi(number); owner == job && notNumber == nil && picked(name) {
			err = errors.Join(err, c.SignalSteps(ctx, id, signal)) // one that has just ended must not cost the others theirs
		}
	}
	return err
}
