package queue

import (
	"context"
	"errors"
	"slices"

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
