package slurm

import (
	"strconv"
	"strings"
)

// Rules are the settings of a partition that say where its jobs run, and what may happen to them there.
type Rules struct {
	// Nodes is a host list.
	Nodes string
	// QOS is the partition's own, whose limits apply beside those of a job's.
	QOS string
	// OverSubscribe is NO, EXCLUSIVE, YES:n or FORCE:n.
	OverSubscribe string
}

func rulesOf(fields map[string]string) Rules {
	return Rules{Nodes: known(fields["Nodes"]), QOS: known(fields["QoS"]), OverSubscribe: fields["OverSubscribe"]}
}

// Suspension says when gang scheduling suspends the jobs of a partition, or returns "" if it never does.
// willing says that a job has asked for --oversubscribe.
func (c Config) Suspension(preemptMode string, rules Rules, willing bool) string {
	if !strings.Contains(c.Settings["PreemptMode"], "GANG") || preemptMode == "OFF" {
		return ""
	}
	kind, count, _ := strings.Cut(rules.OverSubscribe, ":")
	jobs, _ := strconv.Atoi(count)
	switch {
	case jobs > 1 && (kind == "FORCE" || kind == "YES" && willing):
		return "jobs that share a node take turns of " + c.Settings["SchedulerTimeSlice"]
	case strings.Contains(preemptMode, "SUSPEND"):
		return "a job of higher priority suspends another"
	}
	return ""
}
