//go:build nfs

package nfs

import (
	"testing"
	"time"
)

// A launcher has a supervisor, a coordinator, keepers and agents, and a plain command has watchers. All of them
// run the binary that is in the home.
func TestAHangingHomeStopsNothingThoughDispatchWasEvicted(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		const common = "resources: {nodes: 2, mem: 300M, time: 30m}\nrecovery: {maxJobs: 2, lease: 15s}\n"
		s.WriteFile("work", "#!/bin/bash\necho >$1-$SLURMD_NODENAME\nuntil ls | grep -qx go; do sleep 1; done\n")
		var runs []string
		for _, work := range []string{"launch: {train: {command: [./work, launch]}}", "command: [srun, ./work, plain]"} {
			s.submit(common + work)
			runs = append(runs, s.run)
		}
		for _, name := range []string{"launch-node1", "launch-node2", "plain-node1", "plain-node2"} {
			s.awaitFile(name)
		}
		s.Eventually("both standbys are queued", func() bool { return len(s.Jobs("PENDING")) == 2 })
		time.Sleep(5 * time.Second) // a process copies its code a second after its start
		s.PauseServer()
		s.EvictPages()
		time.Sleep(25 * time.Second)
		s.ResumeServer()
		s.WriteFile("go", "")
		for _, s.run = range runs {
			s.ends(0, "succeeded")
		}
	})
}
