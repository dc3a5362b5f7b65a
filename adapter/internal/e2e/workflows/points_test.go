package workflows

import (
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func testSampledPointsByValueAndRange(t *testing.T, start cluster.Start) {
	s := open(t, start, cluster.Options{MaxArraySize: 3})
	s.WriteFile("p.py", `echo "I have $1"; note "$1"; await go`)
	run := s.submitText(`sweep: {size: [{width: 256, lr: 1e-3}, {width: 1024, lr: 3e-4}], decay: {logUniform: [1e-4, 1e-1]}}
sample: {count: 4}
command: [python, p.py, "{{index}} {{size.width}} {{size.lr}} {{decay}}"]`)
	s.awaitNotes(4)
	points := []string{"0 1024 3e-4 0.0001544", "1 1024 3e-4 0.06993", "2 256 1e-3 0.0001044", "3 256 1e-3 0.01368"}
	s.same("the points", points, s.sortedNotes())

	s.holds(s.Run("dispatch", "cancel", run, "--point", "size.lr=0.0003").Stderr, "cancelled points size.lr=0.0003 of "+run)
	s.Run("dispatch", "wait", run, "--point", "size.width=1024")
	s.WriteFile("go", "")
	s.finish(run, 75, "cancelled cancelled succeeded succeeded")
	s.same("the units of a range", 2, len(s.units(run, "--point", "1-2")))
	s.same("points in a range's log", 3, strings.Count(s.MustRun("dispatch", "logs", run, "--point", "0,2-3"), "I have"))

	s.MustRun("dispatch", "retry", run, "--point", "0-3")
	s.finish(run, 0, allSucceed(4))
	s.same("what ran again", []string{points[0], points[1]}, s.sortedNotes())
	s.AssertClean()
}
