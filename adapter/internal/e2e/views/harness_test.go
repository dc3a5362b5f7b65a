package views

import (
	"encoding/json"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// user types commands on a cluster's login node.
type user struct {
	*cluster.Cluster
	t *testing.T
}

func onFake(t *testing.T, options cluster.Options) user {
	t.Parallel()
	return user{cluster.Fake(t, options), t}
}

// submit returns the run's id.
func (u user) submit(name, job string) string {
	u.t.Helper()
	u.WriteFile(name+".yaml", job)
	return u.MustRun("dispatch", "submit", name+".yaml")
}

// sees runs a line of bash, and checks its exit code and output. A text that starts with ! must be absent.
func (u user) sees(line string, code int, texts ...string) string {
	u.t.Helper()
	result := u.Shell(line)
	if result.Code != code {
		u.t.Fatalf("%s: want the exit code %d, got %v", line, code, result)
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(result.Stdout+result.Stderr, text) == absent {
			u.t.Errorf("%s: for %q, present is %v: %v", line, text, absent, result)
		}
	}
	return result.Stdout
}

func (u user) awaits(line, text string) {
	u.t.Helper()
	u.Eventually(line+" prints "+text, func() bool { return strings.Contains(u.Shell(line).Stdout, text) })
}

// awaitsQueue waits until only n jobs are left. dispatch wait gives a job that has written its last record
// only a moment to leave, and clean keeps its run until it has.
func (u user) awaitsQueue(n int) {
	u.t.Helper()
	u.Eventually("the finished jobs have left the queue", func() bool { return len(strings.Fields(u.MustRun("squeue", "-h", "-o", "%i"))) == n })
}

func (u user) decodes(line string, into any) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(u.sees(line, 0)), into); err != nil {
		u.t.Fatalf("%s: %v", line, err)
	}
}

// waits runs until the file "go" exists.
const waits = "command: echo begun; until [ -e go ]; do sleep 0.05; done\n"

func (u user) canShrink() bool {
	return strings.Contains(u.sees("dispatch doctor", 0), "a running job can give memory back")
}
