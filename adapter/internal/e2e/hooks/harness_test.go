package hooks

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// user types commands on a cluster's login node.
type user struct {
	*cluster.Cluster
	t *testing.T
}

func onFake(t *testing.T) user {
	t.Parallel()
	return user{cluster.Fake(t, cluster.Options{}), t}
}

// submit returns the run's id.
func (u user) submit(job string, args ...string) string {
	u.t.Helper()
	u.WriteFile("job.yaml", job)
	return u.MustRun(append([]string{"dispatch", "submit", "job.yaml"}, args...)...)
}

// sees runs a line of bash, and checks its exit code and output. A text that starts with ! must be absent.
func (u user) sees(line string, code int, texts ...string) {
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
}

func (u user) awaits(line, text string) {
	u.t.Helper()
	u.Eventually(line+" prints "+text, func() bool { return strings.Contains(u.Shell(line).Stdout, text) })
}

// awaitsEmptyQueue waits until no job is left that could send anything.
func (u user) awaitsEmptyQueue() {
	u.t.Helper()
	u.Eventually("the queue is empty", func() bool { return u.MustRun("squeue", "-h", "-o", "%i") == "" })
}

// toFile is a hook that appends to the file "events".
const toFile = "command: cat >>events"

type message struct {
	Version     int
	Event, Text string
	Run         struct {
		ID, State string
		Units     []struct{ State string }
	}
}

// heard checks the events that have reached the file "events", and returns their messages.
func (u user) heard(events ...string) []message {
	u.t.Helper()
	var all []message
	var got []string
	for line := range strings.Lines(u.ReadFile("events")) {
		var m message
		if err := json.Unmarshal([]byte(line), &m); err != nil || m.Version != 1 {
			u.t.Fatalf("%q: %v", line, err)
		}
		all, got = append(all, m), append(got, m.Event)
	}
	if !slices.Equal(got, events) {
		u.t.Fatalf("heard %q, want %q: %+v", got, events, all)
	}
	return all
}

func (u user) says(m message, texts ...string) {
	u.t.Helper()
	for _, text := range texts {
		if !strings.Contains(m.Text, text) {
			u.t.Errorf("the message lacks %q:\n%s", text, m.Text)
		}
	}
}
