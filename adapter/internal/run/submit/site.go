package submit

// This file warns of what a site will do to a run. No failure to find out is worth a word.

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

func suspensionNotes(stage *plan.Stage, partitions []slurm.Limits, config slurm.Config) (notes []string) {
	_, willing := stage.Options.Get("oversubscribe")
	for _, p := range partitions {
		if when := config.Suspension(p.PreemptMode, p.Rules, willing); when != "" {
			notes = append(notes, "warning: partition "+p.Partition+" has gang scheduling, so "+when+"; dispatch waits "+
				"through that, but there is no save before it, and the program's own timeouts, such as NCCL's, keep running")
		}
	}
	return notes
}

// sampleNodes picks a node to stand for each partition, since a list of all costs a large cluster's controller dearly.
func sampleNodes(stage *plan.Stage, partitions []slurm.Limits) (nodes []string) {
	wanted, _ := stage.Options.Get("nodelist")
	for _, p := range partitions {
		if hosts, err := slurm.ExpandHosts(cmp.Or(wanted, p.Nodes)); err == nil && len(hosts) > 0 {
			nodes = append(nodes, hosts[0])
		}
	}
	return nodes
}

func (d *draft) architectureNotes(ctx context.Context, name string) []string {
	if node, _ := d.client.Node(ctx, name); node.Foreign() {
		return []string{fmt.Sprintf("warning: %s is %s, and the job runs a copy of this dispatch, which is for %s; it will fail on "+
			"such a node, so submit from a machine of that kind, with a dispatch built for it", name, node.Arch, slurm.OwnArch())}
	}
	return nil
}

// checkSubmitLimits is given the partitions of each stage.
func (d *draft) checkSubmitLimits(ctx context.Context, partitions [][]slurm.Limits, notef Notef) {
	first := &d.job.Stages[0].Work
	oneJob := len(d.job.Stages) == 1 && first.Sweep.Size() == 1 && first.Recovery.MaxJobs <= 1
	if oneJob || !d.config.EnforcesLimits() {
		return
	}
	quotas, err := d.client.Quotas(ctx, d.config.Cluster)
	if err != nil {
		return
	}
	// Stages count against each other only under the same limit.
	var limits []slurm.SubmitLimit
	under := map[slurm.SubmitLimit][]*plan.Stage{}
	for i := range d.job.Stages {
		stage := &d.job.Stages[i]
		account, _ := stage.Options.Get("account")
		qos, _ := stage.Options.Get("qos")
		account, qos = cmp.Or(account, os.Getenv("SBATCH_ACCOUNT")), cmp.Or(qos, os.Getenv("SBATCH_QOS"))
		for _, p := range partitions[i] {
			limit, limited := quotas.SubmitLimit(account, qos, p.Partition, p.Rules)
			if !limited || slices.Contains(under[limit], stage) {
				continue
			}
			if under[limit] == nil {
				limits = append(limits, limit)
			}
			under[limit] = append(under[limit], stage)
		}
	}
	for _, limit := range limits {
		if note := submitLimitNote(limit, under[limit]); note != "" {
			notef("%s", note)
		}
	}
}

// submitLimitNote says what a limit means for the stages that it applies to, or returns "" if they fit.
func submitLimitNote(limit slurm.SubmitLimit, stages []*plan.Stage) string {
	jobs := 0
	for _, stage := range stages {
		jobs += stage.Work.Sweep.Size()
	}
	// While a stage runs, the stages that it needs have left the queue, and each running point has a standby.
	peak := jobs
	for _, stage := range stages {
		if stage.Work.Recovery.MaxJobs > 1 {
			points := stage.Work.Sweep.Size()
			peak = max(peak, jobs-jobsBefore(stage, stages, map[string]bool{})+min(points, cmp.Or(stage.MaxParallel, points)))
		}
	}
	allowed := fmt.Sprintf("warning: you may have %s in the queue (%s)", terminal.Count(limit.Jobs, "job"), limit.Source)
	switch {
	case jobs > limit.Jobs:
		return fmt.Sprintf("%s, and this run has %d, so Slurm will refuse it; submit fewer points or stages at a time", allowed, jobs)
	case peak > limit.Jobs:
		return fmt.Sprintf("%s, and with its standbys this run needs %d; a job that gets no standby requeues itself, "+
			"which takes minutes longer after a lost node", allowed, peak)
	}
	return ""
}

// jobsBefore counts the jobs of those among stages that must end before stage can start.
func jobsBefore(stage *plan.Stage, stages []*plan.Stage, counted map[string]bool) (jobs int) {
	for _, other := range stages {
		if name := other.Work.Stage; slices.Contains(stage.Needs, name) && !counted[name] {
			counted[name] = true
			jobs += other.Work.Sweep.Size() + jobsBefore(other, stages, counted)
		}
	}
	return jobs
}

func (d *draft) checkRateLimit(notef Notef) {
	for _, stage := range d.run.Stages {
		if pace := record.SiteOf(d.config).Pace(&stage); pace >= time.Minute && stage.Recovery.MaxJobs > 1 {
			notef("warning: this site limits how often you may call Slurm, so each point gets its standby only within %s of its start; "+
				"a lower maxParallel shortens that", terminal.Duration(pace))
			return
		}
	}
}
