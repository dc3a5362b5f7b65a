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

// PreemptionEnds reports whether preemption can end the jobs of a partition, which is more than suspending them.
func (c Config) PreemptionEnds(preemptMode string) bool {
	kind := c.Settings["PreemptType"]
	preempts := strings.HasPrefix(kind, "preempt/") && kind != "preempt/none"
	return preempts && (strings.Contains(preemptMode, "REQUEUE") || strings.Contains(preemptMode, "CANCEL"))
}

// PreemptsByQOS reports whether a QOS's GraceTime may take the place of a partition's.
func (c Config) PreemptsByQOS() bool { return strings.Contains(c.Settings["PreemptType"], "qos") }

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
