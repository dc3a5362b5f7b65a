package slurm

import (
	"testing"
	"time"
)

func TestSitesPrologs(t *testing.T) {
	for config, want := range map[string]Prolog{
		"Prolog = (null)\nPrologFlags = Alloc":                     {},
		"PrologSlurmctld[0] = /p":                                  {Requeues: true},
		"Prolog = /p\nPrologFlags = (null)":                        {OnNodes: true},
		"Prolog[0] = /p\nPrologFlags = Alloc,Contain":              {OnNodes: true},
		"Prolog = /p\nSchedulerParameters = nohold_on_prolog_fail": {OnNodes: true, Requeues: true},
	} {
		if got := parseConfig(config).Prolog(); got != want {
			t.Errorf("%q: %+v, want %+v", config, got, want)
		}
	}
}

func TestOnlyADrainDuringTheJobCounts(t *testing.T) {
	job := Job{Nodes: "n[1-2]", Start: time.Unix(100, 0), End: time.Unix(110, 0)}
	for _, c := range []struct {
		node   string
		at     int64
		counts bool
	}{{"n2", 110, true}, {"n1", 100, true}, {"n1", 112, true}, {"n1", 113, false}, {"n1", 99, false}, {"n3", 110, false}} {
		if got := job.LatestIn([]PrologFailure{{c.node, time.Unix(c.at, 0)}}); (got != nil) != c.counts {
			t.Errorf("%+v: %v", c, got)
		}
	}
}
