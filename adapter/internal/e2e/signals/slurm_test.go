//go:build slurm

package signals

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestTreesOnRealSlurm(t *testing.T) {
	t.Parallel()
	for _, tracker := range []string{"cgroup", "linuxproc"} {
		t.Run(tracker, func(t *testing.T) {
			t.Parallel()
			testTrees(t, cluster.Real, tracker)
		})
	}
}
