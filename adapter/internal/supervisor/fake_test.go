package supervisor_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

func TestMain(m *testing.M) {
	// The cases mostly wait, so the number of cores is no guide. A -parallel on the command line wins.
	_ = flag.Set("test.parallel", "16")
	os.Exit(m.Run())
}

func TestFaultsOnFakeSlurm(t *testing.T) {
	t.Parallel()
	fake.play(t, allCases(), func(*testing.T) {})
}

func TestAStandbyWaitsOutAnOutageOfAccounting(t *testing.T) {
	t.Parallel()
	s := fake.scene(t, cluster.Options{Accounting: true, SlurmdTimeout: time.Second, MinJobAge: 200 * time.Millisecond})
	s.submit("recovery: {maxJobs: 2, lease: 3s}\ncommand: if mkdir first; then echo ready; exec sleep 600; fi")
	s.WaitForText(s.logPath(), "ready")
	standby, unit := s.standby(), s.running()
	s.MustRun("scontrol", "hold", standby)
	s.Inject("sacct", "down")
	s.Crash(unit.Attempts[0].Nodes[0])
	s.Eventually("Slurm forgets the job", func() bool { return s.JobState(*unit.SlurmJob) == "" })
	s.MustRun("scontrol", "release", standby)
	s.Eventually("the standby has asked again", func() bool { return len(s.Calls("sacct")) > 2 })
	s.Inject("sacct", "off")
	s.ends(0, status.Succeeded, "node-lost", "succeeded")
	s.Boot(unit.Attempts[0].Nodes[0])
	s.AssertClean()
}
