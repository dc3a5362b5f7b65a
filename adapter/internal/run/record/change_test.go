package record_test

import (
	"fmt"
	"slices"
	"testing"

	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// Point 1 of the sample has been updated, and then paused.
func TestASteeredRunOpens(t *testing.T) {
	run, err := record.OpenRun("../../../../testdata/records/steered")
	must(t, err)
	changes, err := run.Changes()
	must(t, err)
	round, err := run.Round(1)
	must(t, err)
	for index, want := range []string{"0 01:00:00 [] false", "1 02:00:00 [vars.lr=2e-3 resources.time=2h] true"} {
		key := record.Key{Index: index}
		view := run.As(changes, key)
		limit, _ := view.Stage("").Options.Get("time")
		if got := fmt.Sprint(view.Change(), " ", limit, " ", view.LaterSets(), " ", round.Paused(key)); got != want || view.Stage("").Sweep.Size() != 2 {
			t.Errorf("point %d is %q, not %q", index, got, want)
		}
	}
	source, err := run.Source()
	must(t, err)
	job, err := jobfile.Reload(source, []string{"workdir=/"})
	must(t, err)
	if work := job.Stages[0].Work; work.Vars["lr"] != "1e-3" || len(work.Env) != 1 || !slices.Equal(work.Args, []string{"--extra"}) {
		t.Errorf("it was submitted as %+v", work)
	}
}

func TestAHooksURLIsNotShown(t *testing.T) {
	got := record.Shown([]string{"notify.url=https://secret", "notify={url: 'https://secret'}", "vars.url=plain", "vars.hook=secret",
		"vars[hook]=secret", "stages.a.vars.hook=secret"},
		&plan.Notify{Vars: map[string]string{"hook": "secret"}})
	if want := []string{"notify.url=(hidden)", "notify=(hidden)", "vars.url=plain", "vars.hook=(hidden)",
		"vars[hook]=(hidden)", "stages.a.vars.hook=(hidden)"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
