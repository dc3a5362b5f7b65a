//go:build slurm

package roles

import (
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func TestRealFrameworksResumeAtAnotherSize(t *testing.T) {
	t.Parallel()
	for _, framework := range []string{"hf", "dcp"} {
		t.Run(framework, func(t *testing.T) {
			t.Parallel()
			s := open(t, cluster.Real, cluster.Options{Nodes: 2, SlurmdTimeout: 10 * time.Minute})
			s.submit(`resources: {nodes: 1-2}
launch:
  train: {command: [python, ` + s.Payload(framework+".py") + `, --output_dir, out, --steps, 8, --save_every, 5, --step_seconds, 0, --wait, "6:go"]}
  checkpoint: {root: out, framework: ` + framework + `, resumeFlag: --resume_from_checkpoint}`)
			s.WaitForText(s.log(), "step 6")
			s.Crash("node2")
			s.awaitLines("the number of nodes changes from 2 to 1", 1)
			s.WriteFile("go", "")
			u := s.finish(0, "node-lost succeeded")
			final := s.Final("out")
			s.same("the step, the ranks and the job", []any{5, 1, u.Attempts[0].SlurmJob}, []any{final.ResumedFrom, final.WorldSize, u.Attempts[1].SlurmJob})
		})
	}
}
