package queue

import (
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
)

// amendable maps the options that a user can change in a pending job to scontrol's names for them.
var amendable = map[string]string{
	"time": "TimeLimit", "time-min": "TimeMin", "partition": "Partition", "qos": "QOS", "account": "Account",
	"mem": "MinMemoryNode", "mem-per-cpu": "MinMemoryCPU", "constraint": "Features", "reservation": "Reservation", "nice": "Nice",
}

// Amendments returns the settings with which scontrol update gives a pending job other options. rigid names the
// options for which only a new job will do.
func Amendments(from, to plan.Options) (settings, rigid []string) {
	var names []string
	for _, option := range slices.Concat(from, to) {
		if !slices.Contains(names, option.Name) {
			names = append(names, option.Name)
		}
	}
	for _, name := range names {
		before, had := from.Get(name)
		after, has := to.Get(name)
		if had == has && before == after {
			continue
		}
		if name == "mem" || name == "mem-per-cpu" {
			after = slurm.Megabytes(after)
		}
		if setting := amendable[name]; setting != "" && after != "" {
			settings = append(settings, setting+"="+after)
		} else {
			rigid = append(rigid, "--"+name)
		}
	}
	return settings, rigid
}

// Reshaped names the options that differ in what work is fitted to: the nodes, and the tasks, CPUs and GPUs on them.
func Reshaped(from, to plan.Options) []string {
	_, rigid := Amendments(from, to)
	return slices.DeleteFunc(rigid, func(name string) bool {
		return !slices.ContainsFunc([]string{"--nodes", "--ntasks", "--cpus-per-", "--gpus", "--gres"}, func(start string) bool { return strings.HasPrefix(name, start) })
	})
}
