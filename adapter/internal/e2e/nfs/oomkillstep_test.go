//go:build nfs

package nfs

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// With OOMKillStep the kernel would kill the agent with its worker, and nobody would be left to say why.
func TestOutOfMemoryWhereSlurmKillsWholeSteps(t *testing.T) {
	t.Parallel()
	cluster.OnNFS(t, cluster.Options{Nodes: 1, Conf: []string{"TaskPluginParam=OOMKillStep"}}, func(c *cluster.Cluster) {
		s := &site{Cluster: c, t: t}
		s.WriteFile("hog", "#!/usr/bin/python3\nblocks = [b'x' * 10**7 for _ in range(30)]\n")
		s.submit("resources: {nodes: 1, mem: 120M}\nrecovery: {retries: 3}\nlaunch: {train: {command: [./hog]}}")
		s.ends(137, "out-of-memory")
		c.AssertClean()
	})
}
