package slurm

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Node is a compute node as the controller describes it.
type Node struct {
	Name       string
	Partitions []string
	// States holds the base state and its flags: IDLE, DRAIN, ...
	States []string
	Reason string
	// Arch is what uname -m says there. It is empty for a node that has never registered.
	Arch string
	// Memory is in megabytes. GPUs are by type, which is "" where the site names none.
	CPUs, UsedCPUs     int
	Memory, UsedMemory int
	GPUs, UsedGPUs     map[string]int
}

// Partition is a queue as the controller describes it.
type Partition struct {
	Name, State string
	Default     bool
	// MaxTime is in Slurm's form.
	MaxTime     string
	PreemptMode string
	GraceTime   int // seconds
	Rules
}

// Nodes lists the nodes that this user can see.
func (c Client) Nodes(ctx context.Context) ([]Node, error) {
	out, err := c.run(ctx, "scontrol", "-d", "-o", "show", "node")
	return parseNodes(out), err
}

// Node describes one node. Unlike Nodes, it costs the controller next to nothing.
func (c Client) Node(ctx context.Context, name string) (Node, error) {
	out, err := c.run(ctx, "scontrol", "-o", "show", "node", name)
	if nodes := parseNodes(out); len(nodes) > 0 {
		return nodes[0], err
	}
	return Node{}, err
}

// OwnArch is the architecture that this program is built for, in Slurm's words.
func OwnArch() string {
	if name, differs := map[string]string{"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}[runtime.GOARCH]; differs {
		return name
	}
	return runtime.GOARCH
}

// Foreign reports that the node is known to be of another architecture than this program.
func (n Node) Foreign() bool { return n.Arch != "" && n.Arch != OwnArch() }

func parseNodes(out string) []Node {
	var nodes []Node
	for line := range strings.Lines(out) {
		f := keyValues(line)
		if f["NodeName"] == "" {
			continue
		}
		number := func(name string) int { n, _ := strconv.Atoi(f[name]); return n }
		node := Node{
			Name: f["NodeName"], Arch: known(f["Arch"]), Partitions: strings.Split(f["Partitions"], ","),
			CPUs: number("CPUTot"), UsedCPUs: number("CPUAlloc"), Memory: number("RealMemory") - number("MemSpecLimit"), UsedMemory: number("AllocMem"),
			GPUs: parseGPUs(f["Gres"]), UsedGPUs: parseGPUs(f["GresUsed"]),
		}
		if f["CPUEfctv"] != "" {
			node.CPUs = number("CPUEfctv")
		}
		// Before 21.08 a mark after the state stood for some of the flags.
		node.States = strings.Split(strings.NewReplacer("*", "+NOT_RESPONDING", "$", "+MAINTENANCE", "~", "", "#", "").Replace(f["State"]), "+")
		if _, reason, ok := strings.Cut(line, " Reason="); ok {
			reason, _, _ = strings.Cut(reason, " [") // who set it, and when
			node.Reason = strings.TrimSpace(reason)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// parseGPUs reads "gpu:a100:4(S:0-1),gpu:2(IDX:0,3),shard:8".
func parseGPUs(gres string) map[string]int {
	var bare strings.Builder
	for piece := range strings.SplitSeq(strings.ReplaceAll(gres, ":(null)", ""), ")") {
		before, _, _ := strings.Cut(piece, "(")
		bare.WriteString(before)
	}
	gpus := map[string]int{}
	for item := range strings.SplitSeq(bare.String(), ",") {
		words := slices.DeleteFunc(strings.Split(item, ":"), func(word string) bool { return word == "no_consume" })
		if len(words) == 0 || words[0] != "gpu" {
			continue
		}
		count := 1
		if n, err := strconv.Atoi(words[len(words)-1]); err == nil {
			count, words = n, words[:len(words)-1]
		}
		gpus[strings.Join(words[1:], ":")] += count
	}
	return gpus
}

// Partitions lists the partitions that this user can see.
func (c Client) Partitions(ctx context.Context) ([]Partition, error) {
	out, err := c.run(ctx, "scontrol", "-o", "show", "partition")
	var partitions []Partition
	for line := range strings.Lines(out) {
		if f := keyValues(line); f["PartitionName"] != "" {
			grace, _ := strconv.Atoi(f["GraceTime"])
			partitions = append(partitions, Partition{f["PartitionName"], f["State"], f["Default"] == "YES", f["MaxTime"], f["PreemptMode"], grace, rulesOf(f)})
		}
	}
	return partitions, err
}

// PingAccounting asks accounting a question that costs it next to nothing.
func (c Client) PingAccounting(ctx context.Context) error {
	_, err := c.History(ctx, []string{"1"})
	return err
}
