package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/terminal"
)

// This file has the words that the terminal and the page share.

const noUsage = "no usage was recorded: nothing has run for long enough"

// Name is the kind in words.
func (k Kind) Name() string {
	if k == Startup {
		return "start-up"
	}
	return string(k)
}

func length(seconds float64) string {
	if seconds > 0 && seconds < 9.95 {
		return terminal.Number(seconds) + "s"
	}
	return terminal.Duration(time.Duration(seconds * float64(time.Second)))
}

func (t Totals) share() string {
	if t.Productive == nil {
		return ""
	}
	return fmt.Sprintf("%.0f%%", math.Floor(100**t.Productive))
}

// A line is a measure with the way to write it.
type line struct {
	*Measure
	name, scope string
	format      func(float64) string
}

func (u *Usage) lines() []line {
	return slices.DeleteFunc([]line{
		{u.Memory, "memory", "on the fullest node", terminal.Bytes},
		{u.CPU, "CPU", "cores on the average node", terminal.Number},
		{u.GPU, "GPU", "busy, over all GPUs", func(x float64) string { return fmt.Sprintf("%.0f%%", x) }},
		{u.GPUMemory, "GPU memory", "on the fullest GPU", terminal.Bytes},
	}, func(l line) bool { return l.Measure == nil })
}

func (l line) summary() string {
	text := "mean " + l.format(l.Mean) + ", peak " + l.format(l.Peak)
	if l.Asked != nil && l.name != "GPU" {
		text += " of " + l.format(*l.Asked)
	}
	return text
}

func (l line) top() float64 {
	if l.Asked != nil {
		return max(l.Peak, *l.Asked)
	}
	return l.Peak
}

func (u *Usage) phaseWords() string {
	if len(u.Phases) < 2 {
		return ""
	}
	first, second := u.Phases[0], u.Phases[1]
	return fmt.Sprintf("up to %s for the first %s, then up to %s for %s", terminal.Bytes(first.Memory), length(first.Seconds), terminal.Bytes(second.Memory), length(second.Seconds))
}

var pointHeadings = []string{"POINT", "STATE", "TIME", "PRODUCTIVE", "MEMORY", "CPU", "GPU"}

func (u *Unit) pointRow() []string {
	row := []string{u.pointName, string(u.State), length(u.held()), u.share(), "", "", ""}
	if use := u.Usage; use != nil && use.Memory != nil {
		row[4], row[5] = terminal.Bytes(use.Memory.Peak), terminal.Number(use.CPU.Mean)
	}
	if use := u.Usage; use != nil && use.GPU != nil {
		row[6] = fmt.Sprintf("%.0f%%", use.GPU.Mean)
	}
	return row
}

// resourceLines writes the suggestions as YAML.
func (s *Stage) resourceLines() []string {
	if len(s.Resources) == 0 {
		return nil
	}
	lines := []string{"resources:"}
	for _, r := range s.Resources {
		lines = append(lines, fmt.Sprintf("  %-16s # %s", r.Key+": "+r.Value, r.Why))
	}
	return lines
}
