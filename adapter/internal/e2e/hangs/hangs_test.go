package hangs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// job is a run that a test has submitted.
type job struct {
	*cluster.Cluster
	t  *testing.T
	id string
}

func submit(t *testing.T, c *cluster.Cluster, name, text string) job {
	c.WriteFile(name+".yaml", text)
	return job{c, t, c.MustRun("dispatch", "submit", name+".yaml")}
}

func (j job) unit() *status.Unit {
	var document struct{ Runs []status.Run }
	if err := json.Unmarshal([]byte(j.MustRun("dispatch", "status", j.id, "--json")), &document); err != nil {
		j.t.Fatal(err)
	}
	return document.Runs[0].Units[0]
}

// awaitStall waits until status gives a stall whose message has the text.
func (j job) awaitStall(text string) (stall *status.Stall) {
	j.t.Helper()
	j.Eventually("the stall is "+text, func() bool {
		time.Sleep(200 * time.Millisecond) // each look starts two programs
		stall = j.unit().Stalled
		return stall != nil && strings.Contains(stall.Message, text)
	})
	return stall
}

// says checks the output of one of dispatch's commands. A text that starts with ! must be absent.
func (j job) says(command string, texts ...string) {
	j.t.Helper()
	output := j.MustRun("dispatch", command, j.id)
	j.t.Logf("dispatch %s:\n%s", command, output)
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(output, text) == absent {
			j.t.Errorf("dispatch %s: for %q, present is %v", command, text, absent)
		}
	}
}

// ends waits for the run, and checks the reason of each attempt.
func (j job) ends(reasons ...string) {
	j.t.Helper()
	j.Run("dispatch", "wait", j.id)
	unit := j.unit()
	var got []string
	for _, attempt := range unit.Attempts {
		got = append(got, string(*attempt.Reason))
	}
	if !slices.Equal(got, reasons) || unit.Stalled != nil {
		j.t.Fatalf("%s: the attempts ended as %v, and should as %v; the stall is %v", j.id, got, reasons, unit.Stalled)
	}
}

const saves = "checkpoint: {root: %s, framework: generic, pattern: 'checkpoint-{step}', complete: [done], resumeFlag: --resume}\n"

// sleeper saves once, and then sleeps for ever unless it has resumed.
const sleeper = `command: if [ -z "$DISPATCH_RESUME" ]; then mkdir -p out/checkpoint-1; touch out/checkpoint-1/done; echo saved; sleep 9999; fi
`

func TestAProgramThatSavesOnceAndSleepsIsRestarted(t *testing.T) {
	t.Parallel()
	c := cluster.Fake(t, cluster.Options{Nodes: 1})
	c.Patience = 3 * time.Minute
	j := submit(t, c, "job", sleeper+fmt.Sprintf(saves, "out")+"recovery: {stallAfter: 1s}")
	j.awaitStall("sleep on node1 is sleeping")
	j.ends("hung", "succeeded")
	j.says("why", "hung, with no progress", "sleep on node1 is sleeping", "stacks-*.txt", "from checkpoint-1")
	c.AssertClean()
}

func TestAStallWithNoSaveStopsNothingAndExplainsTheTimeLimit(t *testing.T) {
	t.Parallel()
	c := cluster.Fake(t, cluster.Options{Nodes: 1})
	j := submit(t, c, "job", "command: echo begun; sleep 9999\nresources: {time: 1h}\nrecovery: {stallAfter: 1s}")
	j.awaitStall("sleep on node1 is sleeping")
	j.says("status", "stalled", "sleep on node1", "the job has no checkpoint section")
	j.says("why", "stalled", "sleep on node1", "dispatch stacks")
	j.says("stacks", "sleep on node1  sleep, pid")
	c.ExpireAt(*j.unit().SlurmJob, time.Now())
	j.ends("time-limit")
	j.says("why", "while the program hung", "sleep on node1", "a longer limit would not help", "!raise resources.time")
	if result := c.Run("dispatch", "stacks", j.id); result.Code != 64 || !strings.Contains(result.Stderr, "runs no program now") {
		t.Errorf("stacks of a run that has ended: %v", result)
	}
}

func TestARankThatRepeatsItsStepIsNoProgress(t *testing.T) {
	const program = `echo "step 5 loss 0.3"; until [ -e go ]; do sleep 0.2; echo "$(date +%N) step 5 loss 0.3"; done; ` +
		`until [ -e end ]; do sleep 0.2; echo "step $((++step + 5)) loss 0.2"; done`
	for name, form := range map[string]string{"plain": "command: '%s'", "launch": "launch: {train: {command: '%s'}}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.Fake(t, cluster.Options{Nodes: 1})
			j := submit(t, c, "job", fmt.Sprintf(form, program)+"\nrecovery: {stallAfter: 2s}")
			j.awaitStall("sleep")
			c.WriteFile("go", "")
			c.Eventually("the stall has ended", func() bool { time.Sleep(200 * time.Millisecond); return j.unit().Stalled == nil })
			c.WriteFile("end", "")
			j.ends("succeeded")
		})
	}
}
