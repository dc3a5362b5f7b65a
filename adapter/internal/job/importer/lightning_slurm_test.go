//go:build slurm

package importer

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestImportedJobsResumeOnRealSlurm(t *testing.T) {
	t.Parallel()
	testResumes(t, cluster.Real)
}

func TestTheDefaultRequeueIsKeptOnRealSlurm(t *testing.T) {
	t.Parallel()
	testDefaultRequeue(t, cluster.Real)
}

// On USR1 Lightning saves and calls scontrol requeue, which Slurm refuses for dispatch's jobs.
func TestLightningsOwnRequeueGoesOn(t *testing.T) {
	t.Parallel()
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	job := importInto(t, c, "requeue", "#SBATCH --signal=USR1@20 --time=60\nsrun python "+c.Payload("hydra_lightning.py")+" +wait_at=3").submit()
	c.CutLimit(job.jobIn("waiting"), time.Now().Add(25*time.Second))
	job.ends(0, "time-limit", "succeeded")
	if log := c.MustRun("dispatch", "logs", job.run); !strings.Contains(log, "training starts at step 3") {
		t.Errorf("the second job did not go on from Lightning's own save:\n%s", log)
	}
	c.AssertClean()
}

// Lightning names its saves epoch=1-step=4.ckpt, which Hydra parses only in quotes.
func TestHydraGetsLightningsSave(t *testing.T) {
	t.Parallel()
	const form = `resumeArgs: ["ckpt_path='{path}'"]`
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	job := importInto(t, c, "hydra", "torchrun "+c.Payload("hydra_lightning.py")+" +crash_at=5",
		"--checkpoint", "out", "--framework", "lightning", "--resume-flag", "+ckpt_path=")
	if said := c.Run("dispatch", "validate", "hydra/job.yaml").Stderr; !strings.Contains(said, `resumeArgs: ["+ckpt_path='{path}'"]`) {
		t.Errorf("validate does not give the form that works:\n%s", said)
	}
	job.submit("--set", "recovery={retries: 1, outageWait: 0s}").ends(1, "worker-failed", "worker-failed", "worker-failed")
	if said := strings.Join(strings.Fields(c.MustRun("dispatch", "why", job.run)), " "); !strings.Contains(said, form) || !strings.Contains(said, "the save is not at fault") {
		t.Errorf("why does not give the form that works:\n%s", said)
	}
	job.submit("--set", "launch.checkpoint.resumeFlag=null", "--set", `launch.checkpoint.resumeArgs=["+ckpt_path='{path}'"]`).ends(0, "succeeded")
	if log := c.MustRun("dispatch", "logs", job.run); !strings.Contains(log, "training starts at step 4") {
		t.Errorf("it did not resume:\n%s", log)
	}
}
