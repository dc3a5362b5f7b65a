package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
)

// standby is the Slurm job that follows this one.
type standby struct {
	s *supervisor
	// mu is held across sbatch, so that a cancel finds the job that is being queued.
	mu        sync.Mutex
	order     queue.Order
	id        string
	uncertain bool // a job may exist under the token
	unwanted  bool
	keptOff   bool // it cannot land on the nodes that this job has lost
}

func newStandby(s *supervisor) *standby { return &standby{s: s} }

// start queues the standby beside the work, and keeps trying if the site refuses it.
func (b *standby) start(ctx context.Context) {
	go func() {
		for pause := 15 * time.Second; ; pause = min(2*pause, 10*time.Minute) {
			err := b.queue(ctx, nil)
			if err != nil && pause == 15*time.Second && ctx.Err() == nil {
				b.s.output.Printf("warning: the unit is unprotected, since its standby could not be queued: %v; the work goes on", err)
			}
			if err == nil || !slurm.Pause(ctx, pause) {
				return
			}
		}
	}()
}

// queue submits the next job, unless that has been done. It wakes after this job and the others named.
func (b *standby) queue(ctx context.Context, after []string) error {
	s := b.s
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.id != "" || b.unwanted {
		return nil
	}
	err := b.submit(ctx, after)
	standby := &record.Standby{Job: b.id, Exclude: b.order.Submission.Exclude}
	if err != nil {
		standby.Error = err.Error()
	}
	s.journal.update(func(job *record.Job) { job.Standby = standby })
	s.monitor.checkMarker()
	return err
}

func (b *standby) submit(ctx context.Context, after []string) error {
	s := b.s
	order := nextOrder(s.run, s.round, s.key, s.turn, s.submitEnv).Avoiding(ctx, s.client, b.badNodes())
	order.Dependency = queue.AfterAny(append(after, s.id))
	if s.stage.Limited() {
		// A job outside the array escapes its limit. So it waits for the stage's arrays, and then in one of
		// maxParallel lanes, in each of which singleton lets one job run.
		arrays, err := b.arrays(ctx)
		if err != nil {
			return err
		}
		order.JobName = fmt.Sprintf("%s.%s.%d", s.run.ID, record.FileName(s.key.Stage), s.key.Index%s.stage.MaxParallel)
		order.Dependency = queue.AfterAny(slices.Concat(after, []string{s.id}, arrays)) + ",singleton"
	}
	var id string
	var err error
	if b.uncertain {
		id, err = s.client.FindToken(ctx, order.Submission.Token)
	}
	if id == "" && err == nil {
		var receipt slurm.Receipt
		receipt, err = s.client.Submit(ctx, order.Request(), 0)
		id, b.uncertain = receipt.ID, errors.Is(err, slurm.ErrUncertain)
	}
	if err != nil {
		return err
	}
	b.order, b.id = order, order.Submission.Element(id, s.key.Index)
	if order.Held() {
		if err := s.client.Release(ctx, b.id); err != nil {
			s.warn("the standby is held: %v; run 'scontrol release %s'", err, b.id)
		}
	}
	return nil
}

// nextOrder describes the job that follows the given turn of a unit.
func nextOrder(run *record.Run, round *record.Round, key record.Key, turn record.Turn, env []string) queue.Order {
	submission := record.Submission{Stage: key.Stage, Token: run.Token(key, turn.Next()), Indexes: strconv.Itoa(key.Index)}
	if first := round.Submission(key); first != nil {
		submission.Offset, submission.Array = first.Offset, first.Array
	}
	return queue.Order{Run: run, Stage: run.Stage(key.Stage), Turn: turn.Next(), Submission: submission, Env: env}
}

// keepOff excludes nodes from a queued job: those that have just failed, and as many of the others as it can spare.
func keepOff(ctx context.Context, order queue.Order, id string, failed, others []string) error {
	var client slurm.Client
	others = slices.DeleteFunc(slices.Clone(others), func(node string) bool { return slices.Contains(failed, node) })
	order = order.Avoiding(ctx, client, slices.Concat(failed, others))
	if len(order.Submission.Exclude) > 0 {
		if err := client.Update(ctx, id, "ExcNodeList="+order.ExcludeList()); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(failed, func(node string) bool { return !slices.Contains(order.Submission.Exclude, node) }) {
		return errors.New("it could never start without it")
	}
	return nil
}

// hasten lets a standby start although the job before it stays COMPLETING on a dead node, which it does
// until Slurm notices. Slurm would give that node out again meanwhile, so the standby must have been kept
// off it. If this fails, or the standby is in a lane of maxParallel, it starts later.
func hasten(ctx context.Context, order queue.Order, id string) {
	if !order.Stage.Limited() {
		_ = slurm.Client{}.Update(ctx, id, "Dependency=")
	}
}

// badNodes lists the nodes that the next job should avoid, those that matter most first.
func (b *standby) badNodes() []string {
	s := b.s
	nodes := slices.Concat(recovery.BadNodes(s.history()...), badnodes.Excluded(s.run.Home(), s.round.Site.Name))
	seen := map[string]bool{}
	return slices.DeleteFunc(nodes, func(node string) bool {
		repeated := seen[node]
		seen[node] = true
		return repeated
	})
}

// arrays returns the ids of the stage's arrays in this round, once submit has queued them all, and in
// the retries that have followed it.
func (b *standby) arrays(ctx context.Context) (ids []string, err error) {
	s := b.s
	round := s.round
	err = s.persist(ctx, cachePatience, func() (err error) {
		if !round.Complete {
			if round, err = s.run.Round(s.turn.Round); err != nil {
				round = s.round
			} else if !round.Complete {
				err = errors.New("the sweep is still being submitted")
			}
		}
		return err
	})
	rounds, _ := s.run.Rounds() // this round's arrays matter most
	for _, round := range append(rounds[min(s.turn.Round, len(rounds)):], round) {
		for _, submission := range round.Submissions {
			if submission.Stage == s.key.Stage && submission.Job != "" {
				ids = append(ids, submission.Job)
			}
		}
	}
	if len(ids) > 0 {
		return ids, nil
	}
	return nil, err
}

// cancel takes the standby out of the queue. One that escapes finds the unit ended, and does nothing.
func (b *standby) cancel(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unwanted = true
	if b.id == "" && b.uncertain {
		b.id, _ = b.s.client.FindToken(ctx, b.s.run.Token(b.s.key, b.s.turn.Next()))
	}
	if b.id != "" && !b.tookOver() && b.s.client.Cancel(ctx, b.id) == nil {
		b.id, b.uncertain = "", false
	}
}

// handOver makes sure that a next job exists, and keeps it off the nodes that have failed. If there can
// be none, it turns the decision into a stop.
func (b *standby) handOver(ctx context.Context, decision recovery.Decision) recovery.Decision {
	s := b.s
	err := b.queue(ctx, nil)
	// Nodes that are still ours can wait for a controller that is away.
	for deadline := time.Now().Add(diskPatience); errors.Is(err, slurm.ErrUnreachable) && time.Now().Before(deadline) && slurm.Pause(ctx, 2*time.Second); {
		err = b.queue(ctx, nil)
	}
	if over := s.journal.read().Ending; over.Reason == record.Cancelled {
		return recovery.Decision{Cause: *over}
	} else if err != nil {
		return recovery.Decision{Cause: decision.Cause, Why: fmt.Sprintf("the next Slurm job could not be queued (%v); run 'dispatch retry %s'", err, s.run.ID)}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if word, err := s.client.Job(ctx, b.id); err == nil && (word == nil || word.State == "CANCELLED") && !b.tookOver() {
		cause := *recovery.Describe(record.Cancelled, b.id, time.Now())
		cause.Message = decision.Cause.Message + ", and its standby, " + b.id + ", had been cancelled"
		return recovery.Decision{Cause: cause}
	}
	job := s.journal.read()
	if failed := append(recovery.BadNodes(record.Job{Attempts: job.Attempts, Ending: job.Ending}), job.DeadSpares...); len(failed) > 0 {
		err := keepOff(ctx, b.order, b.id, failed, b.badNodes())
		if b.keptOff = err == nil; err != nil && !b.tookOver() {
			s.warn("the next job may use %s again: %v", strings.Join(failed, ", "), err)
		}
	}
	return decision
}

// tookOver reports that the standby has started already, as it does when Slurm has lost this node.
func (b *standby) tookOver() bool {
	turns, _ := b.s.run.Turns(b.s.key)
	return slices.Contains(turns, b.s.turn.Next())
}

// release is called when nothing of this job's is running any more.
func (b *standby) release(ctx context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.id != "" && b.keptOff {
		hasten(ctx, b.order, b.id)
	}
}
