package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/watch"
)

// realSlurm implements controller with Slurm's commands.
type realSlurm struct {
	client   slurm.Client
	lifeline *slurm.Lifeline
	unit
	id       string
	restarts int
	started  time.Time
	nodes    []string
	// env is the environment as it was before env and setup.
	env  []string
	post event.Post

	termsOnce sync.Once
	terms     []record.Term
}

func (r *realSlurm) Job(ctx context.Context, id string) (*slurm.Job, error) {
	if id != r.id {
		// A controller that has lost its state may have given the id to another job.
		job, err := r.client.Job(ctx, id)
		if job != nil && !r.run.Owns(r.round, *job) {
			job = nil
		}
		return job, err
	}
	job, err := r.client.Own(ctx, id, os.Getenv("SLURM_JOB_ID"))
	r.examineEnd(ctx, job)
	return job, err
}

func (r *realSlurm) OwnJobInOutage(ctx context.Context) (*slurm.Job, error) {
	job, err := r.lifeline.Own(ctx)
	r.examineEnd(ctx, job)
	return job, err
}

// examineEnd adds to a report of this job, if it is ending, what squeue leaves out of the cause.
func (r *realSlurm) examineEnd(ctx context.Context, job *slurm.Job) {
	cancelled := recovery.OwnReason(job) == record.Cancelled && !recovery.Requeued(r.restarts, job)
	if recovery.Requeued(r.restarts, job) && job.State == "CANCELLED" && r.round.Site.Prolog.OnNodes {
		(&slurm.PrologInquiry{}).Examine(ctx, job)
	} else if cancelled && r.prologMayHaveFailed() {
		job.Nodes = strings.Join(r.nodes, ",") // Slurm lists only the nodes on which the job has yet to end
		(&slurm.PrologInquiry{}).Examine(ctx, job)
	} else if recovery.OwnReason(job) == record.TimeLimit {
		job.Limit = r.client.TimeLimit(ctx, r.id)
	}
}

// prologMayHaveFailed reports whether a Prolog can be why the job has just been cancelled. Even under
// PrologFlags=Alloc, Slurm can start the script while another node's is running, or just after one has failed.
func (r *realSlurm) prologMayHaveFailed() bool {
	return r.round.Site.Prolog.OnNodes && (len(r.nodes) > 1 || time.Since(r.started) < time.Minute)
}

// Cancel takes the standby's backup first, or the standby's end would start it.
func (r *realSlurm) Cancel(ctx context.Context, id string, evenIfStarted bool) error {
	queue.CancelBackup(ctx, r.run, r.round.Site, r.key, r.turn.Next(), r.id)
	if job, err := r.Job(ctx, id); job == nil {
		return err
	} else if job.Running() && !evenIfStarted {
		return errStarted
	}
	return r.client.Cancel(ctx, id)
}

func (r *realSlurm) CancelBackup(ctx context.Context) {
	queue.CancelBackup(ctx, r.run, r.round.Site, r.key, r.turn, r.id)
}

func (r *realSlurm) LastReport(ctx context.Context, id string) (*slurm.Job, error) {
	return status.NewView(ctx).Word(r.run, r.round, id)
}

func (r *realSlurm) Probe(ctx context.Context, node string) error {
	return watch.Probe(ctx, node, 10*time.Second)
}

func (r *realSlurm) next() queue.Order { return queue.Next(r.run, r.round, r.key, r.turn, r.env) }

// withRemembered adds the nodes that have failed the user's other runs.
func (r *realSlurm) withRemembered(nodes []string) []string {
	return slices.Concat(nodes, badnodes.Excluded(r.run.Home(), r.round.Site.Name))
}

func (r *realSlurm) QueueStandby(ctx context.Context, after, avoid []string) event.StandbyQueued {
	order, change := r.changedNext(ctx)
	order = r.withUsableTerms(ctx, order).Avoiding(ctx, r.client, r.withRemembered(avoid))
	after = slices.Concat(after, []string{r.id})
	order.Dependency = queue.AfterAny(after)
	if stage := r.stage(); stage.Limited() {
		// A job outside the array escapes its limit. So it waits for the stage's arrays, and then in one of
		// maxParallel lanes, in each of which singleton lets one job run.
		arrays, err := r.arrays(ctx)
		if err != nil {
			return event.StandbyQueued{Err: err}
		}
		order.JobName = fmt.Sprintf("%s.%s.%d", r.run.ID, record.FileName(r.key.Stage), r.key.Index%stage.MaxParallel)
		order.Dependency = queue.AfterAny(slices.Concat(after, arrays)) + ",singleton"
	}
	client := slurm.Client{Cluster: order.HomeCluster(r.round)}
	receipt, err := client.Submit(ctx, order.Request(), 0)
	if err != nil {
		return event.StandbyQueued{Err: err}
	}
	id := r.adopt(ctx, receipt.ID)
	order.GuardProlog(ctx, client, r.round.Site, id, after...)
	return event.StandbyQueued{Job: id, Exclude: order.Submission.Exclude, Change: change, Terms: r.termsAfter(ctx, order, id)}
}

func (r *realSlurm) FindStandby(ctx context.Context) (string, error) {
	id, err := r.client.FindToken(ctx, r.next().Submission.Token)
	if id == "" {
		return "", err
	}
	return r.adopt(ctx, id), nil
}

// adopt returns the standby's id, given what sbatch has made. It undoes the script's own --hold and --mail-type.
func (r *realSlurm) adopt(ctx context.Context, submitted string) string {
	order := r.next()
	id := order.Submission.Element(submitted, r.key.Index)
	if err := notify.Mute(ctx, r.client, order.Stage, id); err != nil {
		r.post.Warnf("Slurm may mail of the standby, %s, as if it were the run: %v", id, err)
	}
	if order.Held() {
		if err := r.client.Release(ctx, id); err != nil {
			r.post.Warnf("the standby is held: %v; run 'scontrol release %s'", err, id)
		}
	}
	return id
}

// arrays returns the ids of the stage's arrays in this round, once submit has queued them all, and in the retries
// that have followed it.
func (r *realSlurm) arrays(ctx context.Context) (ids []string, err error) {
	own := r.round
	pause := func(d time.Duration) bool { return slurm.Pause(ctx, d) }
	err = retry(record.CachePatience, pause, func() error {
		if own.Complete {
			return nil
		}
		latest, err := r.run.Round(r.turn.Round)
		if err != nil {
			return err
		}
		if own = latest; !own.Complete {
			return errors.New("the sweep is still being submitted")
		}
		return nil
	})
	rounds, _ := r.run.Rounds() // this round's arrays matter most
	for _, round := range append(rounds[min(r.turn.Round, len(rounds)):], own) {
		for _, submission := range round.Submissions {
			if submission.Stage == r.key.Stage && submission.Job != "" {
				ids = append(ids, submission.Job)
			}
		}
	}
	if len(ids) > 0 {
		return ids, nil
	}
	return nil, err
}

func (r *realSlurm) KeepOff(ctx context.Context, standby string, failed, others []string) error {
	order, _ := r.changedNext(ctx)
	return order.KeepOff(ctx, standby, failed, r.withRemembered(others))
}

func (r *realSlurm) StartEarly(ctx context.Context, standby string) {
	r.next().StartEarly(ctx, standby)
}
