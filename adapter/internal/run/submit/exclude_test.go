package submit_test

import (
	"fmt"
	"strings"
	"time"
)

func badNodes(u user) {
	site := u.MustRun("sh", "-c", "scontrol show config | sed -n 's/^ClusterName *= //p'")
	failures := 0
	fail := func(cluster, node string, times int) {
		for range times {
			failures++
			u.WriteFile(fmt.Sprintf(".dispatch/bad-nodes/%d.json", failures), fmt.Sprintf(
				`{"version": 1, "cluster": %q, "node": %q, "time": %q, "reason": "gpu-fault", "unit": "old-0"}`, cluster, node, time.Now().Format(time.RFC3339)))
		}
	}
	// Slurm 24.11 accepts a list with a node that it does not have, and then that one is excluded too.
	removed := ""
	if u.Run("sbatch", "--test-only", "--exclude=gone,node1", "--wrap=true").Code == 0 {
		removed = "gone, "
	}
	ranOn := func(resources string, nodes []string, excluded string) {
		u.t.Helper()
		result := u.submit("command: srun true\nresources: "+resources, "--wait", "--json")
		u.equal("the nodes of "+resources, u.parseStatus(u.expect(result, 0)).Units[0].Attempts[0].Nodes, nodes)
		if excluded == "" {
			u.lacks("stderr", result.Stderr, "excluding")
		} else {
			u.contains("stderr", result.Stderr, "excluding "+removed+excluded+", which failed repeatedly; see 'dispatch bad-nodes'")
		}
	}
	fail(site, "node1", 2)
	fail(site, "node2", 1)
	fail("elsewhere", "node3", 2)
	// One that the site has since removed must not stand in the way of the others.
	fail(site, "gone", 2)
	ranOn("{nodes: 2}", []string{"node2", "node3"}, "node1")
	ranOn("{exclude: node2}", []string{"node3"}, "node1")
	ranOn("{nodes: 3}", []string{"node1", "node2", "node3"}, "")
	ranOn("{nodelist: node1}", []string{"node1"}, "")

	held := u.submit("command: srun true\nresources: {nodes: 3}\nsbatch: [--hold]")
	u.MustRun("dispatch", "cancel", u.expect(held, 0))
	u.lacks("stderr", held.Stderr, "excluding")
	u.expect(u.submit("command: srun true", "--dry-run"), 0, "excluding "+removed+"node1,", "--exclude="+strings.TrimSpace(removed)+"node1 ")

	u.contains("the list", u.MustRun("sh", "-c", "dispatch bad-nodes | tr -s ' '"), "node1 "+site+" 2 yes", "node2 "+site+" 1 no", "node3 elsewhere 2 yes")
	u.expect(u.Run("dispatch", "bad-nodes", "node1"), 64)
	u.expect(u.Run("dispatch", "bad-nodes", "--clear", ""), 64)
	left := u.expect(u.Run("dispatch", "bad-nodes", "--json", "--clear", "--", "node[1,9]", "gone"), 0, "cleared gone, node1", "no failure of node9")
	u.contains("the list", left, `"name":"node2"`, `"name":"node3"`)
	u.lacks("the list", left, "node1")
	ranOn("{nodes: 2, exclude: node3}", []string{"node1", "node2"}, "")
	u.equal("the list", u.expect(u.Run("dispatch", "bad-nodes", "--clear"), 0, "cleared node2, node3"), "")
}
