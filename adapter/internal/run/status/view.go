package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// forgotten is the state under which it is kept that neither the controller nor accounting knows a job.
const forgotten = "FORGOTTEN"

// recent covers a slow submission, and the five minutes by which munge lets clocks differ.
const recent = 10 * time.Minute

// ErrAccountingDown says that the controller has forgotten a job, and that accounting may know it later.
var ErrAccountingDown = errors.New("accounting does not answer")

// View is one look at Slurm: the first question about a cluster calls squeue, and the answer serves
// all others. Records that are read after that are at least as new, so that a job which has left the
// queue has written all that it ever will.
type View struct {
	ctx      context.Context
	mu       sync.Mutex
	clusters map[string]*queue
}

// NewView asks Slurm nothing until a unit is found that is not done.
func NewView(ctx context.Context) *View { return &View{ctx: ctx, clusters: map[string]*queue{}} }

type queue struct {
	client  slurm.Client
	asked   time.Time
	err     error
	jobs    map[string]slurm.Job
	byToken map[string]string // to a job's or an array's id

	// late holds the jobs that were queued after squeue had answered, and askedAgain the arrays that were asked about.
	late       map[string]slurm.Job
	askedAgain map[string]error

	history    map[string]slurm.Job
	lookedUp   map[string]bool
	historyErr error

	prologs slurm.PrologInquiry
}

func (v *View) queue(cluster string) *queue {
	v.mu.Lock()
	defer v.mu.Unlock()
	if q := v.clusters[cluster]; q != nil {
		return q
	}
	q := &queue{
		client: slurm.Client{Cluster: cluster}, jobs: map[string]slurm.Job{}, byToken: map[string]string{},
		late: map[string]slurm.Job{}, askedAgain: map[string]error{}, history: map[string]slurm.Job{}, lookedUp: map[string]bool{},
	}
	q.prologs.Client = q.client
	var jobs []slurm.Job
	jobs, q.err = q.client.Queue(v.ctx)
	q.asked = time.Now()
	for _, job := range jobs {
		q.jobs[job.ID] = job
		// Of two jobs with one token only one does anything, and it is not the one that ends first.
		if _, taken := q.byToken[job.Token()]; !taken || !job.Ended() {
			q.byToken[job.Token()] = slurm.ArrayID(job.ID)
		}
	}
	v.clusters[cluster] = q
	return q
}

// Jobs returns all that the controller listed of this user's jobs, in no order.
func (v *View) Jobs(cluster string) (map[string]slurm.Job, error) {
	q := v.queue(cluster)
	return maps.Clone(q.jobs), q.err
}

// latecomer asks about a job that the listing lacks, since it may have been queued a moment after it.
// Such a job counts as live whatever its state, because its records may not have been read.
func (v *View) latecomer(q *queue, id string, owns func(slurm.Job) bool) *slurm.Job {
	v.mu.Lock()
	defer v.mu.Unlock()
	array := slurm.ArrayID(id)
	if _, asked := q.askedAgain[array]; !asked {
		var jobs []slurm.Job
		jobs, q.askedAgain[array] = q.client.Elements(v.ctx, array)
		for _, job := range jobs {
			q.late[job.ID] = job
		}
	}
	job, found := q.late[id]
	if !found && q.askedAgain[array] == nil || found && !owns(job) {
		return nil
	}
	if !found || job.Ended() {
		job = slurm.Job{ID: id, State: "COMPLETING"}
	}
	return &job
}

// accounted asks accounting, once an array. certain says that asking again would not help.
func (v *View) accounted(q *queue, id string, owns func(slurm.Job) bool) (job *slurm.Job, certain bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if array := slurm.ArrayID(id); q.historyErr == nil && !q.lookedUp[array] {
		q.lookedUp[array] = true
		var jobs []slurm.Job
		jobs, q.historyErr = q.client.History(v.ctx, []string{array})
		for _, job := range jobs {
			q.history[job.ID] = job
		}
	}
	// The controller has let the job go, so a row that says that it lives is out of date.
	if found, ok := q.history[id]; ok && found.Ended() && owns(found) {
		return &found, true
	}
	return nil, errors.Is(q.historyErr, slurm.ErrNoAccounting)
}

// examine finds out whether it was a failed Prolog that cancelled a job.
func (v *View) examine(q *queue, job *slurm.Job) {
	v.mu.Lock()
	defer v.mu.Unlock()
	q.prologs.Examine(v.ctx, job)
}

// cancelledByDispatch reports that dispatch cancel has marked all of a round's stages.
func (in *inspection) cancelledByDispatch(round *record.Round) bool {
	return !slices.ContainsFunc(in.run.Stages, func(stage record.Stage) bool { return !round.StageCancelled(stage.Name) })
}

// Word returns Slurm's last word on one of a run's jobs, or nil if nobody remembers it.
func (v *View) Word(run *record.Run, round *record.Round, id string) (*slurm.Job, error) {
	in := &inspection{view: v, run: run, seen: map[*record.Round]map[string]slurm.Job{}}
	word := in.word(round, id, time.Time{})
	if word == nil && in.slurmErr == nil && round.Observed[id].ID == "" {
		if err := v.queue(round.Cluster).historyErr; err != nil && !errors.Is(err, slurm.ErrNoAccounting) {
			return nil, ErrAccountingDown
		}
	}
	return word, in.slurmErr
}

// word returns Slurm's last word on one of the run's jobs, or nil. written is the time of the record that names it.
func (in *inspection) word(round *record.Round, id string, written time.Time) *slurm.Job {
	if id == "" {
		return nil
	}
	if job, ok := round.Observed[id]; ok {
		if job.State == forgotten {
			return nil
		}
		return &job
	}
	q := in.queue(round)
	if q.err != nil {
		return nil
	}
	owns := func(job slurm.Job) bool { return in.run.Owns(round, job) }
	job, listed := q.jobs[id]
	if !listed && q.asked.Sub(written) < recent {
		if late := in.view.latecomer(q, id, owns); late != nil {
			return late
		}
	}
	if !listed || !owns(job) {
		found, certain := in.view.accounted(q, id, owns)
		if found == nil {
			if certain || time.Since(round.Created) > 30*24*time.Hour {
				in.observe(round, slurm.Job{ID: id, State: forgotten})
			}
			return nil
		}
		job = *found
	}
	if job.State == "CANCELLED" && round.Site.Prolog.OnNodes && !in.cancelledByDispatch(round) {
		in.view.examine(q, &job)
	}
	if job.Ended() {
		in.observe(round, job)
	}
	return &job
}

func (in *inspection) observe(round *record.Round, job slurm.Job) {
	if in.seen[round] == nil {
		in.seen[round] = map[string]slurm.Job{}
	}
	in.seen[round][job.ID] = job
}
