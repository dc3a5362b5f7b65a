package views

import (
	"encoding/json"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

// counter trains for 40 steps, and saves every 10. From step 25 on its loss is NaN while the file "poison" exists, and
// it then waits at step 39 for the file "go". Other ranks print another loss, which must not count.
const counter = `step=0
if [ -n "$2" ]; then step=${2##*-}; fi
loss=1 rank=${RANK:-0}
while [ $((step += 1)) -le 40 ]; do
  if [ $rank = 0 ] && [ -e poison ] && [ $step -ge 25 ]; then
    loss=nan
    if [ -e once ]; then rm poison; fi
  fi
  if [ "$loss" != nan ]; then loss=$((100 - step + rank)); fi
  echo "step $step/40 loss $loss score $step"
  if [ $((step % 10)) = 0 ] && [ $rank = 0 ]; then mkdir -p out/checkpoint-$step; echo $loss > out/checkpoint-$step/done; fi
  if [ $loss = nan ] && [ $step = 39 ]; then until [ -e go ]; do sleep 0.05; done; fi
done
`

const (
	counterSaves    = "{root: out, framework: generic, complete: [done], resumeFlag: --resume}"
	plainCounter    = "metrics: {score: 'score (\\S+)'}\ncheckpoint: " + counterSaves + "\ncommand: [bash, counter.sh]\n"
	launchedCounter = "metrics: {score: 'score (\\S+)'}\nresources: {nodes: 2}\n" +
		"launch: {train: {runner: perNode, command: [bash, counter.sh]}, checkpoint: " + counterSaves + "}\n"
)

func (u user) seesJSON(line string, want ...string) {
	u.t.Helper()
	var document any
	u.decodes(line, &document)
	compact, _ := json.Marshal(document)
	for _, text := range want {
		if !strings.Contains(string(compact), text) {
			u.t.Errorf("%s: %s is missing from %s", line, text, compact)
		}
	}
}

func (u user) poisons(files ...string) {
	u.WriteFile("counter.sh", counter)
	for _, name := range append(files, "poison") {
		u.WriteFile(name, "")
	}
}

func aLossThatStaysNaNIsNoticed(u user) {
	u.poisons()
	u.submit("warned", plainCounter)
	u.awaits("dispatch status", "the loss has been NaN since step 25")
	u.awaits("dispatch status warned", "step 39 of 40 (97%)")
	u.sees("dispatch status warned", 0, "loss NaN, score 39", "running")
	u.seesJSON("dispatch status warned --json", `"progress":{"metrics":{"loss":null,"score":39},"step":39,`, `"totalSteps":40}`)
	u.WriteFile("go", "")
	u.sees("dispatch wait warned", 0)
	u.sees("dispatch why warned", 0, "the loss has been NaN since step 25")
	u.sees("dispatch logs warned", 0, "warning: the loss has been NaN since step 25")
	u.seesJSON("dispatch results warned --json", `"loss":{"last":null,"max":99,"min":76}`)
}

func aRollbackGoesBackToBeforeTheNaN(u user, job string) {
	u.poisons("once")
	u.submit("back", job+"recovery: {onNaN: rollback}\n")
	u.sees("dispatch wait back", 0)
	u.sees("dispatch status back", 0, "diverged", "the loss had been NaN since step 25", "step 40 of 40", "!warning")
	u.sees("dispatch logs back", 0, "skipped "+u.Path("out/checkpoint-30")+": the loss was NaN", "resuming from "+u.Path("out/checkpoint-20"))
	u.seesJSON("dispatch results back --json", `"metrics":{"loss":{"last":60,"max":99,"min":60},"score":{"last":40,"max":40,"min":1}}`)
	u.sees("dispatch report back --html", 0, "restart after: the loss had been NaN", "save: step 20", "!NaN from step")
	u.AssertClean()
}

func aRunStopsAsDiverged(u user, job string) {
	u.poisons("once")
	u.submit("stopped", job+"recovery: {onNaN: stop}\n")
	u.sees("dispatch wait stopped", 1)
	u.seesJSON("dispatch status stopped --json", `"reason":"diverged"`, `"state":"failed"`)
	u.sees("dispatch why stopped", 0, "the loss had been NaN since step 25", "learning rate")
	u.AssertClean()
	u.sees("dispatch retry stopped && dispatch wait stopped", 0)
	u.sees("dispatch logs stopped", 0, "resuming from "+u.Path("out/checkpoint-20"))
}

func TestALossThatStaysNaNIsNoticed(t *testing.T) {
	aLossThatStaysNaNIsNoticed(onFake(t, cluster.Options{}))
}

func TestRollbackOfWorkers(t *testing.T) {
	aRollbackGoesBackToBeforeTheNaN(onFake(t, cluster.Options{}), launchedCounter)
}

func TestStopOfAPlainCommand(t *testing.T) {
	aRunStopsAsDiverged(onFake(t, cluster.Options{}), plainCounter)
}

func TestASweepsResults(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.WriteFile(".config/dispatch/config.yaml", `metrics: {accuracy: 'right: (\S+)'}`)
	u.submit("grid", `
sweep: {lr: [3, nan, 1], note: ["=A1"]}
error: "errors-{{index}}"
command: |
  echo "step 1 loss 9"; echo "step 2 loss {{lr}}"; printf 'right: 5{{index}}%%' >&2
`)
	u.sees("dispatch wait grid", 0)
	const want = "stage,index,state,lr,note,step,accuracy,accuracy.min,accuracy.max,loss,loss.min,loss.max\n" +
		",0,succeeded,3,'=A1,2,50,50,50,3,3,9\n,2,succeeded,1,'=A1,2,52,52,52,1,1,9\n,1,succeeded,nan,'=A1,2,51,51,51,,9,9\n"
	u.sees("dispatch results --csv --sort=-loss", 0, want)
	u.sees("dispatch results grid --point lr=1", 0, "52", "!50")
	u.sees("dispatch results --sort los", 64, `did you mean "loss"?`)
	u.sees("dispatch report", 0, "point 2 lr=1 note==A1, with loss 1")
	u.WriteFile("bad.yaml", "command: x\nmetrics: {a: 'no group', 'b c': (x)}")
	u.sees("dispatch validate bad.yaml", 64, "bad.yaml:2:14: cannot use the pattern of metric a: it has 0 groups", `"b c" cannot name a metric`)
}

func TestARollbackWhoseSavesAreGone(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.poisons("once")
	// As under a low save_total_limit, the old saves go, and only after they have been recorded.
	u.WriteFile("counter.sh", strings.Replace(counter, "  echo \"step", `  if [ $step = 25 ]; then
    until [ -e recorded ]; do sleep 0.05; done; rm -r out/checkpoint-*
  fi
  echo "step`, 1))
	u.submit("gone", plainCounter+"recovery: {onNaN: rollback}\n")
	u.awaits("dispatch status gone", "checkpoint-20")
	u.WriteFile("recorded", "")
	u.sees("dispatch wait gone", 1, "the loss had been NaN since step 25 (recovery.onNaN); the saves from before that are gone")
	u.seesJSON("dispatch status gone --json", `"reason":"diverged","secondsLeft"`)
	u.sees("dispatch retry gone --set recovery.onNaN=warn && dispatch wait gone", 0)
	u.sees("dispatch logs gone", 0, "resuming from "+u.Path("out/checkpoint-30"))
}
