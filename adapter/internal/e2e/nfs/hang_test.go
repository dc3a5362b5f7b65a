//go:build nfs

package nfs

import (
	"os/exec"
	"testing"
	"time"
)

// A launcher has a supervisor, a coordinator, keepers and agents, and a plain command has watchers. All of them
// run the binary that is in the home. The work prints, so that the log has text which the server has yet to store.
func TestAHangingHomeStopsNothingThoughDispatchWasEvicted(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		const common = "resources: {nodes: 2, mem: 300M, time: 30m}\nrecovery: {maxJobs: 2, lease: 15s}\n"
		s.WriteFile("work", "#!/bin/bash\necho >$1-$SLURMD_NODENAME\nuntil ls | grep -qx go; do echo working; sleep 1; done\n")
		s.WriteFile("conda/bin/python", "")
		s.WriteFile("conda/lib/libpython.so", "")
		// With these paths, squeue hangs in the search for it. Without them it gets as far as the fork.
		conda := []string{"PATH=" + s.Path("conda/bin") + ":" + s.MustRun("printenv", "PATH"), "LD_LIBRARY_PATH=" + s.Path("conda/lib") + ":"}
		s.submit(common+"launch: {train: {command: [./work, launch]}}", conda...)
		launch := s.run
		s.submit(common + "command: [srun, ./work, plain]")
		runs := []string{launch, s.run}
		for _, name := range []string{"launch-node1", "launch-node2", "plain-node1", "plain-node2"} {
			s.awaitFile(name)
		}
		s.Eventually("both standbys are queued", func() bool { return len(s.Jobs("PENDING")) == 2 })
		s.WaitForWatcher(s.run, "node1", 1)
		s.WaitForWatcher(s.run, "node2", 1)
		s.awaitResidentCode()
		s.PauseServer()
		s.EvictPages()
		// CONT calls for a question to Slurm, as a poll would. This process is outside the home, and sees all of the guest's.
		if out, err := exec.Command("pkill", "-CONT", "-f", " supervise ").CombinedOutput(); err != nil {
			t.Fatalf("pkill: %v: %s", err, out)
		}
		time.Sleep(25 * time.Second)
		s.ResumeServer()
		s.WriteFile("go", "")
		for _, s.run = range runs {
			s.ends(0, "succeeded")
		}
	})
}
