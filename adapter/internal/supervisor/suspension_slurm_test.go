//go:build slurm

package supervisor_test

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// waitingJobs run on two nodes until the file go exists. Each has a short lease and a hang timeout.
var waitingJobs = map[string]string{
	"launch": `launch:
  train: {command: [./work.sh], procsPerNode: 1}
  checkpoint: {root: "out-{{run}}", framework: generic, pattern: "checkpoint-{step}", complete: [done]}`,
	"plain": "command: srun --ntasks-per-node=1 ./work.sh",
}

func waitingScene(t *testing.T, options cluster.Options, kind, more string) *scene {
	options.Nodes = 2
	s := world{start: cluster.Real, second: time.Second}.scene(t, options)
	s.WriteFile("work.sh", "#!/bin/sh\necho >>started; until [ -e go ]; do echo working; sleep 0.5; done")
	s.WriteFile("job.yaml", more+"\n"+waitingJobs[kind])
	return s
}

func (s *scene) works() string {
	s.t.Helper()
	s.run = s.MustRun("dispatch", "submit", "job.yaml")
	s.WaitForText("started", "\n\n")
	return *s.running().SlurmJob
}

// carriesOn checks that the first attempt is still the one at work, a lease after the fault.
func (s *scene) carriesOn() {
	s.t.Helper()
	lines := strings.Count(s.log(), "working")
	s.Eventually("the work goes on", func() bool { return strings.Count(s.log(), "working") > lines+32 || s.unit().Done })
	s.WriteFile("go", "")
	s.ends(0, status.Succeeded, "succeeded")
	if bad := s.MustRun("dispatch", "bad-nodes"); strings.Contains(bad, "node1") || strings.Contains(bad, "node2") {
		s.t.Errorf("a node is blamed:\n%s", bad)
	}
	s.AssertClean()
}

func TestAnAttemptOutlivesGangScheduling(t *testing.T) {
	t.Parallel()
	for kind, tracker := range map[string]string{"launch": "cgroup", "plain": "linuxproc"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := waitingScene(t, cluster.Options{Proctrack: tracker, Conf: []string{"PreemptMode=SUSPEND,GANG"}}, kind,
				"resources: {nodes: 2, partition: scavenge, mem: 1G}\nrecovery: {maxJobs: 2, lease: 8s, hangTimeout: 15s}")
			s.Admin("scontrol", "update", "PartitionName=scavenge", "PreemptMode=SUSPEND")
			job := s.works()
			s.guardedBy("node2")
			s.Admin("sbatch", "--partition=urgent", "--nodes=2", "--ntasks=32", "--mem=1G", "--output=/dev/null", "--wrap=sleep 25")
			s.Eventually("the job is suspended", func() bool { return s.JobState(job) == "SUSPENDED" })
			s.Eventually("the job is resumed", func() bool { return s.JobState(job) == "RUNNING" })
			s.carriesOn()
			s.contains("the output", s.log(), "as it does when Slurm suspends it")
		})
	}
}

func TestASlowPrologLosesNoNode(t *testing.T) {
	t.Parallel()
	for kind := range waitingJobs {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			// With a shorter BatchStartTimeout, srun itself gives up on such a Prolog.
			s := waitingScene(t, cluster.Options{Prolog: true, Conf: []string{"BatchStartTimeout=120"}}, kind, "resources: {nodes: 2}\nrecovery: {maxJobs: 2, lease: 8s}")
			s.DelayProlog("node2", 70*time.Second)
			s.works()
			s.carriesOn()
		})
	}
}
