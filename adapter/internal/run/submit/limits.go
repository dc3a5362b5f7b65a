package submit

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// checkLimits warns of requests that Slurm accepts and never starts, and of what the site will do to the run.
func (d *draft) checkLimits(ctx context.Context, notef Notef) {
	asked := map[string][]slurm.Limits{}
	var said []string
	probed := map[string][]string{}
	var placed [][]slurm.Limits
	for _, stage := range d.job.Stages {
		named, _ := stage.Options.Get("partition")
		named = cmp.Or(named, os.Getenv("SBATCH_PARTITION"))
		if _, ok := asked[named]; !ok {
			asked[named], _ = d.client.Limits(ctx, named) // these are only warnings
		}
		placed = append(placed, asked[named])
		notes := slices.Concat(limitNotes(&stage, asked[named], d.config), suspensionNotes(&stage, asked[named], d.config))
		for _, node := range sampleNodes(&stage, asked[named]) {
			if _, ok := probed[node]; !ok {
				probed[node] = d.architectureNotes(ctx, node)
			}
			notes = append(notes, probed[node]...)
		}
		for _, note := range notes {
			if !slices.Contains(said, note) {
				said = append(said, note)
				notef("%s", note)
			}
		}
	}
	d.checkSubmitLimits(ctx, placed, notef)
}

func limitNotes(stage *plan.Stage, partitions []slurm.Limits, config slurm.Config) []string {
	subject := "the job"
	if stage.Work.Stage != "" {
		subject = "stage " + stage.Work.Stage
	}
	nodesText, _ := stage.Options.Get("nodes")
	least, _, _ := strings.Cut(nodesText, "-")
	nodes, _ := strconv.Atoi(least)
	timeText, _ := stage.Options.Get("time")
	if shortest, ok := stage.Options.Get("time-min"); ok {
		timeText = shortest
	}
	limit, _ := plan.SlurmTime(timeText)

	var never, notes []string
	for _, p := range partitions {
		switch {
		case p.MaxNodes > 0 && nodes > p.MaxNodes:
			never = append(never, "it asks for "+least+" nodes, and partition "+p.Partition+" allows "+strconv.Itoa(p.MaxNodes))
		case p.MaxTime > 0 && limit > p.MaxTime:
			never = append(never, "it asks for "+terminal.Duration(limit)+", and partition "+p.Partition+" allows "+terminal.Duration(p.MaxTime))
		}
		if stage.Work.Saves() && config.PreemptionEnds(p.PreemptMode) {
			allowed := p.GraceTime + config.KillWait
			note := "preemption in partition " + p.Partition + " allows " + terminal.Duration(allowed) + " for a save (GraceTime " +
				terminal.Duration(p.GraceTime) + " + KillWait " + terminal.Duration(config.KillWait) + ")"
			if allowed < stage.Work.Signal.Grace {
				note += ", less than the grace of " + terminal.Duration(stage.Work.Signal.Grace)
			}
			if config.PreemptsByQOS() {
				note += "; a QOS may have a GraceTime of its own"
			}
			notes = append(notes, note)
		}
	}
	if len(never) > 0 && len(never) == len(partitions) {
		notes = append(notes, "warning: "+subject+" can never start, unless a QOS or reservation lifts the limit: "+strings.Join(never, "; "))
	}
	return notes
}

// checkJobCount refuses what could not be queued even on an empty cluster. Slurm would take the first
// arrays, and then say only that a resource is temporarily unavailable.
func checkJobCount(all []record.Submission, config slurm.Config) error {
	jobs := 0
	for _, submission := range all {
		jobs += len(slurm.ParseRanges(submission.Indexes))
	}
	if most, err := strconv.Atoi(config.Settings["MaxJobCount"]); err == nil && jobs > most {
		return exit.Usagef("this needs %d Slurm jobs, and the cluster holds at most %d (MaxJobCount); split the sweep, or give each point more work", jobs, most)
	}
	return nil
}
