//go:build slurm

package importer

import (
	"os"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestImportedJobsDoTheSameOnRealSlurm(t *testing.T) { testEquivalence(t, cluster.Strict) }

// The original runs under real torchrun, and its digest is what the imported job must reach, in two
// runs, in spite of a torn save that the original's search would pick.
func TestReferenceTrainsAndResumes(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 2})
	c.Setenv("PROCS", "1")
	script, payload := c.Payload("reference.sbatch"), c.Payload("ddp.py")
	quick := []string{"--step_seconds", "0", "--save_seconds", "0", "--steps"}
	submit := func(out, steps string, command ...string) cluster.Final {
		c.MustRun(append(append(append(command, payload, c.Path(out)), quick...), steps)...)
		return c.Final(out)
	}
	want := submit("original", "30", "sbatch", "--wait", script)

	c.WriteFile("job.yaml", c.MustRun("dispatch", "import", script)+"\n")
	submit("imported", "20", "dispatch", "submit", "--wait", "job.yaml", "--")
	if err := os.Truncate(c.Path("imported/checkpoint-20/optimizer.pt"), 100); err != nil {
		t.Fatal(err)
	}
	got := submit("imported", "30", "dispatch", "submit", "--wait", "job.yaml", "--")
	if want.ResumedFrom = 10; got != want || got.WorldSize != 2 {
		t.Errorf("the imported job ended with %+v, want %+v", got, want)
	}
	if job := c.ReadFile("job.yaml"); !strings.Contains(job, "\nlaunch:") || strings.Contains(job, "srun") {
		t.Errorf("torchrun was not lifted:\n%s", job)
	}
}
