package record

import "testing"

func TestAStoredSampleOpens(t *testing.T) {
	run, err := OpenRun("../../../../testdata/records/sampled")
	if err != nil {
		t.Fatal(err)
	}
	stage := run.Stages[0]
	last, err := stage.Sweep.Point(2).Text("{{size.width}} {{size.lr}} {{decay}}")
	if stage.Sweep.Size() != 3 || last != "256 1e-3 0.0001044" || err != nil {
		t.Errorf("it has %d points, and the third is %q (%v)", stage.Sweep.Size(), last, err)
	}
	if r := stage.Recovery; !r.ContinuesOn("preempted") || r.ContinuesOn("time-limit") {
		t.Errorf("it has the recovery %+v", r)
	}
}
