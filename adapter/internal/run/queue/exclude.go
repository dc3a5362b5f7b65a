package queue

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"

	"dispatch-slurm/adapter/internal/slurm"
)

// Avoiding returns the order with as many of the nodes excluded as leave the job able to start, the
// first ones first. Nodes that the user asked for by name are never excluded.
func (o Order) Avoiding(ctx context.Context, client slurm.Client, nodes []string) Order {
	seen := map[string]bool{}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		repeated := seen[node]
		seen[node] = true
		return repeated
	})
	if list, ok := o.Stage.Options.Get("nodelist"); ok {
		wanted, err := slurm.ExpandHosts(list)
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return err != nil || slices.Contains(wanted, node) })
	}
	if _, ok := o.Stage.Options.Get("nodefile"); ok {
		nodes = nil
	}
	var err error
	startsWithout := func(nodes []string) bool {
		trial := o
		trial.Submission.Exclude, trial.Dependency = nodes, ""
		if !errors.Is(err, slurm.ErrUnreachable) {
			_, err = client.Test(ctx, trial.Request())
		}
		return err == nil
	}
	o.Submission.Exclude = excludable(nodes, startsWithout)
	return o
}

// excludable halves the list wherever Slurm refuses it, so that a node which the job needs, or which the
// site has since removed, does not keep the others in. It bounds the number of questions.
func excludable(nodes []string, startsWithout func([]string) bool) (excluded []string) {
	questions := 16
	var try func(more []string)
	try = func(more []string) {
		if len(more) == 0 || questions == 0 {
			return
		}
		questions--
		if all := slices.Concat(excluded, more); startsWithout(all) {
			excluded = all
		} else if len(more) > 1 {
			try(more[:len(more)/2])
			try(more[len(more)/2:])
		}
	}
	try(nodes)
	return excluded
}

// Sparing is Avoiding for a job that is in the queue already, at a site where sbatch refuses even a trial. It returns
// as many of the nodes as leave the job's partition with as many as the job has now. It cannot tell whether they are
// of the right kind, so it spares none where the job asks for certain nodes.
func (o Order) Sparing(ctx context.Context, client slurm.Client, nodes []string) []string {
	if spared := o.Avoiding(ctx, client, nodes).Submission.Exclude; len(spared) > 0 || len(nodes) == 0 {
		return spared
	}
	choosy := slices.ContainsFunc([]string{"nodelist", "nodefile", "constraint", "reservation"}, func(name string) bool {
		_, ok := o.Stage.Options.Get(name)
		return ok
	})
	all, err := client.Nodes(ctx)
	if choosy || err != nil {
		return nil
	}
	excluded, _ := slurm.ExpandHosts(o.ExcludeList())
	needed, _ := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES"))
	all = slices.DeleteFunc(all, func(node slurm.Node) bool {
		return !slices.Contains(node.Partitions, os.Getenv("SLURM_JOB_PARTITION")) || slices.Contains(excluded, node.Name)
	})
	return spareable(all, nodes, needed)
}

// spareable returns those of the nodes, the first ones first, that leave at least needed others with the same GPUs.
func spareable(all []slurm.Node, nodes []string, needed int) (spared []string) {
	for _, name := range nodes {
		i := slices.IndexFunc(all, func(node slurm.Node) bool { return node.Name == name })
		if i < 0 {
			continue
		}
		rest, alike := slices.Delete(slices.Clone(all), i, i+1), 0
		for _, node := range rest {
			if maps.Equal(node.GPUs, all[i].GPUs) {
				alike++
			}
		}
		if alike >= needed {
			all, spared = rest, append(spared, name)
		}
	}
	return spared
}
