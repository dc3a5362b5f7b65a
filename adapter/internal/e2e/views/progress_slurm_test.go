//go:build slurm

package views

import (
	"fmt"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// poisonedDDP runs ddp.py. In its first attempt, one rank's loss is NaN at step 25, and so all ranks' after it.
const poisonedDDP = `import itertools, os, runpy, sys, time, torch
steps, real_loss = itertools.count(1), torch.nn.functional.mse_loss
def loss(*arguments):
    step = next(steps) if os.environ["DISPATCH_ATTEMPT"].endswith(".1") else 0
    if step == 39:
        time.sleep(600)
    return real_loss(*arguments) * (float("nan") if step == 25 and os.environ["RANK"] == "1" else 1)
torch.nn.functional.mse_loss = loss
sys.argv.pop(0)
runpy.run_path(sys.argv[0])
`

func TestRollbackOfDDPOnRealSlurm(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Strict: true})
	u.WriteFile("poisoned.py", poisonedDDP)
	u.submit("ddp", fmt.Sprintf(`
resources: {nodes: 2}
recovery: {onNaN: rollback}
launch:
  train: {procsPerNode: 1, command: [python, poisoned.py, %s, --output_dir, out, --step_seconds, 0.02, --save_seconds, 0]}
  checkpoint: {root: out, framework: generic, complete: [trainer_state.json], resumeFlag: --resume_from_checkpoint}
`, u.Payload("ddp.py")))
	u.sees("dispatch wait ddp", 0)
	u.sees("dispatch status ddp", 0, "diverged", "the loss had been NaN since step 26", "step 40")
	if final := u.Final("out"); final.ResumedFrom != 20 {
		t.Errorf("it ended with %+v", final)
	}
	// The loss that rank 0 printed last is finite, and is the result.
	last := u.sees(`dispatch logs ddp | grep -o 'step 40 loss [0-9.]*[1-9]'`, 0)
	u.seesJSON("dispatch results ddp --json", `"loss":{"last":`+strings.Fields(last)[3]+",")
	u.sees("dispatch report ddp", 0, "start-up")
	u.AssertClean()
}

func TestNaNUnderSrunOnRealSlurm(t *testing.T) {
	aRunStopsAsDiverged(onReal(t, cluster.Options{Nodes: 1}), strings.Replace(plainCounter, "[bash,", "[srun, --label, bash,", 1))
}
