package queue

import (
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

func TestAStandbyStaysOnItsCluster(t *testing.T) {
	several := plan.Options{{Name: "clusters", Value: "a,b", HasValue: true}}
	for _, c := range []struct {
		options             plan.Options
		env, recorded, want string
	}{
		{nil, "SLURM_CLUSTER_NAME=b", "", ""},
		{several, "SLURM_CLUSTER_NAME=b", "", "b"},
		{several, "", "b", "b"},
		{nil, "SLURM_CLUSTER_NAME=b SBATCH_CLUSTERS=a,b", "", "b"},
	} {
		order := Order{Stage: &record.Stage{Options: c.options}, Env: strings.Fields(c.env)}
		if got := order.HomeCluster(&record.Round{Cluster: c.recorded}); got != c.want {
			t.Errorf("%+v: %q", c, got)
		}
	}
}

func TestSpareableLeavesEnoughNodesOfTheKind(t *testing.T) {
	gpus := map[string]int{"a100": 4}
	all := []slurm.Node{{Name: "a", GPUs: gpus}, {Name: "b", GPUs: gpus}, {Name: "c", GPUs: gpus}, {Name: "cpu"}}
	for needed, want := range map[int][]string{1: {"b", "a"}, 2: {"b"}, 3: nil} {
		if got := spareable(all, []string{"gone", "b", "b", "a"}, needed); !slices.Equal(got, want) {
			t.Errorf("for %d nodes: %v, want %v", needed, got, want)
		}
	}
}
