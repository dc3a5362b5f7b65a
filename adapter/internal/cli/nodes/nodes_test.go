package nodes

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

func TestOnlyWhatAJobCouldGetIsFree(t *testing.T) {
	node := func(name string, cpus, gpus int, states ...string) slurm.Node {
		return slurm.Node{
			Name: name, Partitions: []string{"gpu"}, States: states, CPUs: 8, UsedCPUs: cpus,
			GPUs: map[string]int{"h100": 4, "h100_1g.10gb": 7}, UsedGPUs: map[string]int{"h100": gpus},
		}
	}
	all := []slurm.Node{node("g1", 2, 1), node("g2", 4, 2), node("g3", 8, 0), node("g4", 0, 0, "IDLE", "RESERVED"), node("g5", 0, 0, "IDLE", "RESERVED"), node("g6", 1, 0, "DRAIN")}
	all[5].Reason = "fan\x1b[2J"
	all = append(all, slurm.Node{Name: "c1", Partitions: []string{"cpu"}, CPUs: 64})
	var page terminal.Page
	Summarize([]slurm.Partition{{Name: "gpu", State: "UP", Default: true, MaxTime: "1-00:00:00"}, {Name: "cpu", State: "UP", MaxTime: "UNLIMITED", PreemptMode: "REQUEUE"}}, all).Show(&page)
	want := `PARTITION  TIME LIMIT         NODES  CPUS   GPU TYPE          GPUS   ON A NODE
gpu*       24h                0/6    10/48  h100              5/24   3
                                            h100_1g.10gb MIG  14/42  7
cpu        none, preemptible  1/1    64/64
counts are free/total; ON A NODE is the most free on one; * is the default

reserved    g[4-5]
draining    g6: fan
`
	if diff := cmp.Diff(want, page.String()); diff != "" {
		t.Error(diff)
	}
}
