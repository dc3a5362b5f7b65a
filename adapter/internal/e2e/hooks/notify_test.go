package hooks

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestEachEventIsToldOnceWithWhatWhyWouldSay(t *testing.T) {
	u := onFake(t)
	run := u.submit(`
notify: {events: [started, restarted, failed], ` + toFile + `}
recovery: {retries: 1, outageWait: 0}
command: 'until [ -s events ]; do sleep 0.05; done; echo "ValueError: no such column" >&2; exit 3'
teardown: echo "final=$DISPATCH_FINAL"`)
	u.sees("dispatch wait", 3)
	u.awaitsEmptyQueue()
	u.sees("dispatch wait; dispatch logs", 0, "final=1")
	heard := u.heard("started", "restarted", "failed")
	u.says(heard[2], run+" failed\n", "ValueError: no such column", "gave up after 1 restart")
	if got := heard[2].Run; got.ID != run || got.State != "failed" {
		t.Errorf("the message's run is %+v", got)
	}
}

func TestASweepAndItsRetryAreOneMessageEach(t *testing.T) {
	u := onFake(t)
	u.WriteFile(".config/dispatch/config.yaml", "notify: {"+toFile+"}")
	run := u.submit("sweep: {i: {range: 0-5}}\ncommand: test {{i}} != 2 -o -e mended")
	u.awaitsEmptyQueue()
	u.says(u.heard("failed")[0], run+" failed: 1 failed, 5 succeeded", "--point 2")
	u.sees("touch mended; dispatch retry "+run, 0)
	u.awaitsEmptyQueue()
	u.heard("failed", "succeeded")
}

func TestAFailedSetupIsToldAndABrokenHookIsAWarning(t *testing.T) {
	u := onFake(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	u.submit("notify: {url: '" + server.URL + "/s3cret', " + toFile + "}\nsetup: exit 7\ncommand: [hostname]")
	u.awaitsEmptyQueue()
	u.says(u.heard("failed")[0], "setup ended early with exit code 7")
	const warning = `notify.url did not get the event "failed": the server answered 404`
	u.sees("dispatch wait", 7, warning)
	u.sees("dispatch logs", 0, warning)
	u.sees("dispatch status --json; dispatch why --json; dispatch render job.yaml; cat events; grep -r --exclude=url s3cret .dispatch/runs", 1, "!s3cret")
	u.sees("dispatch clean $(ls .dispatch/runs) && ls .dispatch/runs | wc -l | grep -x 0", 0)
}

func TestACancelInTheQueueIsToldFromTheLoginNode(t *testing.T) {
	u := onFake(t)
	run := u.submit("notify: {events: [cancelled], " + toFile + "}\nsbatch: [--hold]\ncommand: [hostname]")
	u.sees("dispatch cancel "+run+"; dispatch wait", 75)
	u.heard("cancelled")
}

func TestAHookCanBeMendedWhileTheRunGoesOn(t *testing.T) {
	u := onFake(t)
	run := u.submit("notify: {command: [false]}\nvars: {a: 1}\ncommand: until [ -e go ]; do sleep 0.05; done; echo {{a}}")
	u.sees("dispatch update "+run+" --set vars.a=2", 0)
	u.sees("dispatch update "+run+" --set notify.mail=me", 64, "cannot change")
	u.sees("dispatch update "+run+" --set 'notify.command=cat >>events' && touch go", 0)
	u.awaitsEmptyQueue()
	u.heard("succeeded")
}

func TestAStallIsToldWhileItLasts(t *testing.T) {
	u := onFake(t)
	u.sees("mkfifo go", 0)
	run := u.submit("notify: {" + toFile + "}\nrecovery: {stallAfter: 1s}\ncommand: echo begun; cat go")
	u.awaits("cat events", "stalled")
	u.says(u.heard("stalled")[0], run+" stalled\n", "no progress")
	u.sees(": >go", 0)
	u.awaitsEmptyQueue()
	u.heard("stalled", "succeeded")
}

// The standby runs no setup, and is the first to learn that the unit has used up its tries.
func TestAStandbyTellsOfTheEndWithTheJobsEnv(t *testing.T) {
	u := onFake(t)
	u.submit(`
env: {TO: events}
notify: {command: 'cat >>"$TO"'}
recovery: {maxJobs: 2, retries: 0}
checkpoint: {root: out, framework: hf}
command: touch begun; sleep 600 # $DISPATCH_RESUME is never set`)
	u.awaits("ls begun && dispatch status job", "is queued behind it")
	u.sees("scancel --batch --signal=KILL $(squeue -h -t running -o %i)", 0)
	u.awaitsEmptyQueue()
	u.says(u.heard("failed")[0], "lost its supervisor")
}
