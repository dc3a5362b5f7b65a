//go:build slurm

package script

import (
	"os/exec"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
)

func TestAnyWorkPassesShellcheck(t *testing.T) {
	var paths []string
	for seed := range 150 {
		options := plan.Options{{Name: "comment", Value: "it\u2019s \"$x\"\u00a0#1", HasValue: true}}
		paths = append(paths, write(t, t.TempDir(), plan.Stage{Work: anyWork.Example(seed), Options: options}))
	}
	if out, err := exec.Command("shellcheck", paths...).CombinedOutput(); err != nil {
		t.Errorf("shellcheck: %v\n%s", err, out)
	}
}
