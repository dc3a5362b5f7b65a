// Package nodes sums up what each partition has free.
package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// Overview is the state of a cluster. A node that is in several partitions counts in each.
type Overview struct {
	Version     int           `json:"version"`
	Partitions  []Partition   `json:"partitions"`
	Unavailable []Unavailable `json:"unavailable"`
}

// Count says how much of something a job could get now.
type Count struct {
	Free  int `json:"free"`
	Total int `json:"total"`
}

func (c Count) String() string { return fmt.Sprintf("%d/%d", c.Free, c.Total) }

// Partition is one partition's nodes, of which the idle ones count as free.
type Partition struct {
	Name    string `json:"name"`
	Default bool   `json:"default"`
	State   string `json:"state"`
	// TimeLimit is in seconds, or null for none.
	TimeLimit   *int  `json:"timeLimit"`
	Preemptible bool  `json:"preemptible"`
	Nodes       Count `json:"nodes"`
	CPUs        Count `json:"cpus"`
	GPUs        []GPU `json:"gpus"`
}

// GPU is one type of device in a partition.
type GPU struct {
	Type string `json:"type"`
	MIG  bool   `json:"mig"`
	Count
	// MostFree is the largest number that is free on one node.
	MostFree int `json:"mostFreeOnANode"`
}

// Unavailable are nodes that take no new jobs, for one reason.
type Unavailable struct {
	Nodes  []string `json:"nodes"`
	State  string   `json:"state"`
	Reason string   `json:"reason"`
}

// obstacle names what keeps jobs off a node, or returns "".
func obstacle(node slurm.Node) string {
	for _, known := range [][2]string{
		{"DOWN", "down"}, {"NOT_RESPONDING", "not responding"}, {"DRAIN", "drained"}, {"FAIL", "failing"}, {"INVALID_REG", "misconfigured"},
		{"MAINTENANCE", "in maintenance"}, {"RESERVED", "reserved"}, {"REBOOT_REQUESTED", "rebooting"}, {"REBOOT_ISSUED", "rebooting"},
		{"BLOCKED", "blocked"}, {"FUTURE", "not yet there"}, {"UNKNOWN", "unknown"},
	} {
		if known[0] == "DRAIN" && node.UsedCPUs > 0 {
			known[1] = "draining"
		}
		if slices.Contains(node.States, known[0]) {
			return known[1]
		}
	}
	return ""
}

// Summarize counts nodes into their partitions.
func Summarize(partitions []slurm.Partition, nodes []slurm.Node) Overview {
	overview := Overview{Version: 1, Partitions: []Partition{}, Unavailable: []Unavailable{}}
	for _, p := range partitions {
		overview.Partitions = append(overview.Partitions, summarize(p, nodes))
	}
	for _, node := range nodes {
		state := obstacle(node)
		if state == "" || !slices.ContainsFunc(partitions, func(p slurm.Partition) bool { return slices.Contains(node.Partitions, p.Name) }) {
			continue
		}
		i := slices.IndexFunc(overview.Unavailable, func(u Unavailable) bool { return u.State == state && u.Reason == node.Reason })
		if i < 0 {
			i, overview.Unavailable = len(overview.Unavailable), append(overview.Unavailable, Unavailable{State: state, Reason: node.Reason})
		}
		overview.Unavailable[i].Nodes = append(overview.Unavailable[i].Nodes, node.Name)
	}
	return overview
}

func summarize(p slurm.Partition, nodes []slurm.Node) Partition {
	sum := Partition{Name: p.Name, Default: p.Default, State: strings.ToLower(p.State), Preemptible: p.PreemptMode != "" && p.PreemptMode != "OFF", GPUs: []GPU{}}
	if limit, _ := plan.SlurmTime(p.MaxTime); limit > 0 {
		sum.TimeLimit = new(int(limit.Seconds()))
	}
	gpus := map[string]GPU{}
	for _, node := range nodes {
		if !slices.Contains(node.Partitions, p.Name) {
			continue
		}
		// A GPU is of no use on a node whose CPUs or memory are all taken.
		open := obstacle(node) == "" && node.UsedCPUs < node.CPUs && (node.UsedMemory == 0 || node.UsedMemory < node.Memory)
		sum.Nodes.Total, sum.CPUs.Total = sum.Nodes.Total+1, sum.CPUs.Total+node.CPUs
		if open {
			sum.CPUs.Free += node.CPUs - node.UsedCPUs
		}
		if open && node.UsedCPUs == 0 {
			sum.Nodes.Free++
		}
		for kind, total := range node.GPUs {
			gpu, used := gpus[kind], node.UsedGPUs[kind]
			if _, typed := node.UsedGPUs[kind]; !typed {
				used = node.UsedGPUs[""]
			}
			if gpu.Total += total; open {
				gpu.Free, gpu.MostFree = gpu.Free+max(total-used, 0), max(gpu.MostFree, total-used)
			}
			gpu.Type, gpu.MIG = kind, isMIG(kind)
			gpus[kind] = gpu
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(gpus)) {
		sum.GPUs = append(sum.GPUs, gpus[kind])
	}
	return sum
}

// isMIG matches the profile in a name such as a100_2g.20gb.
func isMIG(kind string) bool {
	before, after, _ := strings.Cut(kind, "g.")
	return strings.TrimRight(before, "0123456789") != before && strings.HasPrefix(strings.TrimLeft(after, "0123456789"), "gb")
}

// Show shows the overview as tables.
func (o Overview) Show(page *terminal.Page) {
	free := func(c Count) terminal.Span {
		if c.Free > 0 {
			return terminal.Green.Of(c.String())
		}
		return terminal.Dim.Of(c.String())
	}
	var rows []terminal.Row
	for _, p := range o.Partitions {
		cells := []terminal.Span{terminal.Bold.Of(p.Name), {Text: "none"}, free(p.Nodes), free(p.CPUs), {}, {}, {}}
		if p.TimeLimit != nil {
			cells[1].Text = terminal.Duration(time.Duration(*p.TimeLimit) * time.Second)
		}
		if p.Default {
			cells[0].Text += "*"
		}
		if p.State != "up" {
			cells[0] = terminal.Red.Of(cells[0].Text + " (" + p.State + ")")
		} else if p.Preemptible {
			cells[1].Text += ", preemptible"
		}
		for _, gpu := range p.GPUs {
			cells[4], cells[5], cells[6] = terminal.Span{Text: cmp.Or(gpu.Type, "any")}, free(gpu.Count), terminal.Span{Text: fmt.Sprint(gpu.MostFree)}
			if gpu.MIG {
				cells[4].Text += " MIG"
			}
			rows, cells = append(rows, terminal.Row{Cells: cells}), make([]terminal.Span, len(cells))
		}
		if len(p.GPUs) == 0 {
			rows = append(rows, terminal.Row{Cells: cells})
		}
	}
	page.Table([]string{"PARTITION", "TIME LIMIT", "NODES", "CPUS", "GPU TYPE", "GPUS", "ON A NODE"}, rows)
	page.Paragraph(terminal.Span{}, terminal.Dim.Of("counts are free/total; ON A NODE is the most free on one; * is the default"))
	if len(o.Unavailable) > 0 {
		page.Line()
	}
	for _, group := range o.Unavailable {
		page.Paragraph(terminal.Yellow.Of(fmt.Sprintf("%-11s ", group.State)), terminal.Span{Text: strings.TrimSuffix(terminal.Hosts(group.Nodes)+": "+group.Reason, ": ")})
	}
}
