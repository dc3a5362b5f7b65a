//go:build nfs

package nfs

// These tests are of a client that remembers a name as missing.

import "testing"

// makeRoot has rank 0 make the root just after rank 1. They meet over a socket, which refreshes no cache.
// Only some kernels fail makedirs, but all show their memory to isdir.
const makeRoot = `#!/usr/bin/python3
import os, socket, time
address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if os.environ["RANK"] == "0":
    socket.create_server(("", address[1])).accept()
    assert os.path.isdir("runs/new/out"), "this node remembers the root as missing"
    os.makedirs("runs/new/out/checkpoint-1", exist_ok=True)
    open("runs/new/out/checkpoint-1/done", "w").close()
else:
    time.sleep(3)
    os.makedirs("runs/new/out", exist_ok=True)
    while socket.socket().connect_ex(address):
        time.sleep(0.1)
`

func TestAnyRankCanMakeTheRoot(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		s.WriteFile("runs/make-root", makeRoot)
		s.submit(`resources: {nodes: 2, mem: 300M}
recovery: {retries: 0, maxJobs: 1}
launch:
  train: {command: [runs/make-root], procsPerNode: 1}
  checkpoint: {root: runs/new/out, framework: generic, complete: [done]}
`)
		s.ends(0, "succeeded")
		s.awaitFile("runs/new/out/.dispatch/published/save=checkpoint-1.json")
	})
}

func TestWaitSeesAJobThatWasPreemptedEarly(t *testing.T) {
	onNFS(t, 1, func(s *site) {
		s.submit(`resources: {partition: scavenge, mem: 300M}
sbatch: [--hold]
recovery: {maxJobs: 2}
command: if [ -e once ]; then exit; fi; touch once; sleep 600
`)
		// One login, whose first look finds the records missing.
		wait := s.Command("sh", "-c", "dispatch status && scontrol release 1 && dispatch wait")
		if err := wait.Start(); err != nil {
			s.t.Fatal(err)
		}
		s.awaitFile("once")
		s.Preempt(s.runningJob())
		if err := wait.Wait(); err != nil {
			s.t.Errorf("wait gave %v", err)
		}
		s.ends(0, "preempted", "succeeded")
	})
}
