//go:build slurm

package manual

import (
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestTutorialOnRealSlurm(t *testing.T) {
	t.Parallel()
	testTutorial(t, cluster.Strict)
}

func TestDrivingFromPythonOnRealSlurm(t *testing.T) {
	t.Parallel()
	testDrivingFromPython(t, cluster.Real)
}

// Only the lab's nodes have a /tmp each.
func TestNodeLocalCachesOnRealSlurm(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 2})
	c.WriteFile("job.yaml", recipe(t, "Node-local caches", "yaml"))
	c.WriteFile("data/shard", "a shard\n")
	c.MustRun("tar", "--remove-files", "-cf", "data.tar", "data")
	setPath := standIn(c, `mkdir -p "$TRITON_CACHE_DIR" && cat "$3/shard" >>read`)
	result := c.Shell(setPath + "dispatch submit job.yaml --wait")
	if got := c.ReadFile("read"); result.Code != 0 || got != strings.Repeat("a shard\n", 8) {
		t.Fatalf("the eight workers read %q\n%v", got, result)
	}
	c.AssertClean()
	for _, node := range c.Nodes() {
		if left := c.OnNode(node, "find", "/tmp", "-maxdepth", "1", "-name", "job-*"); left != (cluster.Result{}) {
			t.Errorf("the cache on %s: %v", node, left)
		}
	}
}
