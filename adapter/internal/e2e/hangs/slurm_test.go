//go:build slurm

package hangs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// loader runs ddp.py with its batches drawn by a DataLoader's process. That of rank 2 sleeps once, at step 13.
const loader = `import os, runpy, sys, time
import torch

randn = torch.randn

class Batches(torch.utils.data.Dataset):
    def __getitem__(self, seed):
        if seed == 13 * 4 + 2 and os.path.exists("fault"):
            os.remove("fault")
            time.sleep(9999)
        return randn(16, 32, generator=torch.Generator().manual_seed(seed))

def load(*shape, generator):
    return next(iter(torch.utils.data.DataLoader(Batches(), None, sampler=[generator.initial_seed()], num_workers=1)))

torch.randn = load
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
`

func TestARankThatSleepsInItsDataLoading(t *testing.T) {
	t.Parallel()
	c := cluster.Strict(t, cluster.Options{Nodes: 2})
	c.Patience = 10 * time.Minute
	c.WriteFile("dataset.py", loader)
	train := func(dir, keys string) job {
		return submit(t, c, dir, fmt.Sprintf(`resources: {nodes: 2, gpusPerNode: 2}
launch:
  train: {command: [python, dataset.py, %s, --output_dir, %s, --steps, 16, --step_seconds, 0, --save_seconds, 0]%s}
  checkpoint:
    {root: %[2]s, framework: generic, pattern: "checkpoint-{step}", complete: [model.pt, optimizer.pt, trainer_state.json], resumeFlag: --resume_from_checkpoint}
`, c.Payload("ddp.py"), dir, keys))
	}
	train("calm", "").ends("succeeded")

	c.WriteFile("fault", "")
	j := train("out", ", stallAfter: 4s")
	const named = "rank 2 on node2 is at dataset.py:10 in __getitem__ in a data loader's process; the other 3 wait at ddp.py:"
	if stall := j.awaitStall(named); !slices.Equal(stall.Ranks, []int{2}) {
		t.Errorf("the stall names the ranks %v", stall.Ranks)
	}
	j.says("stacks", named, "ranks 0-1,3 on node[1-2]")
	j.says("status", named, "if nothing moves, the attempt restarts")
	j.ends("hung", "succeeded")
	j.says("why", named, "from checkpoint-10")
	j.says("logs", "!TORCH_")
	if got, want := c.Final("out"), c.Final("calm"); got.Digest != want.Digest || got.ResumedFrom != 10 {
		t.Errorf("it ended with %+v, and without a fault with %+v", got, want)
	}
	c.AssertClean()
}

// phases saves and prints a step. Its first rank then does what the argument says, in silence, until the file
// "go-ARGUMENT" exists. The other waits for that file too.
const phases = `import concurrent.futures, os, subprocess, sys, time

what, rank = sys.argv[1], int(os.environ["SLURM_PROCID"])
go = "go-" + what

def wait():
    while not os.path.exists(go):
        time.sleep(0.5)

def evaluate():
    while not os.path.exists(go):
        time.sleep(0.05)
        time.sleep(0.05)

def evaluate_in_thread():
    concurrent.futures.ThreadPoolExecutor().submit(evaluate).result()

def compile():
    subprocess.run(["bash", "-c", "until [ -e %s ]; do timeout 0.2 sh -c 'while :; do :; done'; sleep 0.2; done; true" % go])

def save():
    with open("slow-save", "wb", buffering=0) as file:
        while not os.path.exists(go):
            file.write(bytes(4096)); time.sleep(0.2)

def upload():
    subprocess.run(["bash", "-c", "until [ -e %s ]; do head -c 1M /dev/zero >/dev/null; sleep 0.3; done" % go])

def spin():
    while True: pass

def repeat():
    while True:
        print("step 1 loss 0.5", flush=True); time.sleep(0.5)

if len(sys.argv) > 2:
    sys.exit()  # it has resumed
os.makedirs(what + "/checkpoint-1", exist_ok=True)
open(what + "/checkpoint-1/done", "a").close()
print("step 1 loss 0.5", flush=True)
wait() if rank else globals()[what]()
`

func TestSilentWorkIsToldFromAHang(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 2})
	c.WriteFile("phases.py", phases)
	start := func(what string) job {
		return submit(t, c, what, "resources: {nodes: 2, mem: 1G}\nrecovery: {stallAfter: 2s}\n"+
			fmt.Sprintf(saves, what)+"command: [srun, python, phases.py, "+what+"]")
	}
	healthy := map[string]string{
		"evaluate": "running through its code", "evaluate_in_thread": "running through its code", "compile": "computing",
		"save": "reading or writing", "upload": "reading or writing",
	}
	jobs := map[string]job{}
	for what := range healthy {
		jobs[what] = start(what)
	}
	for what, sign := range healthy {
		jobs[what].awaitStall(sign)
	}
	// These start later, so by their verdicts the others have been silent for long enough to have had one.
	spinning, repeating := start("spin"), start("repeat")
	for j, function := range map[job]string{spinning: "in spin", repeating: "in repeat"} {
		j.ends("hung", "succeeded")
		j.says("why", "phases.py:", function)
	}
	for what, j := range jobs {
		if stall := j.awaitStall("no progress"); !strings.Contains(stall.Outlook, "if nothing moves") {
			t.Errorf("%s could not have been restarted: %+v", what, stall)
		}
		c.WriteFile("go-"+what, "")
		j.ends("succeeded")
	}
}
