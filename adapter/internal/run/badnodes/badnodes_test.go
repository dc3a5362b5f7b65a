package badnodes

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

func TestWhenANodeIsExcluded(t *testing.T) {
	lost := func(unit string, ago time.Duration) Failure {
		return Failure{Cluster: "c", Node: "n1", Unit: unit, Reason: record.NodeLost, Time: time.Now().Add(-ago)}
	}
	faulty := Failure{Cluster: "c", Node: "n1", Unit: "b", Reason: record.GPUFault, Time: time.Now()}
	elsewhere := lost("b", 0)
	elsewhere.Cluster = "other"
	for name, test := range map[string]struct {
		failures []Failure
		excluded bool
	}{
		"once":                             {[]Failure{lost("a", 0)}, false},
		"twice":                            {[]Failure{lost("a", time.Hour), lost("b", 0)}, true},
		"twice for one unit, in a minute":  {[]Failure{lost("a", time.Minute), lost("a", 0)}, true},
		"one crash that three units saw":   {[]Failure{lost("a", time.Minute), lost("b", 0), lost("c", 0)}, false},
		"a crash, then a GPU fault":        {[]Failure{lost("a", time.Minute), faulty}, true},
		"once more after it was forgotten": {[]Failure{lost("a", Memory+time.Hour), lost("b", 0)}, false},
		"a namesake on another cluster":    {[]Failure{lost("a", time.Hour), elsewhere}, false},
	} {
		home := record.Home(t.TempDir())
		if err := os.Mkdir(home.Path("bad-nodes"), 0o700); err != nil {
			t.Fatal(err)
		}
		for i := range test.failures {
			if err := record.Write(home.Path("bad-nodes", fmt.Sprint(i, ".json")), &test.failures[i]); err != nil {
				t.Fatal(err)
			}
		}
		if got := Excluded(home, "c"); slices.Equal(got, []string{"n1"}) != test.excluded || len(got) > 1 {
			t.Errorf("%s: excluded %q", name, got)
		}
	}
}

func TestRememberAndForget(t *testing.T) {
	home := record.Home(t.TempDir() + "/new")
	if nodes, err := List(home, time.Now()); len(nodes) > 0 || err != nil {
		t.Fatalf("a new home lists %v, %v", nodes, err)
	}
	for range Strikes {
		if err := Remember(home, "c", "unit", &record.Ending{Reason: record.GPUFault, BadNodes: []string{"n2", "n1"}}); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(home.Path("bad-nodes", "damaged.json"), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := Excluded(home, "c"); !slices.Equal(got, []string{"n1", "n2"}) {
		t.Errorf("excluded %q", got)
	}
	if cleared, err := Forget(home, []string{"n1", "n9"}); err != nil || !slices.Equal(cleared, []string{"n1"}) || !slices.Equal(Excluded(home, "c"), []string{"n2"}) {
		t.Errorf("cleared %q, %v, and excluded %q", cleared, err, Excluded(home, "c"))
	}
	nodes, err := List(home, time.Now().Add(Memory+time.Minute))
	if files, _ := record.Names(home.Path("bad-nodes")); len(nodes) > 0 || err != nil || !slices.Equal(files, []string{"damaged.json"}) {
		t.Errorf("after %v there are %v, %v, and the files %q", Memory, nodes, err, files)
	}
}
