//go:build slurm

package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/testdata/cluster"
)

func TestLaunchOnRealSlurm(t *testing.T) {
	t.Parallel()
	testLaunchInScripts(t, cluster.Strict)
}

func TestLaunchSavesOnRealSlurmsSignals(t *testing.T) {
	t.Parallel()
	testLaunchSaves(t, cluster.Strict)
}

func TestLaunchOnRealSlurmsNetwork(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 3, SlurmdTimeout: 300 * time.Second})
	submitHandWritten(t, c, "found", "-N2 -w node[1-2]", `train: {command: 'echo "head $MASTER_ADDR."'}`).ends(0, "[0] head 10.213.0.2.", "[1] head 10.213.0.2.")
	submitHandWritten(t, c, "named", "-N2 -w node[1-2]", `train: {address: eth0, command: 'echo "head $MASTER_ADDR."'}`).ends(0, "[1] head 10.213.0.2.")
	submitHandWritten(t, c, "wrong", "-N2 -w node[1-2]", `train: {address: 127.0.0.1, lease: 4s, command: [true]}`).ends(64, "node2 cannot reach the coordinator (127.0.0.1:", "train.address")

	for _, list := range []string{"a,b[001,003],x-y-[08-10]", "n[9-11],n9", "r[1-2]n[01-02]"} {
		got, err := slurm.ExpandHosts(list)
		if want := c.MustRun("scontrol", "show", "hostnames", list); err != nil || strings.Join(got, "\n") != want {
			t.Errorf("ExpandHosts(%q) = %q, %v; scontrol says %q", list, got, err, want)
		}
	}

	// The controller is away when the attempt begins, and again while it trains.
	c.WriteFile("outage.yaml", standinConfig("outage", "--wait 2:go", "lease: 3s"))
	outage := handWritten{t, c, "outage", c.MustRun("sbatch", "--parsable", "-N2", "-o", "outage.log", "--wrap",
		`echo waiting; until [ -e away ]; do sleep 0.1; done; DISPATCH_SLURM_PROCTRACK=linuxproc launch train -f outage.yaml; echo "launch exited $?."`)}
	c.WaitForText("outage.log", "waiting")
	c.StopController()
	c.WriteFile("away", "")
	c.WaitForText("outage.log", "Unable to")
	c.StartController()
	c.WaitForWorker("outage", 3, 2)
	c.StopController()
	c.WriteFile("go", "")
	c.WaitForText("outage.log", "finished with digest")
	c.StartController()
	outage.ends(0)

	// Slurm will not know for minutes that node3 died before the step.
	c.WriteFile("early.yaml", "train: {lease: 2s, command: [true]}")
	id := c.MustRun("sbatch", "--parsable", "-N3", "-o", "early.log", "--wrap",
		`echo waiting; until [ -e crashed ]; do sleep 0.1; done; launch train -f early.yaml; echo "launch exited $?."`)
	c.WaitForText("early.log", "waiting")
	c.Crash("node3")
	c.WriteFile("crashed", "")
	handWritten{t, c, "early", id}.ends(75, "lost node3")
}

const launchLightning = `
import signal, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch):
        total = self.all_gather(torch.tensor(self.global_rank)).sum().item()
        print(f"world {self.trainer.world_size}, ranks add to {total}, requeues {callable(signal.getsignal(signal.SIGUSR1))}.")
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

lightning.Trainer(accelerator="cpu", strategy="ddp", devices=2, num_nodes=2, max_steps=1, barebones=True).fit(
    Model(), torch.utils.data.DataLoader(torch.zeros(8, 2)))
`

// launchFaulty imports nothing, since it is the launcher and torchrun that are on trial.
const launchFaulty = `
import os, signal, sys, time
rank, signals = os.environ["RANK"], []
signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(f"rank {rank} is up")
def wait_for_ever():
    while not signals:
        if rank == "3" and os.path.exists("fail"):
            print("last words")
            sys.exit(42)
        time.sleep(0.05)
wait_for_ever()
time.sleep(1)
print(f"rank {rank} saved after {len(signals)}")
`

func TestLaunchRunsRealFrameworks(t *testing.T) {
	t.Parallel()
	c := cluster.Strict(t, cluster.Options{Nodes: 2})

	ddp := func(dir string) string {
		return fmt.Sprintf("python %s --output_dir %s --steps 4 --step_seconds 0", c.Payload("ddp.py"), dir)
	}
	for runner, command := range map[string]string{
		"direct": ddp("direct"), "torchrun": ddp("torchrun"),
		"perNode": "torchrun --nnodes $NNODES --nproc-per-node $NPROC_PER_NODE --node-rank $NODE_RANK --master-addr $MASTER_ADDR --master-port $MASTER_PORT --no-python " + ddp("perNode"),
	} {
		submitHandWritten(t, c, runner, "-N2", fmt.Sprintf("train: {runner: %s, procsPerNode: 1, command: '%s'}", runner, command)).ends(0, "with 2 ranks")
	}
	if want := c.Final("direct"); c.Final("torchrun") != want || c.Final("perNode") != want {
		t.Errorf("the runners disagree: %+v, %+v, %+v", want, c.Final("torchrun"), c.Final("perNode"))
	}

	for _, run := range []struct{ runner, steps, text string }{{"direct", "2", "step 2"}, {"torchrun", "4", "resuming from"}} {
		submitHandWritten(t, c, "hf"+run.runner, "-N2", fmt.Sprintf(`
train: {runner: %s, command: [python, %s, --output_dir, hf, --steps, %s, --save_every, 2, --step_seconds, 0]}
checkpoint: {root: hf, framework: hf, resumeFlag: --resume_from_checkpoint}`, run.runner, c.Payload("hf.py"), run.steps)).ends(0, run.text)
	}
	if final := c.Final("hf"); final.ResumedFrom != 2 || final.WorldSize != 2 {
		t.Errorf("Trainer ended with %+v", final)
	}

	c.WriteFile("lit.py", launchLightning)
	submitHandWritten(t, c, "lit", "-N2", "train: {procsPerNode: 2, command: [python, lit.py]}").ends(0, "[3] world 4, ranks add to 6, requeues False.")

	c.WriteFile("faulty.py", launchFaulty)
	submitHandWritten(t, c, "hang", "-N2", "train: {hangTimeout: 10s, command: [python, faulty.py]}").ends(124, "in wait_for_ever", "ago: rank 1 is up")
	underTorchrun := func(name string) handWritten {
		job := submitHandWritten(t, c, name, "-N2", "signal: {name: USR1, grace: 1h}\ntrain: {runner: torchrun, procsPerNode: 2, command: [python, faulty.py]}")
		c.Eventually("all ranks are up", func() bool { return strings.Count(c.ReadFile(name+".log"), "is up") == 4 })
		return job
	}
	saving := underTorchrun("saving")
	c.MustRun("scancel", "-s", "USR1", saving.id)
	saving.ends(75, "rank 0 saved after 1", "rank 3 saved after 1")
	failing := underTorchrun("failing")
	c.WriteFile("fail", "")
	failing.ends(42, "last words\nlaunch: rank 3 on node2 exited with code 42")
	c.AssertClean()
}
