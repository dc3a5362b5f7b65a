//go:build bench

package proof

import (
	"fmt"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// restartedPoint prints three metrics for 6,000 steps, and redoes 1,000 of them after a crash.
const restartedPoint = `
sweep: {x: {range: 0-999}}
sbatch: [--hold]
recovery: {retries: 1}
metrics: {accuracy: 'accuracy (\S+)'}
command: |
  if [ -e crashed ]; then steps=$(seq 2001 6000); else steps=$(seq 3000); fi
  for step in $steps; do echo "step $step loss 2.$RANDOM val_loss 3.$RANDOM accuracy 0.$RANDOM"; done
  [ -e crashed ] || { touch crashed; exit 1; }
`

// TestResults times results for 1,000 copies of one point.
func TestResults(t *testing.T) {
	c := cluster.Fake(t, cluster.Options{Nodes: 1})
	c.WriteFile("job.yaml", restartedPoint)
	run := c.MustRun("dispatch", "submit", "job.yaml")
	c.MustRun("scontrol", "release", "1_0")
	c.MustRun("dispatch", "wait", run, "--point", "0")
	c.MustRun("bash", "-ec", "cd .dispatch/runs/"+run+`/units; first=$(echo *.0); for i in $(seq 999); do cp -rT $first ${first%0}$i; done`)
	var took, cpu samples
	for range repeats(t) {
		var wall, user, system float64
		out := c.MustRun("bash", "-ec", `TIMEFORMAT='%R %U %S'; { time dispatch results --sort val_loss --csv >answer; } 2>&1`)
		if _, err := fmt.Sscan(out, &wall, &user, &system); err != nil {
			t.Fatal(out, err)
		}
		took, cpu = append(took, wall), append(cpu, user+system)
	}
	if got := strings.Count(c.ReadFile("answer"), ",6000,0."); got != 1000 {
		t.Errorf("%d points have their results", got)
	}
	c.MustRun("scancel", "1")
	table("`results` of 1,000 points, each with three metrics and a restart", []string{"Median (range)", "CPU", "Target"},
		[]any{took, cpu, target("under 1 s", took.median() < 1)})
}
