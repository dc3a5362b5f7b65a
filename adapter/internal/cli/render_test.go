package cli

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
)

func TestStageToRender(t *testing.T) {
	for _, c := range []struct{ stages, flag, want, refusal string }{
		{stages: ""},
		{stages: "train", want: "train"},
		{stages: "prepare,train", flag: "train", want: "train"},
		{stages: "", flag: "train", refusal: "has no stages"},
		{stages: "prepare,train", refusal: "add --stage with one of prepare, train"},
		{stages: "prepare,train", flag: "trian", refusal: `no stage "trian"`},
	} {
		var job plan.Job
		for name := range strings.SplitSeq(c.stages, ",") {
			job.Stages = append(job.Stages, plan.Stage{Work: plan.Work{Stage: name}})
		}
		stage, err := stageToRender(&job, c.flag)
		if c.refusal == "" && (err != nil || stage.Work.Stage != c.want) ||
			c.refusal != "" && (exit.Code(err) != exit.Usage || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: got stage %q, %v", c, stage.Work.Stage, err)
		}
	}
}
