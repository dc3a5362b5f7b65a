//go:build slurm

package saves

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestOverwritingOnRealSlurm(t *testing.T) {
	t.Parallel()
	testOverwriting(t, cluster.Real, "plain", "srun", "launcher")
}

func TestAPreemptionWaitsOnRealSlurm(t *testing.T) {
	t.Parallel()
	testAPreemptionWaits(t, cluster.Real)
}

// Each payload trains to its end and writes its digest, and then one rank is killed in the middle of the last save.
// So the first attempt is the uninterrupted run, and the second must come to the same from the save before.
func TestLibrariesResumeThroughAKill(t *testing.T) {
	t.Parallel()
	jax := cmp.Or(os.Getenv("DISPATCH_TEST_JAX"), "/opt/dispatch-test/jax") + "/bin/python"
	for name, library := range map[string]struct{ python, payload, section, log string }{
		"accelerate": {"python", "accelerated.py", "framework: accelerate, resumeFlag: --resume", "step_12: random_states_1.pkl is truncated"},
		"jax":        {jax, "sharded_jax.py", `framework: orbax, resumeArgs: [--restore_step, "{step}"]`, "out/8"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.Real(t, cluster.Options{Nodes: 2})
			c.WriteFile("job.yaml", fmt.Sprintf(`
resources: {nodes: 2}
launch:
  train: {procsPerNode: 1, command: [%s, %s]}
  checkpoint: {root: out, %s}`, library.python, c.Payload(library.payload), library.section))
			run := c.MustRun("dispatch", "submit", "job.yaml")
			result, log := c.Run("dispatch", "wait", run), c.MustRun("dispatch", "logs", run)
			if result.Code != 0 || !strings.Contains(log, library.log) {
				t.Fatalf("%v\n%s", result, log)
			}
			uninterrupted, resumed := c.Final("from0"), c.Final("from8")
			if resumed.Digest != uninterrupted.Digest || resumed.WorldSize != 2 {
				t.Errorf("it ended with %+v, and without the kill with %+v", resumed, uninterrupted)
			}
			if published := c.Shell("ls out/.dispatch/published").Stdout; !strings.Contains(published, "12.json") {
				t.Errorf("the last save was not published: %s", published)
			}
			c.AssertClean()
		})
	}
}
