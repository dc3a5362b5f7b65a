//go:build slurm

package roles

import (
	"os"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestOnRealSlurm(t *testing.T) { runAll(t, cluster.Strict) }

// The server, a worker and a node are killed in turn, under real DDP.
func TestRolesExample(t *testing.T) {
	t.Parallel()
	s := open(t, cluster.Strict, cluster.Options{Nodes: 4, SlurmdTimeout: 10 * time.Minute})
	example, err := os.ReadFile("../../../../docs/examples/roles.yaml")
	if err != nil {
		t.Fatal(err)
	}
	python := s.MustRun("sh", "-c", "command -v python")
	s.WriteFile(s.Bin()+"/python", "#!/bin/bash\n[[ $1 != train.py ]] || set -- \"$@\" --steps 20 --save_every 5 --save_seconds 0 --step_seconds 0\n"+
		"exec noted "+python+" \"$@\"\n")
	s.MustRun("cp", s.Payload("ddp.py"), "train.py")
	s.MustRun("cp", s.Payload("serve.py"), "serve.py")
	submit := func() { s.submit(string(example), "--set", "resources.gpusPerNode=a100:1") }
	reach := func(step string) {
		s.WriteFile("allowed", step)
		s.WaitForText(s.log(), "step "+step+" loss")
	}

	s.WriteFile("allowed", "20")
	submit()
	s.finish(0, "succeeded")
	calm := s.Final("out")
	s.MustRun("rm", "-r", "out", "starts")
	s.WriteFile("allowed", "0")
	s.AssertClean()

	submit()
	reach("3")
	s.kill(s.awaitStart("serve", 0, 1))
	reach("7")
	s.kill(s.awaitStart("train", 1, 1))
	s.awaitStart("train", 1, 2)
	reach("12")
	s.Crash(s.awaitStart("train", 1, 2).node)
	s.awaitStart("train", 1, 3)
	s.WriteFile("allowed", "20")
	u := s.finish(0, "worker-failed node-lost succeeded")
	s.same("the result", cluster.Final{Digest: calm.Digest, ResumedFrom: 10, WorldSize: 2}, s.Final("out"))
	s.same("the Slurm job", u.Attempts[0].SlurmJob, u.Attempts[2].SlurmJob)
	s.same("the server's starts", 2, len(s.starts("serve", 0)))
	s.noGPUShared("serve", "train")
	t.Log(s.MustRun("dispatch", "status", s.run), "\n", s.MustRun("dispatch", "why", s.run))
}
