package slurm

import (
	"context"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Config is what dispatch needs of slurm.conf.
type Config struct {
	Cluster       string
	Version       string
	Proctrack     string // cgroup, linuxproc, pgid, ...; empty when Slurm does not say
	KillWait      time.Duration
	MinJobAge     time.Duration
	SlurmdTimeout time.Duration
	MaxArraySize  int
	Accounting    bool
	// Settings holds every line of "scontrol show config".
	Settings map[string]string
}

// Config asks the controller for its configuration.
func (c Client) Config(ctx context.Context) (Config, error) {
	out, err := c.run(ctx, "scontrol", "show", "config")
	if err != nil {
		return Config{}, err
	}
	return parseConfig(out), nil
}

// DefaultConfig is what Slurm does where slurm.conf is silent.
func DefaultConfig() Config { return parseConfig("") }

func parseConfig(out string) Config {
	settings := map[string]string{}
	for line := range strings.Lines(out) {
		if name, value, ok := strings.Cut(line, "="); ok {
			settings[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	number := func(name string, fallback int) int {
		digits, _, _ := strings.Cut(settings[name], " ")
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return fallback
	}
	proctrack, _ := strings.CutPrefix(settings["ProctrackType"], "proctrack/")
	return Config{
		Cluster:       settings["ClusterName"],
		Version:       settings["SLURM_VERSION"],
		Proctrack:     known(proctrack),
		KillWait:      time.Duration(number("KillWait", 30)) * time.Second,
		MinJobAge:     time.Duration(number("MinJobAge", 300)) * time.Second,
		SlurmdTimeout: time.Duration(number("SlurmdTimeout", 300)) * time.Second,
		MaxArraySize:  number("MaxArraySize", 1001),
		Accounting:    strings.Contains(settings["AccountingStorageType"], "slurmdbd"),
		Settings:      settings,
	}
}

// Limits is what a partition allows a job.
type Limits struct {
	Partition   string
	PreemptMode string // OFF, CANCEL, REQUEUE, ...
	GraceTime   time.Duration
	MaxTime     time.Duration // 0: no limit
	MaxNodes    int           // 0: not known
	Rules
}

// Limits describes the named partitions (a comma-separated list), or the default one.
func (c Client) Limits(ctx context.Context, partitions string) ([]Limits, error) {
	out, err := c.run(ctx, "scontrol", "-o", "show", "partition")
	if err != nil {
		return nil, err
	}
	var found []Limits
	for line := range strings.Lines(out) {
		fields := keyValues(line)
		name := fields["PartitionName"]
		if name != "" && (strings.Contains(","+partitions+",", ","+name+",") || partitions == "" && fields["Default"] == "YES") {
			seconds, _ := strconv.Atoi(fields["GraceTime"])
			limits := Limits{Partition: name, PreemptMode: fields["PreemptMode"], GraceTime: time.Duration(seconds) * time.Second}
			limits.Rules = rulesOf(fields)
			limits.MaxTime, _ = plan.SlurmTime(fields["MaxTime"])
			limits.MaxNodes, _ = strconv.Atoi(fields["TotalNodes"])
			if most, err := strconv.Atoi(fields["MaxNodes"]); err == nil {
				limits.MaxNodes = min(limits.MaxNodes, most)
			}
			found = append(found, limits)
		}
	}
	return found, nil
}

// keyValues reads a line of "scontrol -o show". A value with spaces is cut at the first.
func keyValues(line string) map[string]string {
	fields := map[string]string{}
	for word := range strings.FieldsSeq(line) {
		if name, value, ok := strings.Cut(word, "="); ok && fields[name] == "" {
			fields[name] = value
		}
	}
	return fields
}

// known turns Slurm's ways of saying "nothing" into the empty string.
func known(value string) string {
	switch value {
	case "(null)", "N/A", "n/a", "None", "None assigned", "Unknown", "NONE":
		return ""
	}
	return value
}
