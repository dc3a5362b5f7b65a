//go:build slurm

package sbatchopt

import (
	"regexp"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/script"
	"dispatch-slurm/testdata/cluster"
)

func TestAgainstRealSbatch(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	submit := func(text string) cluster.Result {
		return c.Run("sbatch", "--parsable", "--hold", c.WriteFile("job.sbatch", text))
	}
	commentOf := func(text string) string {
		result := submit(text)
		if result.Code != 0 {
			t.Fatalf("%s\n%s", text, result)
		}
		return strings.TrimSuffix(c.Run("squeue", "-h", "-j", strings.TrimSpace(result.Stdout), "-o", "%k").Stdout, "\n")
	}
	for header := range comments {
		if got, want := comment(t, header), commentOf("#!/bin/bash\n"+header+"\ntrue\n"); got != want {
			t.Errorf("%s: we read %q, and sbatch %q", header, got, want)
		}
	}
	for header := range refused {
		if result := submit("#!/bin/bash\n" + header + "\ntrue\n"); result.Code == 0 {
			t.Errorf("%s: we refuse it, and sbatch does not", header)
		}
	}
	for _, value := range []string{`a b`, `it's "x" #1`, `a\b\\`, "$(x) `y` %j", "日本\u00a0語\t."} {
		rendered, err := script.Render(plan.Stage{
			Options: plan.Options{{Name: "comment", Value: value, HasValue: true}},
			Work:    plan.Work{Setup: "#SBATCH --comment=no\n#PBS --refused\r\n"},
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := commentOf(string(rendered)); got != value {
			t.Errorf("rendered %q, and sbatch read %q", value, got)
		}
	}
	listed := regexp.MustCompile(`(?m)^ +(?:-(\w), )?--([a-z-]+)`).FindAllStringSubmatch(c.MustRun("sbatch", "--help"), -1)
	if len(listed) < 50 {
		t.Errorf("found only %d options in sbatch's help", len(listed))
	}
	for _, option := range listed {
		if !Known(option[2]) || option[1] != "" && shortNames[option[1][0]] != option[2] {
			t.Errorf("the table lacks %s", strings.TrimSpace(option[0]))
		}
	}
}
