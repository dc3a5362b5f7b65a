//go:build chaos

package proof

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// Every wait is far shorter than a site's, or fifty faults would take hours.
const (
	lease         = 4 * time.Second
	graceTime     = 3 * time.Second
	killWait      = 2 * time.Second
	slurmdTimeout = 10 * time.Second
)

const chaosJob = `
name: chaos
resources: {nodes: %d, partition: scavenge, time: 4h}
recovery: {retries: 6, outageWait: 12s, maxJobs: 1000, spareNodes: %d}
notify: {command: 'echo $DISPATCH_EVENT >>~/notified', events: [succeeded, failed, cancelled]}
launch:
  train:
    command: [python, %s, --output_dir, out, %s]
    procsPerNode: 1
    lease: %v
    hangTimeout: 30s
  checkpoint:
    root: out
    framework: generic
    complete: [model.pt, optimizer.pt, trainer_state.json]
    resumeFlag: --resume_from_checkpoint
  signal: {name: USR1, grace: 10s}
`

// outcome is how one contender fared.
type outcome struct {
	storm
	took     time.Duration
	digest   string
	attempts int
	overlaps []string
}

// TestChaos trains through one schedule of faults with dispatch and with the usual hand-written script, each
// on a cluster of its own. Only dispatch has to get through.
func TestChaos(t *testing.T) {
	seed := setting(t, "DISPATCH_CHAOS_SEED", 1)
	plan := newSchedule(seed, setting(t, "DISPATCH_CHAOS_FAULTS", 50))
	t.Logf("seed %d: %d faults in %d steps, proctrack/%s, spare nodes: %d", seed, len(plan.faults), plan.steps, plan.proctrack, plan.spares)
	args := []string{
		"--steps", strconv.Itoa(plan.steps), "--save_every", strconv.Itoa(saveEvery),
		"--step_seconds", fmt.Sprint(stepTime.Seconds()), "--save_seconds", fmt.Sprint(saveTime.Seconds()),
	}
	options := cluster.Options{
		Nodes: 6, Proctrack: plan.proctrack, GraceTime: graceTime, KillWait: killWait, SlurmdTimeout: slurmdTimeout,
		Strict: true, Conf: []string{"BatchStartTimeout=2"},
	}
	var ours, theirs outcome
	var want string
	compared := len(plan.faults) >= 50
	t.Run("with", func(t *testing.T) {
		t.Run("dispatch", func(t *testing.T) {
			t.Parallel()
			c := cluster.Real(t, options)
			defer keepEvidence(t, c)
			c.WriteFile("job.yaml", fmt.Sprintf(chaosJob, ranks, plan.spares, witness(c), strings.Join(args, ", "), lease))
			run := c.MustRun("dispatch", "submit", "job.yaml")
			if ours = weather(t, c, plan, run); ours.stopped != "" {
				t.Fatalf("training stopped after fault %d: %s\n%v", ours.dealt, ours.stopped, c.Run("dispatch", "status", run))
			}
			c.MustRun("dispatch", "wait", run)
			c.AssertClean()
			checkRecords(t, c, run, ours.reasons)
			if told := c.ReadFile("notified"); told != "succeeded\n" {
				t.Errorf("the notifications were %q", told)
			}
			for _, overlap := range ours.overlaps {
				t.Errorf("two attempts were alive at once: %s", overlap)
			}
		})
		t.Run("reference.sbatch", func(t *testing.T) {
			t.Parallel()
			c := cluster.Real(t, options)
			// It can stand still for minutes, which a short run should not wait for.
			if compared {
				c.Setenv("PROCS", "1")
				c.MustRun(append([]string{"sbatch", "--partition=scavenge", "--time=4:00:00", c.Payload("reference.sbatch"), witness(c), "out"}, args...)...)
				theirs = weather(t, c, plan, "")
				c.MustRun("scancel", "--me")
			}
			witness(c)
			want = uninterrupted(c, plan.steps)
			checkWitness(t, c)
		})
	})
	fmt.Printf("\nSeed %d, %d faults, %d steps, load %s\n\n", seed, len(plan.faults), plan.steps, load())
	fmt.Println("| | Faults dealt | Attempts | Overlaps | Time | Result |\n|---|---|---|---|---|---|")
	fmt.Println(ours.row("dispatch", plan, want))
	if compared {
		fmt.Println(theirs.row("reference.sbatch", plan, want))
	}
	if ours.digest != want {
		t.Errorf("the digest is %q, and that of an uninterrupted run is %q", ours.digest, want)
	}
}

func weather(t *testing.T, c *cluster.Cluster, plan schedule, run string) outcome {
	o := outcome{storm: storm{t: t, c: c, runID: run}}
	o.run(plan.faults)
	o.took = time.Since(o.began)
	if o.stopped == "" {
		c.WaitForText("out/final.json", "}")
		o.digest = c.Final("out").Digest
	}
	attempts := map[string]bool{}
	for _, w := range workers(c, 0) {
		attempts[w.Attempt] = true
		for _, other := range w.Overlaps {
			o.overlaps = append(o.overlaps, filepath.Base(w.path)+" and "+other)
		}
	}
	o.attempts = len(attempts)
	return o
}

func (o outcome) row(name string, plan schedule, want string) string {
	result := "the uninterrupted digest"
	switch {
	case o.dealt == 0:
		result = "never trained"
	case o.stopped != "":
		result = fmt.Sprintf("stopped at step %d by fault %d (%v): %s", o.victim.step, o.dealt, plan.faults[o.dealt-1], o.stopped)
	case o.digest != want:
		result = "a wrong digest"
	}
	return fmt.Sprintf("| %s | %d | %d | %d | %v | %s |", name, o.dealt, o.attempts, len(o.overlaps), o.took.Round(time.Second), result)
}

// uninterrupted returns the digest of the same training under bare srun, with no pauses, saves or faults.
func uninterrupted(c *cluster.Cluster, steps int) string {
	c.MustRun("srun", "--nodes="+strconv.Itoa(ranks), "bash", "-c",
		`RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=$(scontrol show hostnames | head -n1) MASTER_PORT=29500 exec python "$@"`, "bash",
		c.Payload("ddp.py"), "--output_dir=calm", "--step_seconds=0", "--save_every=1000000", "--steps="+strconv.Itoa(steps))
	return c.Final("calm").Digest
}

// checkWitness starts one attempt from inside another, to show that an overlap would be seen.
func checkWitness(t *testing.T, c *cluster.Cluster) {
	script := c.WriteFile("nest.py", `import os, subprocess
if os.environ["DISPATCH_ATTEMPT"] == "outer":
    subprocess.run(["env", "DISPATCH_ATTEMPT=inner", "python", "`+c.Payload("witness.py")+`"], check=True)
`)
	c.MustRun("env", "WITNESS_SCRIPT="+script, "RANK=0", "DISPATCH_ATTEMPT=outer", "python", c.Payload("witness.py"))
	if inner := workers(c, 1)[0]; !slices.ContainsFunc(inner.Overlaps, func(name string) bool { return strings.HasSuffix(name, "@outer") }) {
		t.Errorf("witness.py missed an overlap: %+v", inner)
	}
}

// checkRecords holds status to what the workers saw, and looks for files that were left behind.
func checkRecords(t *testing.T, c *cluster.Cluster, run string, possible map[string][]string) {
	var report struct{ Runs []status.Run }
	if err := json.Unmarshal([]byte(c.MustRun("dispatch", "status", run, "--json")), &report); err != nil {
		t.Fatal(err)
	}
	attempts := report.Runs[0].Units[0].Attempts
	reasons := map[string]int{}
	for _, attempt := range attempts {
		if attempt.Reason == nil || attempt.End == nil {
			t.Fatalf("status does not say how %s ended", attempt.ID)
		}
		reasons[string(*attempt.Reason)]++
		causes := append(possible[attempt.ID], "succeeded")
		if possible[attempt.ID] == nil {
			causes = append(causes, "node-lost") // it was started on a node that was away, or whose Prolog failed
		}
		if !slices.Contains(causes, string(*attempt.Reason)) {
			t.Errorf("%s is recorded as %s (%s), and its faults explain only %v", attempt.ID, *attempt.Reason, attempt.Message, causes)
		}
	}
	t.Logf("the attempts ended as %v", reasons)
	for _, w := range workers(c, 0) {
		if !slices.ContainsFunc(attempts, func(a status.Attempt) bool {
			return a.ID == w.Attempt && a.SlurmJob == w.Job && slices.Contains(a.Nodes, w.Node)
		}) {
			t.Errorf("status does not know that %s ran on %s in job %s", w.Attempt, w.Node, w.Job)
		}
	}
	for _, node := range c.Nodes() {
		if left := c.OnNode(node, "find", "/tmp", "-mindepth", "1", "-maxdepth", "1", "!", "-name", "torchinductor_*"); left.Stdout != "" {
			t.Errorf("files were left on %s:\n%s", node, left.Stdout)
		}
	}
}

// keepEvidence copies the records and Slurm's logs to $DISPATCH_CHAOS_KEEP, since the cluster is about to go.
func keepEvidence(t *testing.T, c *cluster.Cluster) {
	dir := os.Getenv("DISPATCH_CHAOS_KEEP")
	if dir == "" {
		return
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Error(err)
	}
	if out, err := exec.Command("cp", "-r", c.Path(".dispatch/runs"), c.Path("witness"), c.Path("../log"), dir).CombinedOutput(); err != nil {
		t.Errorf("cannot keep the evidence: %v: %s", err, out)
	}
}
