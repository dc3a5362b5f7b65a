package report

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// headroom is what a suggestion adds to what was seen.
const headroom = 1.2

// asked is what a stage asks for on each node. What it leaves to the site is 0.
type asked struct {
	tasks, cpus, memory float64
	time                time.Duration
}

func askedOf(options plan.Options) asked {
	get := func(name string) string { value, _ := options.Get(name); return value }
	number := func(name string) float64 { n, _ := strconv.Atoi(get(name)); return float64(n) }
	size := func(name string) float64 { n, _ := jobfile.ParseSize(get(name)); return float64(n) }
	devices := func(list, prefix string) (count float64) {
		for item := range strings.SplitSeq(list, ",") {
			if item != "" && strings.HasPrefix(item, prefix) {
				n, _ := strconv.Atoi(item[strings.LastIndex(item, ":")+1:])
				count += float64(max(n, 1))
			}
		}
		return count
	}
	nodes := max(number("nodes"), 1)
	a := asked{tasks: cmp.Or(number("ntasks-per-node"), math.Ceil(number("ntasks")/nodes), 1)}
	gpus := cmp.Or(devices(get("gpus-per-node"), ""), devices(get("gres"), "gpu"), a.tasks*devices(get("gpus-per-task"), ""), math.Ceil(devices(get("gpus"), "")/nodes))
	if _, whole := options.Get("exclusive"); !whole {
		a.cpus = cmp.Or(gpus*number("cpus-per-gpu"), a.tasks*max(number("cpus-per-task"), 1))
	}
	a.memory = cmp.Or(size("mem"), a.cpus*size("mem-per-cpu"), gpus*size("mem-per-gpu"))
	a.time, _ = plan.SlurmTime(get("time"))
	return a
}

// Suggestion is one key of resources for the next run.
type Suggestion struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Why   string `json:"why"`
}

func memoryText(bytes float64) string {
	if bytes >= 2<<30 {
		return fmt.Sprintf("%.0fG", math.Ceil(bytes/(1<<30)))
	}
	return fmt.Sprintf("%.0fM", 256*max(math.Ceil(bytes/(256<<20)), 1))
}

func timeText(seconds float64) string {
	minutes := 5 * int(math.Ceil(max(seconds, 1)/300))
	if minutes > 120 {
		return fmt.Sprintf("%dh", (minutes+59)/60)
	}
	return fmt.Sprintf("%dm", minutes)
}

// suggest says what to ask for, so that the most demanding of the units would have had enough. It asks
// for less only on the word of units that have succeeded, or have run long enough to have shown their needs.
func suggest(a asked, units []*Unit) []Suggestion {
	const longEnough = 600
	var memory, cpu, longest float64
	sure, starved, cut, allSucceeded := false, false, false, true
	for _, unit := range units {
		if unit.Usage != nil && unit.Usage.Memory != nil {
			memory, cpu = max(memory, unit.Usage.Memory.Peak), max(cpu, unit.Usage.busiestCPU)
			sure = sure || unit.State == status.Succeeded || unit.Usage.Seconds >= longEnough
		}
		longest = max(longest, unit.held()-unit.Seconds[Lost])
		starved, cut = starved || unit.reason == record.OutOfMemory, cut || unit.reason == record.TimeLimit
		allSucceeded = allSucceeded && (unit.State == status.Succeeded || unit.State == status.Skipped)
	}
	was := func(value float64, text string) string {
		if value == 0 {
			return ""
		}
		return " of " + text
	}
	all := []Suggestion{}
	switch {
	case starved && max(a.memory, memory) > 0:
		all = append(all, Suggestion{"mem", memoryText(2 * max(a.memory, memory)), "a guess: it ran out" + strings.Replace(was(a.memory, terminal.Bytes(a.memory)), "of", "with", 1)})
	case sure:
		all = append(all, Suggestion{"mem", memoryText(memory * headroom), "the peak was " + terminal.Bytes(memory) + was(a.memory, terminal.Bytes(a.memory))})
	}
	if sure {
		all = append(all, Suggestion{"cpusPerTask", fmt.Sprint(max(math.Ceil(cpu*headroom/a.tasks), 1)),
			"the busiest node used " + terminal.Number(cpu) + was(a.cpus, terminal.Number(a.cpus)) + " cores"})
	}
	took := terminal.Duration(time.Duration(longest * float64(time.Second)))
	switch {
	case cut && a.time > 0:
		all = append(all, Suggestion{"time", timeText(2 * a.time.Seconds()), "a guess: it reached its limit of " + terminal.Duration(a.time)})
	case !allSucceeded || longest == 0:
	case a.time > 0 && longest > a.time.Seconds():
		all = append(all, Suggestion{"time", timeText(a.time.Seconds()), "it took " + took + ", over several Slurm jobs"})
	default:
		all = append(all, Suggestion{"time", timeText(longest * headroom), "it took " + took + was(a.time.Seconds(), terminal.Duration(a.time))})
	}
	return all
}

// remarks point out what the numbers of one unit mean.
func remarks(unit *Unit, checkpoints bool) []string {
	notes := []string{}
	if lost := unit.Seconds[Lost]; lost > 60 && lost > unit.held()/10 && checkpoints {
		notes = append(notes, "much work was lost after the last checkpoint of an attempt; save more often")
	} else if lost > 0 && !checkpoints {
		notes = append(notes, "dispatch knows of no checkpoints here, so all of an attempt that did not succeed counts as lost")
	}
	u := unit.Usage
	if u == nil {
		return notes
	}
	if len(u.Phases) == 2 && u.Phases[1].Memory < u.Phases[0].Memory {
		notes = append(notes, fmt.Sprintf("'dispatch shrink --mem %s' in the job, after its first phase, would give the rest of the memory back (Slurm 26.05 or later); or make that phase a stage of its own",
			memoryText(u.Phases[1].Memory*headroom)))
	} else if len(u.Phases) == 2 {
		notes = append(notes, "only the second phase needs that much memory; the first could be a stage of its own that asks for less")
	}
	switch {
	case u.idleGPUs > 0:
		notes = append(notes, fmt.Sprintf("%d of %s did no work; ask for fewer, or start a worker for each", u.idleGPUs, terminal.Count(u.gpus, "GPU")))
	case u.GPU != nil && u.GPU.Mean < 50 && u.CPU != nil && u.CPU.Asked != nil && u.busiestCPU > 0.9**u.CPU.Asked:
		notes = append(notes, "the GPUs were idle much of the time while the CPUs were full; more CPUs and data loader workers may feed them")
	case u.GPU != nil && u.GPU.Mean < 50:
		notes = append(notes, "the GPUs were idle much of the time; look at data loading and the batch size")
	}
	return notes
}
