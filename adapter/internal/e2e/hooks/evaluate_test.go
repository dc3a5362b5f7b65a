package hooks

import (
	"testing"
)

// rotating saves at the steps 1 to 4, and keeps only the newest save. It goes on once each has an evaluation.
const rotating = `
checkpoint: {root: out, framework: generic, pattern: "save-{step}", complete: [done]}
command: |
  for step in 1 2 3 4; do
    mkdir -p out/save-$step/shards; echo weights-$step >out/save-$step/shards/0; touch out/save-$step/done
    rm -rf out/save-$((step - 1))
    evaluation="$DISPATCH_RUN_DIR/units/*/evaluations/*-eval-$step-*"
    until grep -qs '"files"\|"skipped"' $evaluation/*.json; do sleep 0.05; done
  done # $DISPATCH_RESUME is never set
`

// Every section is in use, so that the last has the descriptor 10.
func TestSavesOutlastTheirRotationAndAreEvaluatedOnce(t *testing.T) {
	u := onFake(t)
	run := u.submit(rotating + `
vars: {set: dev}
env: {WHO: training}
setup: SET={{set}}
nodeSetup: "true"
teardown: "true"
metrics: {score: 'score (\S+)'}
onCheckpoint:
  backlog: 2
  env: {WHO: evaluation}
  command: |
    until [ -e go ]; do sleep 0.05; done
    echo "{{unit}} $WHO $SET {{step}} $(cat {{checkpoint}}/shards/0)" | tee -a evaluated
    echo score 0.{{step}}
    test {{step}} != 2`)
	u.sees("dispatch wait", 0, "onCheckpoint has skipped a save")
	u.sees("dispatch clean "+run+"; ls out", 0, "still in the queue", "save-4", "!save-1")
	u.sees("touch go; dispatch wait --evaluations", 0)
	unit := run + "-0 evaluation dev "
	if got, want := u.MustRun("sort", "evaluated"), unit+"1 weights-1\n"+unit+"2 weights-2\n"+unit+"4 weights-4"; got != want {
		t.Errorf("evaluated:\n%s\nwant:\n%s", got, want)
	}
	u.sees("dispatch status "+run, 0, "2 succeeded, 1 failed, 1 skipped", "the backlog of 2 evaluations was full")
	u.sees("dispatch logs --evaluation 2", 0, "weights-2", "!weights-1")
	u.sees("dispatch logs --evaluation last", 0, "weights-4")
	u.sees("dispatch logs --evaluation 3", 64, "was not evaluated")
	u.sees("find out -type f -name 0 -o -path '*evaluating/*'", 0, "out/save-4/shards/0", "!evaluating")
	u.awaitsEmptyQueue()
	u.sees("dispatch clean "+run+" && ls .dispatch/runs | wc -l | grep -x 0", 0)
}

func TestACancelEndsTheEvaluationsAndRemovesWhatWasKept(t *testing.T) {
	u := onFake(t)
	run := u.submit(rotating + "  sleep 600\nonCheckpoint: {command: [sleep, '600']}")
	u.awaits("dispatch status "+run, "4 running")
	u.sees("dispatch cancel "+run+"; dispatch wait --evaluations", 75, "cancelled 4 evaluations")
	u.awaitsEmptyQueue()
	u.sees("dispatch status "+run+"; find out", 0, "4 cancelled", "!evaluating/")
}
