package task

import (
	"fmt"
	"strings"
	"testing"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

// Each step reports with a world size that is its own. "a:hung" is a result, and "a." the end of the step.
func TestWhoseProgressIsTheAttempts(t *testing.T) {
	launch := launchfile.Command{Argv: []string{"launch", "train"}}
	groups := [][]plan.Step{{{Name: "a", Command: launch}, {Name: "b", Command: launch}}}
	for history, want := range map[string]string{
		"b a b a":                       "a a",
		"a b:succeeded b. a":            "a a:succeeded a",
		"a a:succeeded a. b":            "a a:succeeded b",
		"a b:hung a a:interrupted":      "a b:hung b:interrupted",
		"a b:interrupted a:interrupted": "a a:interrupted a:interrupted",
		"a b:worker-failed a:hung b. a": "a b:worker-failed b:hung a",
	} {
		e := newEnsemble(groups, nil)
		var heard []string
		for word := range strings.FieldsSeq(history) {
			name, reason, ends := strings.Cut(word, ":")
			if step, over := strings.CutSuffix(word, "."); over {
				e.succeeded(step)
				continue
			}
			report := link.Report{Progress: link.Progress{WorldSize: int(name[0])}}
			if ends {
				report.Result = &link.Result{Reason: link.Reason(reason)}
			}
			e.pass(name, event.LauncherReported{Report: report}, func(posted event.Event) {
				report := posted.(event.LauncherReported).Report
				heard = append(heard, fmt.Sprintf("%c", report.Progress.WorldSize))
				if report.Result != nil {
					heard[len(heard)-1] += ":" + string(report.Result.Reason)
				}
			})
		}
		if got := strings.Join(heard, " "); got != want {
			t.Errorf("%s: the supervisor heard %s, want %s", history, got, want)
		}
	}
}
