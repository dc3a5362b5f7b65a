//go:build nfs

package nfs

import (
	"strings"
	"testing"
)

// The next job's batch node must find the records and the last save that another client wrote.
func TestHandOverToAnotherBatchNode(t *testing.T) {
	onNFS(t, 3, func(s *site) {
		s.Drain("node3")
		s.train("scavenge", "--steps 10 --save-every 7 --wait 8:never")
		s.awaitFile("out/checkpoint-7/done")
		job := s.runningJob()
		s.OnNode("node3", "sh", "-c", "ls -lR out .dispatch/runs")
		s.Undrain("node3")
		s.Admin("scontrol", "update", "JobId="+s.Jobs("PENDING")[0], "ReqNodeList=node[2-3]")
		s.Preempt(job)
		s.ends(0, "preempted", "succeeded")
		s.trained(10, 8)
	})
}

// staleScript runs as one job, because a client's cache is refreshed for each new login. node2 finishes
// a save after node1 has found its marker missing.
const staleScript = `#!/bin/bash
mkdir -p out/checkpoint-{1,2}
echo ok >out/checkpoint-1/done
echo half >out/checkpoint-2/shard
echo "before: $(launch publish resolve -f launch.yaml)"
test -e out/checkpoint-2/done
srun -N1 -n1 -w node2 sh -c 'echo ok >out/checkpoint-2/done'
test -e out/checkpoint-2/done || echo "the cache hides the marker"
echo "after: $(launch publish resolve -f launch.yaml)"
`

func TestAStaleCacheHidesNoSave(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		s.WriteFile("launch.yaml", "train: {command: [x]}\ncheckpoint: {root: out, framework: generic, complete: [done]}\n")
		s.MustRun("sbatch", "--wait", "-N2", "-o", "log", s.WriteFile("stale.sh", staleScript))
		log := s.WaitForText("log", "after: ")
		for _, want := range []string{
			"before: " + s.Path("out/checkpoint-1"), "the cache hides the marker", "after: " + s.Path("out/checkpoint-2"),
		} {
			if !strings.Contains(log, want) {
				t.Errorf("the log lacks %q:\n%s", want, log)
			}
		}
	})
}

// With the controller away, only the marker that cancel writes on NFS can stop the job.
func TestCancelReachesAJobThroughNFS(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		s.train("batch", "--steps 10 --wait 7:never")
		s.awaitFile("out/checkpoint-5/done")
		s.runningJob()
		s.StopController()
		// cancel goes on trying to reach the controller after it has written the marker.
		cancel := s.Command("dispatch", "cancel", s.run)
		if err := cancel.Start(); err != nil {
			t.Fatal(err)
		}
		s.Eventually("the workers have stopped", func() bool {
			return s.OnNode("node1", "pgrep", "-x", "standin").Code == 1 && s.OnNode("node2", "pgrep", "-x", "standin").Code == 1
		})
		s.StartController()
		_ = cancel.Wait() // it may have given up on the controller
		s.ends(75, "cancelled")
	})
}

func TestOutOfMemoryUnderCgroupV2(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		// Touching new memory is slow in the guest, so the limit is low.
		s.WriteFile("hog", "#!/usr/bin/python3\nblocks = [b'x' * 10**7 for _ in range(30)]\n")
		const budgets = "recovery: {retries: 3, maxJobs: 3}\n"
		for _, job := range []string{
			"resources: {nodes: 2, mem: 120M}\nlaunch: {train: {command: 'if ((RANK == 1)); then exec ./hog; else sleep 600; fi'}}",
			"resources: {nodes: 1, mem: 120M}\ncommand: ./hog",
		} {
			s.submit(budgets + job)
			s.ends(137, "out-of-memory")
		}
	})
}
