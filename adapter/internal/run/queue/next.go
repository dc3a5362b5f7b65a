package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Next describes the job that follows the given turn of a unit.
func Next(run *record.Run, round *record.Round, key record.Key, turn record.Turn, env []string) Order {
	submission := record.Submission{Stage: key.Stage, Token: run.Token(key, turn.Next()), Indexes: strconv.Itoa(key.Index)}
	if first := round.Submission(key); first != nil {
		submission.Offset, submission.Array = first.Offset, first.Array
	}
	return Order{Run: run, Stage: run.Stage(key.Stage), Turn: turn.Next(), Submission: submission, Env: env}
}

// HomeCluster returns the cluster to which a job must send the order, or "" if sbatch would choose no other. A job id
// in a dependency means nothing elsewhere. The round may have been read before submit had recorded its cluster.
func (o Order) HomeCluster(round *record.Round) string {
	variables := map[string]string{}
	for _, entry := range o.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	if _, named := o.Stage.Options.Get("clusters"); named || variables["SBATCH_CLUSTERS"]+variables["SLURM_CLUSTERS"] != "" {
		return cmp.Or(round.Cluster, variables["SLURM_CLUSTER_NAME"])
	}
	return ""
}

// KeepOff excludes nodes from the order's queued job: those that have just failed, and as many of the others as it
// can spare.
func (o Order) KeepOff(ctx context.Context, id string, failed, others []string) error {
	var client slurm.Client
	o = o.Avoiding(ctx, client, slices.Concat(failed, others))
	if len(o.Submission.Exclude) > 0 {
		if err := client.Update(ctx, id, "ExcNodeList="+o.ExcludeList()); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(failed, func(node string) bool { return !slices.Contains(o.Submission.Exclude, node) }) {
		return errors.New("it could never start without it")
	}
	return nil
}

// StartEarly lets the order's queued job start although the job before it stays COMPLETING on a dead node, which it
// does until Slurm notices. Slurm would give that node out again meanwhile, so KeepOff must have succeeded. If this
// fails, or the job is in a lane of maxParallel, it starts later.
func (o Order) StartEarly(ctx context.Context, id string) {
	if !o.Stage.Limited() {
		_ = slurm.Client{}.Update(ctx, id, "Dependency=")
	}
}
