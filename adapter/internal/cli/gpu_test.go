//go:build cgo && linux

package cli_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// withStandInNVML starts a cluster whose jobs find the stand-in library. Its control files are nvml/NODE.
func withStandInNVML(t *testing.T, start cluster.Start, nodes int) *cluster.Cluster {
	c := start(t, cluster.Options{Nodes: nodes})
	setNVML(c, "default", "")
	cc := exec.Command("cc", "-shared", "-fPIC", "-o", c.Path("nvml/libnvidia-ml.so.1"), "../../../testdata/nvml/libnvidia-ml.c")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	c.Setenv("LD_LIBRARY_PATH", c.Path("nvml"))
	c.Setenv("NVML_STANDIN", c.Path("nvml"))
	return c
}

// setNVML replaces a control file. The stand-in shows all four of a node's a100s, since a job that starts
// while the one before it is ending gets the other GPUs.
func setNVML(c *cluster.Cluster, node, setting string) {
	c.WriteFile("nvml/"+node, "gpus 4\n"+setting+"\n")
}

func TestGPUHealthOnFakeSlurm(t *testing.T) {
	t.Parallel()
	testGPUHealth(t, cluster.Fake)
}

func testGPUHealth(t *testing.T, start cluster.Start) {
	c := withStandInNVML(t, start, 2)
	c.WriteFile("train.sh", "#!/bin/bash\nlaunch train -f \"$1.yaml\"\necho \"launch exited $?.\"\n")
	for _, tt := range []struct {
		name, control string
		// worker is bash, in which `sicken LINE` adds to node2's control file from a worker there.
		worker string
		want   []string
	}{
		{"healthy", "", "echo trained", []string{"[3] trained", "exited 0."}},
		{"absent", "init 9", "true", []string{"node2: gpu.health is required, but NVML", "exited 64."}},
		{"fewer", "gpus 1", "true", []string{"node2: GPU 1 is missing", "exited 75."}},
		{"watched", "", `sicken "1 ecc 1"; sleep 600`, []string{"node2: GPU 1 (GPU-node2-1) has new uncorrected ECC", "exited 75."}},
		{"cause", "", `sicken "0 xid 79" && exit 1; sleep 600`, []string{"node2: GPU 0 (GPU-node2-0) reported Xid 79", "exited 75."}},
		{"program", "", `sicken "0 xid 31" && exit 42; sleep 600`, []string{"Xid 31", "exited 42."}},
		{"saves", "", `trap "echo saved; exit" TERM; touch saves.$RANK; ` +
			`until [ "$(ls saves.? | wc -l)" = 4 ]; do sleep 0.05; done; sicken "1 recovery 4" || true; sleep 600 & wait`,
			[]string{"drain and reset the GPU; the workers get SIGTERM", "[0] saved", "[3] saved", "exited 75."}},
		{"harmless", "", `! sicken "0 xid 110" || until grep -q "Xid 110" harmless.log; do sleep 0.05; done`, []string{"exited 0."}},
		{"suspect", "", `sicken "0 xid 110" && exit 1; sleep 600`, []string{"Xid 110, and the workers failed (rank 2", "exited 75."}},
		{"crash", "crash nvmlInit_v2", "true", []string{"node2: the GPU driver keeps crashing", "exited 75."}},
	} {
		setNVML(c, "node2", tt.control)
		c.WriteFile(tt.name+".yaml", `
gpu: {health: required}
train:
  command: 'sicken() { [ "$RANK" = 2 ] && echo "$1" >> nvml/node2; }; `+tt.worker+"'\n")
		c.MustRun("sbatch", "-N2", "--gres=gpu:a100:2", "--mem=1G", "-o", tt.name+".log", "train.sh", tt.name)
		log := c.WaitForText(tt.name+".log", "launch exited")
		for _, want := range tt.want {
			if !strings.Contains(log, want) {
				t.Errorf("%s.log lacks %q:\n%s", tt.name, want, log)
			}
		}
		// The next case counts on GPUs 0 and 1, which this job holds until it has ended.
		c.AssertClean()
	}
}

func TestGPUFaultMovesTheUnitOnFakeSlurm(t *testing.T) {
	t.Parallel()
	testGPUFaultMovesTheUnit(t, cluster.Fake)
}

// node2's GPU is lost under two runs, of which one has a spare node. The third run then stays away from it.
func testGPUFaultMovesTheUnit(t *testing.T, start cluster.Start) {
	c := withStandInNVML(t, start, 3)
	c.WriteFile("job.yaml", `
resources: {nodes: 2, gpusPerNode: "a100:1"}
launch:
  train: {command: [standin, --dir, "{{name}}", --wait, "12:{{name}}.go"]}
  checkpoint: {root: "{{name}}", resumeFlag: --resume, framework: generic, pattern: "checkpoint-{step}", complete: [done]}
  gpu: {health: required}`)
	for spares, name := range []string{"next-job", "spare"} {
		setNVML(c, "node2", "")
		run := c.MustRun("dispatch", "submit", "job.yaml", "--set", "name="+name, "--set", "recovery.spareNodes="+strconv.Itoa(spares))
		c.WaitForWorker(name, 1, 12)
		setNVML(c, "node2", "0 lost 1")
		c.Eventually("the second attempt runs", func() bool { return len(c.Workers(name)) == 4 })
		c.WriteFile(name+".go", "")
		var document struct{ Runs []status.Run }
		if err := json.Unmarshal([]byte(c.MustRun("dispatch", "wait", run, "--json")), &document); err != nil {
			t.Fatal(err)
		}
		attempts := document.Runs[0].Units[0].Attempts
		if len(attempts) != 2 || *attempts[0].Reason != "gpu-fault" || *attempts[0].Node != "node2" || slices.Contains(attempts[1].Nodes, "node2") ||
			attempts[1].Health["node3"] != "ok" || (attempts[0].SlurmJob == attempts[1].SlurmJob) != (spares == 1) || c.Final(name).Digest != cluster.Digest(20) {
			t.Fatalf("%s: %+v", name, attempts)
		}
		c.AssertNoOverlap(name)
		c.AssertClean()
	}
	c.WriteFile("job.go", "")
	if result := c.Run("dispatch", "submit", "job.yaml", "--wait"); result.Code != 0 || !strings.Contains(result.Stderr, "excluding node2") {
		t.Error(result)
	}
	c.AssertClean()
}
