package roles

// Slurm goes on allocating a node that has died until its SlurmdTimeout has passed. No watcher ever runs there.

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// withDeadNode returns a site on which the first job of three nodes gets node3, which is dead.
func withDeadNode(t *testing.T, start cluster.Start) *site {
	s := open(t, start, cluster.Options{Nodes: 4, SlurmdTimeout: 10 * time.Minute})
	s.Crash("node3")
	return s
}

func testADeadNodeIsLeftOutOfARange(t *testing.T, start cluster.Start) {
	s := withDeadNode(t, start)
	s.submit("resources: {nodes: 1-3}\nrecovery: {retries: 1}\ncommand: [srun, hostname]")
	u := s.finish(0, "node-lost succeeded")
	s.same("the last nodes", "node1 node2", strings.Join(u.Attempts[1].Nodes, " "))
}

func testADeadNodeIsLeftOutOfTheNextJob(t *testing.T, start cluster.Start) {
	for name, work := range map[string]string{
		"command": "command: [srun, hostname]",
		"steps":   "steps: [{name: work, nodes: 3, command: [hostname]}]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := withDeadNode(t, start)
			s.submit("resources: {nodes: 3}\nrecovery: {maxJobs: 2}\n" + work)
			u := s.finish(0, "node-lost succeeded")
			s.same("the last nodes", "node1 node2 node4", strings.Join(u.Attempts[1].Nodes, " "))
		})
	}
}

func testADeadNodeDoesNotFailNodeSetup(t *testing.T, start cluster.Start) {
	s := withDeadNode(t, start)
	s.submit("resources: {nodes: 3}\nrecovery: {maxJobs: 2}\nnodeSetup: hostname\ncommand: [srun, hostname]")
	u := s.finish(0, "succeeded")
	s.same("the nodes", "node1 node2 node4", strings.Join(u.Attempts[0].Nodes, " "))
}

// The command does not touch the spare, but watchers that could not start there would start nowhere.
func testADeadSpareIsFoundByTheWatchers(t *testing.T, start cluster.Start) {
	s := withDeadNode(t, start)
	s.submit(`resources: {nodes: 2}
recovery: {spareNodes: 1, retries: 1, lease: 5s}
command: until [ -e go ]; do sleep 0.1; done`)
	s.Eventually("the live nodes are watched", func() bool {
		return strings.Contains(s.MustRun("squeue", "-h", "-s", "-o", "%j %N"), "dispatch-watch node[1-2]")
	})
	s.WriteFile("go", "")
	s.finish(0, "succeeded")
}
