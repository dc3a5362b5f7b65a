package status

import (
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
)

func TestJudge(t *testing.T) {
	// A skipped unit is written with what lay behind it.
	for _, c := range [][3]string{
		{"success", "succeeded succeeded", "run"},
		{"success", "succeeded running", "wait"},
		{"success", "running failed", "skip worker-failed"},
		{"success", "unknown", "skip worker-failed"},
		{"success", "skipped:succeeded", "skip succeeded"},
		{"failure", "failed running", "wait"},
		{"failure", "failed succeeded", "run"},
		{"failure", "skipped:worker-failed", "run"},
		{"failure", "succeeded skipped:succeeded", "skip succeeded"},
		{"failure", "failed cancelled", "skip cancelled"},
		{"always", "failed skipped:succeeded", "run"},
		{"always", "pending", "wait"},
		{"always", "skipped:cancelled", "skip cancelled"},
	} {
		var needed []*Unit
		for word := range strings.FieldsSeq(c[1]) {
			state, origin, _ := strings.Cut(word, ":")
			done := state != "running" && state != "pending"
			needed = append(needed, &Unit{Outcome: Outcome{State: State(state), Done: done}, Final: &record.Ending{Origin: record.Reason(origin)}})
		}
		got := "run"
		if verdict := judge(c[0], needed); verdict.Skip != nil {
			got = "skip " + string(verdict.Skip.Origin)
		} else if len(verdict.Waiting) > 0 {
			got = "wait"
		}
		if got != c[2] {
			t.Errorf("when %s after %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
