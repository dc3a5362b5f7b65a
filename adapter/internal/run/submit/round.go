package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// patience is how long a person at a terminal waits for a silent controller.
const patience = 45 * time.Second

var (
	errInterrupted      = errors.New("interrupted")
	errNothingSubmitted = exit.With(exit.CtrlC, errors.New("interrupted; nothing was submitted"))
)

// Notef tells the user something.
type Notef func(format string, args ...any)

// queuer makes the sbatch calls of one round.
type queuer struct {
	run    *record.Run
	round  *record.Round
	client slurm.Client
	config slurm.Config
	notef  Notef
	// changes are the run's, as they were when the round was planned.
	changes record.Changes
	// earlier holds, by stage, the live jobs of earlier rounds.
	earlier map[string][]string
}

// site asks for the configuration of the cluster that the stage will run on.
func site(ctx context.Context, stage *record.Stage) (slurm.Client, slurm.Config, error) {
	var client slurm.Client
	cluster, named := stage.Options.Get("clusters")
	if !named {
		cluster = cmp.Or(os.Getenv("SBATCH_CLUSTERS"), os.Getenv("SLURM_CLUSTERS"))
	}
	if !strings.Contains(cluster, ",") && cluster != "all" {
		client.Cluster = cluster
	}
	config, err := client.Config(ctx)
	if _, refused := errors.AsType[*slurm.Refusal](err); refused {
		// Some sites keep scontrol from their users. The supervisor and the launcher manage without.
		return client, slurm.DefaultConfig(), nil
	}
	if client.Cluster != cluster {
		// Slurm will choose among several clusters, so the job must ask its own which processes it signals.
		config.Proctrack = ""
	}
	return client, config, exit.With(exit.Unavailable, err)
}

// arrayLimit returns the number of elements that one array can have.
func arrayLimit(config slurm.Config) int {
	limit := config.MaxArraySize
	for setting := range strings.SplitSeq(config.Settings["SchedulerParameters"], ",") {
		if value, ok := strings.CutPrefix(setting, "max_array_tasks="); ok {
			if tasks, err := strconv.Atoi(value); err == nil {
				limit = min(limit, tasks)
			}
		}
	}
	return limit
}

// picker returns what sets a unit's submission apart from others, or nil if the unit is not to be queued.
type picker func(record.Key) *record.Submission

// submissions splits the picked units into one submission for each array and set of values, in the order of the stages.
func submissions(run *record.Run, round, limit int, picked picker) ([]record.Submission, error) {
	var all []record.Submission
	for _, stage := range run.Stages {
		array := len(stage.Sweep) > 0
		if array && limit < 1 {
			return nil, exit.Usagef("a sweep needs job arrays, which this cluster has turned off (MaxArraySize=0)")
		}
		for offset, size := 0, stage.Sweep.Size(); offset < size; offset += max(limit, 1) {
			var kinds []record.Submission
			indexes := map[int][]int{} // by kind
			for index := offset; index < min(offset+max(limit, 1), size); index++ {
				if kind := picked(record.Key{Stage: stage.Name, Index: index}); kind != nil {
					i := slices.IndexFunc(kinds, func(other record.Submission) bool {
						return other.Script == kind.Script && other.Unstarted == kind.Unstarted && slices.Equal(other.Terms, kind.Terms)
					})
					if i < 0 {
						i, kinds = len(kinds), append(kinds, *kind)
					}
					indexes[i] = append(indexes[i], index)
				}
			}
			for i, s := range kinds {
				named := record.Key{Stage: stage.Name, Index: offset}
				if i > 0 {
					named.Index = indexes[i][0]
				}
				s.Token = run.Token(named, record.Turn{Round: round, Number: 1})
				s.Stage, s.Indexes, s.Offset, s.Array = stage.Name, slurm.FormatRanges(indexes[i]), offset, array
				all = append(all, s)
			}
		}
	}
	return all, nil
}

// dependency says when a submission wakes up. Whether its units are then due is for their supervisors to find out.
func (q *queuer) dependency(position int) string {
	submission := q.round.Submissions[position]
	stage := q.run.Stage(submission.Stage)
	var after []string
	if stage.Limited() {
		after = slices.Clone(q.earlier[stage.Name])
	}
	for _, name := range stage.Needs {
		after = append(after, q.earlier[name]...)
	}
	twin := ""
	for _, other := range q.round.Submissions[:position] {
		paired := stage.SharesSweep && submission.Array && q.run.Stage(other.Stage).SharesSweep
		switch {
		case other.Stage == stage.Name && stage.Limited():
		case !slices.Contains(stage.Needs, other.Stage), paired && other.Offset != submission.Offset:
			continue
		case paired && other.Indexes == submission.Indexes:
			twin = other.Job
		}
		after = append(after, other.Job)
	}
	if _, own := stage.Options.Get("dependency"); len(after) == 1 && twin != "" && !own {
		// A point goes on as soon as its twin has succeeded. After a failure aftercorr never fires.
		return "aftercorr:" + twin + "?afterany:" + twin
	}
	return queue.AfterAny(after)
}

func (q *queuer) order(position int) queue.Order {
	submission := q.round.Submissions[position]
	run := q.run.As(q.changes, record.Key{Stage: submission.Stage, Index: slurm.ParseRanges(submission.Indexes)[0]})
	return queue.Order{
		Run: run, Stage: run.Stage(submission.Stage), Turn: record.Turn{Round: q.round.Number, Number: 1},
		Submission: submission, Env: os.Environ(),
	}
}

// queue makes all of the round's submissions, or none: after a failure it cancels what it had queued.
// clean reports that Slurm then never had a job of this round.
func (q *queuer) queue(ctx context.Context) (clean bool, err error) {
	if err := q.run.SaveRound(q.round); err != nil {
		return true, fmt.Errorf("cannot record the submission: %w", err)
	}
	avoid := badnodes.Excluded(q.run.Home(), q.config.Cluster)
	for position := 0; position < len(q.round.Submissions) && err == nil; position++ {
		if ctx.Err() == nil {
			err = q.submit(ctx, position, avoid)
		}
		if ctx.Err() != nil && q.round.Submissions[position].Job == "" {
			err = q.interrupted(ctx, position, err)
		}
	}
	// What is left to do must not be cut short.
	ctx = context.WithoutCancel(ctx)
	q.round.Complete = true
	if err == nil {
		if err := q.run.SaveRound(q.round); err != nil {
			q.notef("warning: the jobs are queued, but their ids could not be recorded: %v", err)
		}
		// This comes last, so that under a limit on submitted jobs no backup takes the place of a stage.
		for position, submission := range q.round.Submissions {
			q.order(position).GuardProlog(ctx, q.client, q.round.Site, submission.Job)
		}
		// dispatch cancel may have come between two calls.
		return false, q.cancelMarked(ctx)
	}
	code := exit.Usage
	if errors.Is(err, slurm.ErrUnreachable) {
		code = exit.Unavailable
	} else if errors.Is(err, errInterrupted) {
		code = exit.CtrlC
	}
	var queued []string
	for _, submission := range q.round.Submissions {
		if submission.Job != "" {
			queued = append(queued, submission.Job)
		}
	}
	if len(queued) == 0 && !errors.Is(err, slurm.ErrUncertain) {
		return true, exit.With(code, fmt.Errorf("%w; nothing was submitted", err))
	}
	q.round.Error = err.Error()
	// A supervisor that finds the marker reads in the round why it is there.
	undoErr := errors.Join(q.run.SaveRound(q.round), q.run.MarkCancelled(q.round.Number, record.Selection{}))
	undoErr = errors.Join(undoErr, q.client.Cancel(ctx, queued...))
	switch {
	case undoErr != nil:
		err = fmt.Errorf("%w; what was queued before could not be cancelled (%w): run 'dispatch cancel %s'", err, undoErr, q.run.ID)
	case len(queued) == 0:
		err = fmt.Errorf("%w; %s is marked as cancelled, so such a job would end at once", err, q.run.ID)
	default:
		err = fmt.Errorf("%w; cancelled what was queued before it (Slurm job %s); correct the job file and submit it again, or run 'dispatch retry %s' once Slurm would take it as it is", err, strings.Join(queued, ", "), q.run.ID)
	}
	return false, exit.With(code, err)
}

// interrupted looks for the job of an sbatch that Ctrl-C has cut short, so that it is cancelled with the rest.
func (q *queuer) interrupted(ctx context.Context, position int, cause error) error {
	if !errors.Is(cause, slurm.ErrUncertain) {
		return errInterrupted
	}
	submission := &q.round.Submissions[position]
	if submission.Job, _ = q.client.FindToken(context.WithoutCancel(ctx), submission.Token); submission.Job == "" {
		return fmt.Errorf("%w; %w", errInterrupted, slurm.ErrUncertain)
	}
	return errInterrupted
}

func (q *queuer) submit(ctx context.Context, position int, avoid []string) error {
	order, submission := q.order(position), &q.round.Submissions[position]
	if position > 0 && q.round.Submissions[position-1].Stage == submission.Stage && q.round.Submissions[position-1].Script == submission.Script {
		order.Submission.Exclude = q.round.Submissions[position-1].Exclude
	} else {
		order = q.avoiding(ctx, order, avoid)
	}
	order.Dependency = q.dependency(position)
	receipt, err := q.client.Submit(ctx, order.Request(), patience)
	if err != nil {
		if submission.Stage != "" {
			err = fmt.Errorf("stage %s: %w", submission.Stage, err)
		}
		return err
	}
	if receipt.Notes != "" && position == 0 {
		q.notef("sbatch says: %s", receipt.Notes)
	}
	submission.Job, submission.Exclude = receipt.ID, order.Submission.Exclude
	q.round.Cluster = cmp.Or(receipt.Cluster, q.round.Cluster)
	q.client.Cluster = q.round.Cluster
	first := submission.Element(receipt.ID, slurm.ParseRanges(submission.Indexes)[0])
	submission.Terms = queue.Baseline(order.Stage.Options, q.client.Terms(ctx, first), submission.Terms)
	if order.Held() {
		return q.client.Release(ctx, receipt.ID)
	}
	// Should this process die now, the token still leads to the job; the id makes that unnecessary.
	if position < len(q.round.Submissions)-1 {
		_ = q.run.SaveRound(q.round)
	}
	return nil
}

func (q *queuer) cancelMarked(ctx context.Context) error {
	marked, err := q.run.Round(q.round.Number)
	if err != nil {
		return nil // supervisors look for markers too
	}
	var ids []string
	for _, submission := range q.round.Submissions {
		if marked.StageCancelled(submission.Stage) {
			ids = append(ids, submission.Job)
		}
	}
	return q.client.Cancel(ctx, ids...)
}

func newQueuer(run *record.Run, number int, client slurm.Client, config slurm.Config, notef Notef, picked picker) (*queuer, error) {
	all, err := submissions(run, number, arrayLimit(config), picked)
	if err == nil {
		err = checkJobCount(all, config)
	}
	round := &record.Round{
		Number: number, Created: time.Now(), Cluster: client.Cluster, Submissions: all,
		Site: record.SiteOf(config),
	}
	return &queuer{run: run, round: round, client: client, config: config, notef: notef}, err
}

// avoiding is Avoiding for a person, who is told of it.
func (q *queuer) avoiding(ctx context.Context, order queue.Order, nodes []string) queue.Order {
	order = order.Avoiding(ctx, q.client, nodes)
	if excluded := order.Submission.Exclude; len(excluded) > 0 {
		q.notef("excluding %s, which failed repeatedly; see 'dispatch bad-nodes'", strings.Join(excluded, ", "))
	}
	return order
}
