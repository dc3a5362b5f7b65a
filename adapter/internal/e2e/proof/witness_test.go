//go:build chaos || bench

package proof

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// ranks is how many workers train, one on each node.
const ranks = 2

// worker is what one start of witness.py has written.
type worker struct {
	Attempt, Job, Node string
	Rank, PID, Parent  int
	Overlaps           []string

	path     string
	step     int // the last that it finished; only rank 0 says
	lastLine string
	started  time.Time
	// resumed is the step that it began behind, or -1 until rank 0 has said.
	resumed int
}

// witness makes the cluster's later jobs run ddp.py when they are given the returned script.
func witness(c *cluster.Cluster) (script string) {
	c.Setenv("WITNESS_SCRIPT", c.Payload("ddp.py"))
	c.Setenv("WITNESS_DIR", c.Path("witness"))
	return c.Payload("witness.py")
}

// workers lists the last so many workers, oldest first, or all if last is 0.
func workers(c *cluster.Cluster, last int) []worker {
	paths, _ := filepath.Glob(c.Path("witness/*"))
	if last > 0 {
		paths = paths[max(len(paths)-last, 0):]
	}
	var list []worker
	for _, path := range paths {
		lines := strings.Split(c.ReadFile(path), "\n")
		w := worker{path: path, resumed: -1}
		var nanoseconds int64
		_, _ = fmt.Sscanf(filepath.Base(path), "%d-", &nanoseconds) // witness.py names every file so
		w.started = time.Unix(0, nanoseconds)
		if len(lines) < 2 || json.Unmarshal([]byte(lines[0]), &w) != nil {
			continue
		}
		lines = lines[:len(lines)-1]
		w.lastLine = lines[len(lines)-1]
		for _, line := range slices.Backward(lines) {
			if _, err := fmt.Sscanf(line, "step %d", &w.step); err == nil {
				break
			}
		}
		for _, line := range lines {
			if _, err := fmt.Sscanf(line, "starting from step %d", &w.resumed); err == nil {
				break
			}
		}
		list = append(list, w)
	}
	return list
}

func (w worker) alive() bool {
	file, err := os.Open(w.path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// liveWorld returns the newest attempt's workers by rank, or nil unless all of them are alive.
func liveWorld(c *cluster.Cluster) []worker {
	world := workers(c, ranks)
	if len(world) < ranks || slices.ContainsFunc(world, func(w worker) bool { return w.Attempt != world[0].Attempt || !w.alive() }) {
		return nil
	}
	slices.SortFunc(world, func(a, b worker) int { return a.Rank - b.Rank })
	return world
}
