package supervisor_test

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// ownSection is the checkpoint section of a job that runs standin with no launcher.
func ownSection(more string) string {
	return "checkpoint: {root: out, framework: generic, complete: [done], " + more + "}\n"
}

func TestOwnCheckpointSectionOnFakeSlurm(t *testing.T) {
	t.Parallel()
	fake.play(t, checkpointCases, func(*testing.T) {})
}

func (s *scene) resumedFrom(step int) {
	s.t.Helper()
	if final := s.Final("out"); final.ResumedFrom != step || final.Digest != cluster.Digest(20) {
		s.t.Errorf("it ended with %+v, and should have resumed from step %d:\n%s", final, step, s.log())
	}
}

var checkpointCases = []faultCase{
	{name: "a plain command is killed in a save", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + "command: [srun, standin, --dir, out, --crash-in-save, 0@15]")
		s.ends(0, status.Succeeded, "worker-failed", "succeeded")
		s.resumedFrom(10)
		s.contains("the log", s.log(), "skipped "+s.Path("out/checkpoint-15"), "resuming from "+s.Path("out/checkpoint-10"))
		s.contains("status", s.MustRun("dispatch", "status", s.run), "checkpoint-20")
	}},
	{name: "a plain command meets its time limit", play: func(s *scene) {
		s.submit(ownSection("") + "resources: {time: 1h}\nsignal: {grace: 5s}\n" +
			`command: standin --dir out --wait 12:go --save-on TERM --resume "$DISPATCH_RESUME"`)
		old := s.protected(0)
		if second := s.Run("dispatch", "submit", "job.yaml"); second.Code != 64 || !strings.Contains(second.Stderr, "is in use by") {
			s.t.Errorf("a second run on the root gave %+v", second)
		}
		s.CutLimit(old.Job, time.Now().Add(10*time.Second))
		s.successor(old)
		s.plainResumed("time-limit")
	}},
	{name: "steps fall back from a save that does not load", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + `recovery: {outageWait: 0s}
steps:
  - {name: train, command: 'standin --dir out --crash 0@12 --unloadable 10 "$@"'}
  - {name: list, command: [launch, publish, list]}`)
		s.ends(0, status.Succeeded, "worker-failed", "worker-failed", "worker-failed", "succeeded")
		s.resumedFrom(5)
		s.contains("the log", s.log(), s.Path("out/checkpoint-20")+"  ")
	}},
}
