package importer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// imported is a script that has been imported into job.yaml in a folder of its own.
type imported struct {
	*cluster.Cluster
	t        *testing.T
	dir, run string
}

func importInto(t *testing.T, c *cluster.Cluster, dir, script string, flags ...string) *imported {
	c.WriteFile(dir+"/train.sbatch", "#!/bin/bash\n"+script)
	c.WriteFile(dir+"/job.yaml", c.MustRun(append([]string{"dispatch", "import", dir + "/train.sbatch"}, flags...)...)+"\n")
	return &imported{Cluster: c, t: t, dir: dir}
}

func (i *imported) submit(flags ...string) *imported {
	i.run = i.MustRun(append([]string{"dispatch", "submit", i.dir + "/job.yaml"}, flags...)...)
	return i
}

// ends waits for the run, and requires its exit code and the reason of each of its attempts.
func (i *imported) ends(code int, reasons ...string) {
	i.t.Helper()
	waited := i.Run("dispatch", "wait", "--json", i.run)
	var status struct {
		Runs []struct {
			Units []struct{ Attempts []struct{ Reason string } }
		}
	}
	if err := json.Unmarshal([]byte(waited.Stdout), &status); err != nil {
		i.t.Fatalf("%s: %v\n%s", i.dir, err, waited)
	}
	var got []string
	for _, attempt := range status.Runs[0].Units[0].Attempts {
		got = append(got, attempt.Reason)
	}
	if waited.Code != code || !slices.Equal(got, reasons) {
		i.t.Errorf("%s ended with %d after %v, want %d after %v\n%s\n%s", i.dir, waited.Code, got, code, reasons, waited.Stderr, i.MustRun("dispatch", "logs", i.run))
	}
}

func (i *imported) resumedFrom(step int) {
	i.t.Helper()
	if final := i.Final(i.dir + "/out"); final.ResumedFrom != step || final.Digest != cluster.Digest(20) {
		i.t.Errorf("%s ended with %+v, and should have resumed from step %d", i.dir, final, step)
	}
}

// jobIn returns the Slurm job whose id a program has written into a file.
func (i *imported) jobIn(file string) string {
	return strings.TrimSpace(i.WaitForText(i.dir+"/"+file, "\n"))
}

const (
	// pythonStandIn runs standin in place of whatever script it is given.
	pythonStandIn = "#!/bin/bash\nshift\nexec standin \"$@\"\n"
	onPath        = "export PATH=$HOME/programs:$PATH\n"
	tornSave      = " train.py --dir out --crash-in-save 0@15"
)

var standInSaves = []string{"--checkpoint", "out", "--framework", "generic", "--complete", "done", "--resume-flag", "--resume"}

// The torchrun on PATH belongs to an interpreter that is not the python there.
func testResumes(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 2})
	c.WriteFile("programs/torchrun", "#!"+c.WriteFile("elsewhere/python3.12", pythonStandIn)+" -sP\n")
	c.WriteFile("programs/python", "#!/bin/bash\nexit 3\n")
	c.WriteFile("programs/python3", pythonStandIn)
	c.WriteFile("programs/singularity", "#!/bin/bash\nshift 2\nexec \"$@\"\n")
	jobs := []*imported{
		importInto(t, c, "lifted", "#SBATCH -N2\n"+onPath+"srun torchrun --nnodes=2"+tornSave, standInSaves...).submit(),
		importInto(t, c, "kept", onPath+"CMD='python3"+tornSave+"'\nsrun bash -c \"$CMD\"", standInSaves...).submit(),
		// Here the section is added afterwards, as a user would.
		importInto(t, c, "container", onPath+"srun singularity run image bash -c 'python3 -m torch.distributed.run"+tornSave+"'").
			submit("--set", "checkpoint={root: out, framework: generic, complete: [done], resumeFlag: --resume}"),
	}
	for _, job := range jobs {
		job.ends(0, "worker-failed", "succeeded")
		job.resumedFrom(10)
	}
	c.AssertClean()
}

func TestImportedJobsResume(t *testing.T) {
	t.Parallel()
	testResumes(t, cluster.Fake)
}

func testDefaultRequeue(t *testing.T, start cluster.Start) {
	c := start(t, cluster.Options{Nodes: 1, KillWait: 5 * time.Second})
	job := importInto(t, c, "plain", `#SBATCH -p scavenge --time=60
if mkdir started; then echo $SLURM_JOB_ID >first; else echo $SLURM_JOB_ID >second; fi
srun sleep 600`).submit()
	c.Preempt(job.jobIn("first"))
	c.ExpireAt(job.jobIn("second"), time.Now().Add(2*time.Second))
	job.ends(75, "preempted", "time-limit")
	if why := c.MustRun("dispatch", "why", "--json", job.run); !strings.Contains(why, "add time-limit to recovery.continueOn") {
		t.Errorf("why does not name the key:\n%s", why)
	}
	c.AssertClean()
}

func TestTheDefaultRequeueIsKept(t *testing.T) {
	t.Parallel()
	testDefaultRequeue(t, cluster.Fake)
}

// There is no Pyxis here, so an srun in front of the real one records its options and takes them out.
func TestPyxisGetsTheScriptsOptions(t *testing.T) {
	t.Parallel()
	c := cluster.Fake(t, cluster.Options{Nodes: 2})
	c.WriteFile("programs/srun", `#!/bin/bash
rest=()
for arg; do if [[ $arg == --*container-* ]]; then echo "$arg" >>~/options; else rest+=("$arg"); fi; done
exec `+c.MustRun("bash", "-c", "type -p srun")+` "${rest[@]}"
`)
	c.WriteFile("programs/torchrun", "#!"+c.WriteFile("programs/python3", pythonStandIn)+"\n")
	c.WriteFile("pyxis/inside/train.py", "")
	importInto(t, c, "pyxis", `#SBATCH -N2
: "${MOUNTS:=$PWD:/data:ro,/scratch}"
ARGS=(--container-image $PWD/a.sqsh --container-mounts $MOUNTS --container-workdir $PWD/inside --no-container-mount-home)
srun -l "${ARGS[@]}" torchrun --nnodes=2 train.py --dir out`)
	if result := c.Shell(onPath + "dispatch submit --follow pyxis/job.yaml"); result.Code != 0 || c.Final("pyxis/inside/out").WorldSize != 2 {
		t.Fatal(result)
	}
	options := c.ReadFile("options")
	for _, want := range []string{"-image=" + c.Path("pyxis/a.sqsh") + "\n", c.Path("pyxis") + ":/data:ro,", "/scratch:/scratch", "--no-container-mount-home\n"} {
		if !strings.Contains(options, want) {
			t.Errorf("%q is not among:\n%s", want, options)
		}
	}
	if count := strings.Count(options, "--container-workdir"); count != strings.Count(options, "--container-image") {
		t.Errorf("Pyxis refuses a second --container-workdir:\n%s", options)
	}
}
