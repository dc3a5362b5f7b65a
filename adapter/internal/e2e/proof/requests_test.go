//go:build bench

package proof

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// userRequests returns how many requests the controller has had from the user since sdiag was reset.
func userRequests(c *cluster.Cluster) int {
	counted := regexp.MustCompile(`labuser +\( *\d+\) count:(\d+)`).FindStringSubmatch(c.Admin("sdiag"))
	if counted == nil {
		return 0
	}
	requests, _ := strconv.Atoi(counted[1])
	return requests
}

// TestRequests counts what running jobs ask of the controller. The target is tested, since it is a count.
func TestRequests(t *testing.T) {
	const window, requestsInAQuery = 2 * time.Minute, 3
	var rows [][]any
	for _, site := range []struct {
		name   string
		points int
		conf   []string
	}{
		{"One run", 1, nil},
		{"A sweep", 500, nil},
		{"A sweep under `rl_enable`", 500, []string{"SlurmctldParameters=rl_enable"}},
	} {
		t.Run(site.name, func(t *testing.T) {
			c := cluster.Real(t, cluster.Options{Nodes: (site.points + 15) / 16, SlurmdTimeout: 5 * time.Minute, Conf: append(site.conf, "MessageTimeout=30")})
			c.Patience = 45 * time.Minute
			c.WriteFile("job.yaml", fmt.Sprintf(
				"resources: {mem: 100M, time: 3h}\nrecovery: {maxJobs: 2, lease: 2m}\nsweep: {n: {range: 1-%d}}\ncommand: echo >>started; exec sleep 9999\n", site.points))
			c.Admin("sdiag", "--reset")
			submitted := time.Now()
			c.MustRun("dispatch", "submit", "job.yaml")
			c.Eventually("all points run", func() bool { return len(c.ReadFile("started")) == site.points })
			allRan := time.Since(submitted)
			// The standbys and the watchers' steps belong to the start.
			for before := -1; before != userRequests(c) && time.Since(submitted) < allRan+time.Minute; time.Sleep(5 * time.Second) {
				before = userRequests(c)
			}
			atStart := userRequests(c)
			time.Sleep(window)
			running := userRequests(c) - atStart
			asked := time.Now()
			c.MustRun("sbatch", "--hold", "--wrap=true")
			ownCall := time.Since(asked)
			queries := float64(running) / requestsInAQuery / float64(site.points) / window.Minutes()
			if started := len(c.ReadFile("started")); queries > 1 || started != site.points {
				t.Errorf("each job made %.2f queries a minute, and the points started %d times", queries, started)
			}
			rows = append(rows, []any{site.name, site.points, allRan.Round(time.Second), atStart, running, fmt.Sprintf("%.2f", queries), ownCall.Round(10 * time.Millisecond)})
		})
	}
	table("Requests to slurmctld", []string{
		"Case", "Running jobs", "All running after", "Requests to start", "In two minutes of running", "Queries a job and minute", "The user's own sbatch",
	}, rows...)
}
