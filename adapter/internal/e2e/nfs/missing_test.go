//go:build nfs

package nfs

// These tests are of a client that remembers a name as missing.

import (
	"strings"
	"testing"
)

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

// lookTwice runs in one login, since a new one would refresh the cache. Its last look at the unit's folder
// before the job has made it is as late as can be.
const lookTwice = `dispatch status && scontrol release 1 || exit
while squeue -h | grep -q .; do test -e "$0/units"; sleep 0.2; done
test -e "$0/units" || echo "the cache hides the records"
dispatch status --json`

func TestStatusSeesRecordsThatWereMissing(t *testing.T) {
	onNFS(t, 1, func(s *site) {
		s.submit("resources: {mem: 300M}\nsbatch: [--hold]\ncommand: [hostname]")
		out := s.MustRun("sh", "-c", lookTwice, ".dispatch/runs/"+s.run)
		if !strings.Contains(out, `"state": "succeeded"`) {
			s.t.Errorf("status does not see that the run has succeeded:\n%s", out)
		}
	})
}
