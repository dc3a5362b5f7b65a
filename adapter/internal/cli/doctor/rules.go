package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// submitLimits names the lowest limits that the user's accounts, QOS and partitions can lead to.
func (c *Checks) submitLimits(quotas slurm.Quotas, err error, partitions []slurm.Partition) {
	if err != nil {
		c.add("job limit", Note, "the site enforces limits, which cannot be read (%v)", err)
		return
	}
	found := map[slurm.SubmitLimit]bool{}
	for _, association := range quotas.Associations {
		for _, qos := range association.QOS {
			for _, p := range partitions {
				if limit, limited := quotas.SubmitLimit(association.Account, qos, p.Name, p.Rules); limited {
					found[limit] = true
				}
			}
		}
	}
	limits := slices.SortedFunc(maps.Keys(found), func(a, b slurm.SubmitLimit) int {
		return cmp.Or(a.Jobs-b.Jobs, strings.Compare(a.Source, b.Source))
	})
	const mostShown = 4
	var words []string
	for _, limit := range limits[:min(len(limits), mostShown)] {
		words = append(words, fmt.Sprintf("%s (%s)", terminal.Count(limit.Jobs, "job"), limit.Source))
	}
	switch allowed := "you may queue " + strings.Join(words, ", "); {
	case len(limits) == 0:
		c.add("job limit", OK, "no limit of your own on the number of jobs in the queue")
	case limits[0].Jobs < 2:
		c.add("job limit", Warning, "%s; a job with no room for a standby requeues itself, "+
			"which takes minutes longer after a lost node", allowed)
	default:
		c.add("job limit", Note, "%s; each stage and point counts, and a running one's standby too", allowed)
	}
}

func (c *Checks) suspension(config slurm.Config, partitions []slurm.Partition) {
	var words []string
	for _, p := range partitions {
		if when := config.Suspension(p.PreemptMode, p.Rules, false); when != "" {
			words = append(words, "in "+p.Name+", "+when)
		}
	}
	if len(words) > 0 {
		c.add("gang", Warning, "%s; dispatch waits through that, but there is no save before it, and a program's own "+
			"timeouts, such as NCCL's, keep running", strings.Join(words, "; "))
	}
}

func (c *Checks) architecture(nodes []slurm.Node) {
	foreign := map[string][]string{}
	for _, node := range nodes {
		if node.Foreign() {
			foreign[node.Arch] = append(foreign[node.Arch], node.Name)
		}
	}
	for _, arch := range slices.Sorted(maps.Keys(foreign)) {
		c.add("cpu", Warning, "%s: %s, while this dispatch, of which jobs run a copy, is for %s; to use them, submit "+
			"from a machine of that kind, with a dispatch built for it", terminal.Shorten(terminal.Hosts(foreign[arch]), 100), arch, slurm.OwnArch())
	}
}
