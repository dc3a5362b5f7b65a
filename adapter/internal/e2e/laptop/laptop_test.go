//go:build slurm

package laptop

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

func (l *laptop) same(what, got, want string) {
	l.t.Helper()
	if got != want {
		l.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func TestDailyUseFromALaptop(t *testing.T) {
	l := newLaptop(t)
	l.WriteFile(".config/dispatch/config.yaml", "vars: {site: cluster, who: cluster}\n")
	l.write("../.config/dispatch/config.yaml", "default: d\nprofiles:\n  d: {host: delta, vars: {who: laptop}}\n")
	l.write("job.yaml", "name: fit\nsbatch: [--hold]\ncommand: [sh, train.sh, '{{site}}', '{{who}}']\n")
	l.write("train.sh", `mkdir -p out; echo "first $*" | tee out/result.txt; exit 255`)
	l.write(".gitignore", "data\n")
	l.write("data/large", "not code")
	l.must(`git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm first`)

	first := l.expect(0, "sending dispatch to delta", `unset DISPATCH_HOST; dispatch submit job.yaml`)
	run := strings.TrimSpace(first.Stdout)
	if l.Exists(filepath.Join(l.project(), "data")) || !strings.Contains(first.Stderr, l.must(`git rev-parse --short=12 HEAD`)) {
		t.Errorf("ignored files were sent, or the commit was not: %v", first)
	}
	l.write("train.sh", `echo "second $*"; cat out/result.txt`)
	second := l.expect(0, "sending 1 file to", `DISPATCH_HOST= dispatch --host delta submit job.yaml --set name=later`)
	if strings.Contains(second.Stderr, "sending dispatch") {
		t.Errorf("dispatch was sent again: %v", second)
	}
	l.must(`dispatch cancel later`)
	l.MustRun("sh", "-c", "scontrol release $(squeue -h -o %i -n fit)")
	l.expect(255, run+" failed", `dispatch wait fit`)
	if logs := l.must(`dispatch logs fit`); !strings.Contains(logs, "first cluster laptop") {
		t.Errorf("the queued run has printed %q", logs)
	}
	for _, args := range []string{"logs fit", "logs fit --json", "why fit --json", "status nothing", "bad-nodes --json", "cancel fit", "wait later", "results fit --csv", "stacks fit", "pause fit", "resume nothing --json"} {
		if there, here := l.Shell("dispatch "+args), l.run("dispatch "+args); there != here {
			t.Errorf("%s gives on the cluster %v\nand on the laptop %v", args, there, here)
		}
	}
	for _, args := range []string{"status", "report fit", "nodes", "doctor", "clean --dry-run", "validate job.yaml", "render - <job.yaml"} {
		l.must("dispatch " + args)
	}

	l.same("pull", l.must(`dispatch pull fit; cat out/result.txt`), "out/result.txt\nfirst cluster laptop")
	l.write("out/result.txt", "mine")
	l.expect(1, "kept your newer out/result.txt", `dispatch pull fit out`)
	l.expect(64, "would overwrite what was made or changed on the cluster", `dispatch submit job.yaml`)
	l.must(`rm -r out`)
	if third := l.must(`dispatch submit job.yaml --set 'sbatch=[]' --follow`); !strings.Contains(third, "second cluster laptop\nfirst cluster laptop") {
		t.Errorf("the new code, beside the earlier output, has printed %q", third)
	}

	words := []string{"two words", `'"`, "$(touch x) `touch y` $HOME", "!! \\ * ~ ; #", "a\nb", "", "--host", "größe"}
	l.write("echo.yaml", "command: [printf, '<%s>']\n")
	for _, shell := range []string{"zsh", "tcsh", "bash"} {
		l.setShell(shell)
		l.drop()
		run := l.must(`dispatch submit echo.yaml --wait -- "$@"`, words...)
		if got, want := l.must(`dispatch logs --raw "$1"`, run), "<"+strings.Join(words, "><")+">"; !strings.Contains(got, want) {
			t.Errorf("under %s the arguments arrived as %q", shell, got)
		}
	}
	l.same("logins, one at first and one after each drop", fmt.Sprint(l.logins()), "4")

	copies, _ := filepath.Glob(l.Path(".dispatch/bin/*/dispatch"))
	l.same("copies of dispatch", fmt.Sprint(len(copies)), "1")
	l.WriteFile(copies[0], "#!/bin/sh\necho damaged\n")
	l.expect(0, "sending dispatch", `dispatch status`)
	l.WriteFile("bin/uname", "#!/bin/sh\necho Linux ppc64le\n")
	l.expect(69, "GOARCH=ppc64le go build", `dispatch status`)
	l.expect(64, "begins with -", `dispatch --host=-oProxyCommand=x status`)
}

func TestASecondFactorAndATerminal(t *testing.T) {
	l := newLaptop(t)
	l.configure("locked", "ProxyJump gate")
	l.write("job.yaml", "name: fit\ncommand: echo working; sleep 600\n")
	l.expect(69, "run 'dispatch --host delta status' at a terminal", `dispatch submit job.yaml`)

	givenUp := l.start(`dispatch status`, true)
	givenUp.await("passphrase", 1)
	givenUp.typeIn("\x03")
	givenUp.end(130)

	before := l.logins() // at the jump host
	submit := l.start(`dispatch submit job.yaml --follow`, true)
	submit.await("passphrase", 1)
	submit.typeIn(passphrase + "\n")
	submit.await("[---", 1)
	submit.await("working", 1)
	submit.typeIn("\x03")
	submit.await("detached", 1)
	submit.end(130)
	l.must(`dispatch status fit`)

	shell := l.start(`dispatch shell fit`, true)
	shell.await("labuser@node1", 1)
	shell.typeIn("stty size; echo $((6*7)); cat\n")
	shell.await("41 133\r\n42", 1)
	shell.typeIn("\x03")
	shell.await("labuser@node1", 2)
	if err := pty.Setsize(shell.terminal, &pty.Winsize{Cols: 90, Rows: 30}); err != nil {
		t.Fatal(err)
	}
	shell.typeIn("until [ \"$(stty size)\" = '30 90' ]; do sleep 0.1; done; exit 7\n")
	shell.end(7)
	l.same("input", l.must(`seq 300000 | dispatch shell fit -- wc -l`), "300000")
	l.same("a shell's folder", l.must(`dispatch shell job.yaml -- pwd`), l.project())

	l.start(`dispatch report fit --html`, true).end(0)
	l.must(`grep -q '</html>' fit-*.html`)
	l.same("logins, one at the jump host and one at the cluster", fmt.Sprint(l.logins()-before), "2")

	// The user's own shared connection is used as it is.
	l.drop()
	l.configure("locked", "ControlMaster auto", "ControlPath /tmp/me/shared")
	own := l.start(`ssh delta sh -c '"echo connected; sleep 600"'`, true)
	own.await("passphrase", 1)
	own.typeIn(passphrase + "\n")
	own.await("connected", 1)
	l.expect(0, "cancelled", `dispatch cancel fit`)
	l.same("logins", fmt.Sprint(l.logins()-before), "3")
}

func TestALostConnectionLosesNothing(t *testing.T) {
	l := newLaptop(t)
	l.write("job.yaml", `name: count
command: |
  n=0
  until [ -e ~/go ]; do printf 'line '; sleep 0.02; echo $((n += 1)); done
  echo "total $n"; exit 3
`)
	// The connection drops while sbatch is at work.
	l.WriteFile("bin/sbatch", "#!/bin/sh\ntouch ~/called; until [ -e ~/answer ]; do sleep 0.1; done; exec /usr/bin/sbatch \"$@\"\n")
	submit := l.start(`dispatch submit job.yaml --follow`, false)
	l.Eventually("sbatch", func() bool { return l.Exists("called") })
	l.drop()
	submit.await("reconnected", 1)
	l.WriteFile("answer", "")
	submit.await("line 5\n", 1)
	run, _, _ := strings.Cut(submit.stdout.String(), "\n")
	submit.await(run+" was submitted", 1)

	logs, wait := l.start(`dispatch logs -f -n 2`, false), l.start(`dispatch wait count --json`, false)
	logs.await("line", 5)
	l.Eventually("wait to begin", func() bool { return strings.Contains(l.MustRun("ps", "-eo", "args"), "dispatch wait count") })
	// By now the name, and "the latest", mean another run.
	l.must(`dispatch submit job.yaml --set command=true --wait`)
	l.Cut(node)
	logs.await("was lost", 1)
	l.Mend(node)
	logs.await("reconnected", 1)
	wait.await("reconnected", 1)
	submit.await("reconnected", 2)
	l.WriteFile("go", "")
	submit.end(3)
	logs.end(0)
	wait.end(3)
	for _, p := range []*process{submit, logs} {
		var numbers []int
		var n, total int
		for line := range strings.Lines(p.stdout.String()) {
			if _, err := fmt.Sscanf(line, "line %d\n", &n); err == nil {
				numbers = append(numbers, n)
			}
			_, _ = fmt.Sscanf(line, "total %d\n", &total)
		}
		for i, n := range numbers {
			if n != total-len(numbers)+i+1 || (p == submit) != (len(numbers) == total) {
				t.Fatalf("line %d is number %d of %d that were shown, and the job printed %d", n, i+1, len(numbers), total)
			}
		}
	}
	var document struct{ Runs []struct{ ID string } }
	if err := json.Unmarshal([]byte(wait.stdout.String()), &document); err != nil || document.Runs[0].ID != run {
		t.Errorf("wait has printed %s: %v", &wait.stdout, err)
	}

	// If it cannot log in again, it says what to look for.
	l.MustRun("rm", "called", "answer")
	submit = l.start(`dispatch submit job.yaml`, false)
	l.Eventually("sbatch", func() bool { return l.Exists("called") })
	l.configure("locked")
	l.drop()
	submit.end(69)
	_, suffix, _ := strings.Cut(strings.TrimSpace(submit.stderr.String()), "whose id ends in ")
	l.WriteFile("answer", "")
	if result := l.Run("dispatch", "wait", "count"+suffix); result.Code != 3 {
		t.Errorf("the run that the cluster has submitted by itself: %v", result)
	}
	runs, _ := os.ReadDir(l.Path(".dispatch/runs"))
	l.same("runs", fmt.Sprint(len(runs)), "3")
	l.Eventually("the relays to end", func() bool { return !strings.Contains(l.MustRun("ps", "-eo", "args"), "/dispatch ") })
}

func TestRestartSendsTodaysCode(t *testing.T) {
	l := newLaptop(t)
	l.write("../.config/dispatch/config.yaml", "host: delta\nremoteDir: chosen\nvars: {lr: 1}\n")
	l.write("jobs/job.yaml", "name: fit\nworkdir: ..\nlaunch: launch.yaml\n")
	l.write("jobs/launch.yaml", "train: {command: [sh, train.sh, '{{lr}}']}\ncheckpoint: {root: saves, framework: hf}\n")
	l.write("saves/step-1/model", "from a trial on the laptop")
	const script = "echo %[1]s $1 > %[1]s.txt; echo %[1]s code, lr $1; exec sleep 600"
	l.write("train.sh", fmt.Sprintf(script, "old"))
	l.must(`dispatch submit jobs/job.yaml`)
	logs := l.start(`dispatch logs -f fit`, false)
	logs.await("old code, lr 1", 1)

	l.write("train.sh", fmt.Sprintf(script, "new"))
	if result := l.expect(0, "", `dispatch update fit --set vars.lr=2`); strings.Contains(result.Stderr, "sending") {
		t.Errorf("update has sent code: %v", result)
	}
	l.expect(0, "sending 1 file", `cd /; dispatch restart fit`)
	logs.await("new code, lr 2", 1)
	l.same("a live run's outputs", l.must(`dispatch pull fit --to ../got >&2; cat ../got/*.txt`), "new 2\nold 1")
	l.expect(64, "another machine", `DISPATCH_HOME=/tmp/other dispatch restart fit`)
	if !l.Exists("chosen/saves") || l.Exists("chosen/saves/step-1") {
		t.Error("the checkpoint root is not in the chosen folder, or the laptop's was sent")
	}
	l.must(`dispatch cancel fit`)
	logs.end(0)
}

func TestSteeringFromALaptop(t *testing.T) {
	l := newLaptop(t)
	l.write("job.yaml", `name: fit
vars: {code: 3}
resources: {mem: 10G}
recovery: {retries: 0}
checkpoint: {root: saves, framework: hf}
command: [sh, train.sh, '{{code}}']
`)
	l.write("train.sh", `trap 'exit 75' TERM; echo "$1" >>~/starts; until [ -e ~/go ]; do sleep 0.1; done; exit "$1"`)
	l.must(`dispatch submit job.yaml`)
	l.WaitForText("starts", "3\n")
	// The lab has no PrologFlags=Contain, so every Slurm refuses.
	if there, here := l.Shell("dispatch shrink fit --mem 5G"), l.run("dispatch shrink fit --mem 5G"); there != here || here.Code != 1 {
		t.Errorf("shrink gives on the cluster %v\nand on the laptop %v", there, here)
	}

	l.must(`dispatch pause fit`)
	l.Eventually("the run is paused", func() bool {
		return len(l.Jobs("RUNNING")) == 0 && strings.Contains(l.must(`dispatch status fit`), "paused")
	})
	l.write("train.sh", "exit 9") // only restart sends code
	l.must(`dispatch resume fit`)
	l.WaitForText("starts", "3\n3\n")
	l.WriteFile("go", "")
	l.expect(3, "failed", `dispatch wait fit`)
	l.must(`dispatch retry fit --set vars.code=0 --wait`)
	l.same("the arguments of the three attempts", l.ReadFile("starts"), "3\n3\n0\n")

	if checks := l.must(`dispatch doctor --job --set resources.nodes=1`); !strings.Contains(checks, "node1") {
		t.Errorf("doctor's job has not reported from its node:\n%s", checks)
	}
}

func TestOnlyChangesAreSent(t *testing.T) {
	l := newLaptop(t)
	l.write("job.yaml", "command: 'true'\nsbatch: [--hold]\n")
	l.must(`for d in {1..100}; do mkdir d$d; for f in {1..100}; do echo $d $f > d$d/$f.py; done; done`)
	l.expect(0, "sending 10001 files", `dispatch submit job.yaml`)
	for _, command := range []string{"validate", "submit"} {
		began := time.Now()
		if result := l.expect(0, "", `dispatch "$1" job.yaml`, command); strings.Contains(result.Stderr, "sending") {
			t.Errorf("nothing has changed: %v", result)
		}
		t.Logf("%s of 10,000 unchanged files took %v", command, time.Since(began))
	}
	l.expect(64, "snapshot.maxSize", `dispatch submit job.yaml --set snapshot.maxSize=10K`)
}
