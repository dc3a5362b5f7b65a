package slurm

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Terms are what a user may give a pending job with scontrol update, by the names of sbatch's options: time in minutes,
// partition, qos, account, and mem or mem-per-cpu in megabytes. What is not known is left out.
type Terms map[string]string

func (t Terms) set(name, value string) {
	if value = known(value); value != "" && value != "0" {
		t[name] = value
	}
}

func minutes(d time.Duration) string { return strconv.Itoa(int(d.Round(time.Minute).Minutes())) }

// Terms asks for those of a job that is in the queue.
func (c Client) Terms(ctx context.Context, id string) Terms {
	out, _ := c.run(ctx, "scontrol", "-o", "show", "job", id)
	line, _, _ := strings.Cut(out, "\n")
	return parseTerms(keyValues(line))
}

func parseTerms(fields map[string]string) Terms {
	terms := Terms{}
	limit, _ := plan.SlurmTime(fields["TimeLimit"])
	terms.set("time", minutes(limit))
	terms.set("partition", fields["Partition"])
	terms.set("qos", fields["QOS"])
	terms.set("account", fields["Account"])
	terms.set("mem", Megabytes(fields["MinMemoryNode"]))
	terms.set("mem-per-cpu", Megabytes(fields["MinMemoryCPU"]))
	return terms
}

// OwnTerms returns those with which this process's job has started. It asks the controller only if the time limit
// may not be the expected one, since a job's end also moves with a slow start.
func (c Client) OwnTerms(ctx context.Context, expected Terms) Terms {
	terms := Terms{}
	for name, variable := range map[string]string{
		"partition": "SLURM_JOB_PARTITION", "qos": "SLURM_JOB_QOS", "account": "SLURM_JOB_ACCOUNT",
		"mem": "SLURM_MEM_PER_NODE", "mem-per-cpu": "SLURM_MEM_PER_CPU",
	} {
		terms.set(name, os.Getenv(variable))
	}
	if times := OwnTimes(); times != nil && minutes(times.End.Sub(times.Start)) == expected["time"] {
		terms["time"] = expected["time"]
	} else if expected["time"] != "" {
		terms.set("time", minutes(c.TimeLimit(ctx, OwnJob())))
	}
	return terms
}

// Megabytes converts a size as Slurm writes it, such as 4000 or 1.50G. It returns "" for anything else.
func Megabytes(size string) string {
	number := strings.TrimRight(strings.ToUpper(size), "KMGTB")
	unit := strings.TrimSuffix(strings.ToUpper(size[len(number):]), "B")
	scale, isUnit := map[string]float64{"K": 1.0 / 1024, "": 1, "M": 1, "G": 1 << 10, "T": 1 << 20}[unit]
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !isUnit {
		return ""
	}
	return strconv.FormatInt(int64(value*scale), 10)
}

// TermOf returns the value of one of sbatch's options as it stands in Terms.
func TermOf(name, value string) string {
	switch name {
	case "time":
		if limit, _ := plan.SlurmTime(value); limit > 0 {
			return minutes(limit + 30*time.Second - time.Nanosecond) // Slurm rounds up
		}
		return ""
	case "mem", "mem-per-cpu":
		return Megabytes(value)
	}
	return value
}
