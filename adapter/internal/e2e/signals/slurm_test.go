//go:build slurm

package signals

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestTreesOnRealSlurm(t *testing.T) {
	t.Parallel()
	testTrees(t, cluster.Real, "cgroup")
}
