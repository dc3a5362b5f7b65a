package record

import (
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
)

func TestOwns(t *testing.T) {
	created := time.Now()
	round := &Round{Number: 2, Submissions: []Submission{{Job: "7"}}}
	const script = "/home/u/.dispatch/runs/a-1/train.sbatch"
	for name, c := range map[string]struct {
		job          slurm.Job
		direct, want bool
	}{
		"its token":              {job: slurm.Job{Comment: "mine dispatch:a-1:train.0:2.3 site=1"}, want: true},
		"another round's token":  {job: slurm.Job{Comment: "dispatch:a-1:train.0:3.1", Command: script}},
		"another run's token":    {job: slurm.Job{Comment: "dispatch:a-12:train.0:2.1"}},
		"a plain job":            {job: slurm.Job{ID: "7", Command: "/home/u/train.sbatch"}},
		"a job on its files":     {job: slurm.Job{ID: "7", Command: "sbatch eval.sh /home/u/.dispatch/runs/a-1/output"}},
		"a replaced comment":     {job: slurm.Job{Comment: "billing=7", Command: script}, want: true},
		"a row of accounting":    {job: slurm.Job{Command: "sbatch --parsable " + script + " --run-turn=2.1"}, want: true},
		"direct":                 {job: slurm.Job{ID: "7_3", Submitted: created.Add(-time.Hour)}, direct: true, want: true},
		"direct, id used again":  {job: slurm.Job{ID: "7", Submitted: created.Add(time.Hour)}, direct: true},
		"direct, and another id": {job: slurm.Job{ID: "8", Submitted: created.Add(-time.Hour)}, direct: true},
	} {
		run := &Run{ID: "a-1", Dir: "/link/runs/a-1", Created: created, Direct: c.direct, Stages: []Stage{{Name: "train"}}}
		if got := run.Owns(round, c.job); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
