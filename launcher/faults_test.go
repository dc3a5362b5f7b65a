//go:build linux

package launcher

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/launcher/link"
)

// daemons is a worker that leaves a child, and an orphan in a session of its own.
const daemons = `sleep 1000 & (setsid sleep 1000 & echo $! > daemon$RANK); echo $$ > pid$RANK; `

func TestTheFirstFailureStopsAllAndIsReportedLast(t *testing.T) {
	r := prepare(t, `train: {procsPerNode: 2, command: '`+daemons+
		`[ $RANK = 3 ] || wait; until [ -s pid0 ]; do sleep 0.01; done; (echo boom; exit 42) | cat; echo teardown'}`).supervise(link.Brief{})
	result := r.result(link.WorkerFailed)
	if *result.Rank != 3 || result.Node != "b" || !slices.Equal(result.LastLines, []string{"boom"}) || alive(r.pid("daemon0")) {
		t.Errorf("the result is %+v, and the daemon is alive: %v", result, alive(r.pid("daemon0")))
	}
	if all := r.finish(42); !strings.HasSuffix(all, "| boom\nlaunch: rank 3 on b exited with code 42\n") {
		t.Errorf("the output is:\n%s", all)
	}
}

func TestAPeerThatIsHeardFirstIsNotBlamed(t *testing.T) {
	r := prepare(t, `
train:
  command: |
    if [ $RANK = 0 ]; then
      until [ -e raised ]; do sleep 0.01; done
      echo $$ > pid0; echo 'Traceback (most recent call last):'; echo 'RuntimeError: Connection closed by peer'; exit 1
    fi
    echo 'Traceback (most recent call last):'; echo 'ValueError: boom'; touch raised
    sleep 1000`)
	if all := r.start().finish(1, "rank 1 on b raised an exception", "[1] ValueError: boom"); strings.Contains(all, "peer") {
		t.Errorf("the peer's traceback is in the output:\n%s", all)
	}
}

func TestNothingOutlivesAKill(t *testing.T) {
	for _, victim := range []string{"worker", "agent", "keeper", "coordinator", "supervisor"} {
		t.Run(victim, func(t *testing.T) {
			r := prepare(t, `train: {lease: 10m, command: '`+daemons+`wait'}`).supervise(link.Brief{})
			r.pid("pid0")
			worker, daemon := r.pid("pid1"), r.pid("daemon1")
			switch victim {
			case "supervisor":
				r.link.Close()
				r.finish(75)
			case "coordinator":
				_ = r.cmd.Process.Kill()
				r.finish(-1)
			default:
				_ = syscall.Kill(map[string]int{"worker": worker, "agent": r.parent(worker), "keeper": r.parent(r.parent(worker))}[victim], syscall.SIGKILL)
				if result := r.result(link.WorkerFailed); result.Node != "b" || result.BadNodes != nil || alive(daemon) {
					t.Errorf("the result is %+v, and the daemon is alive: %v", result, alive(daemon))
				}
				r.finish(137)
			}
		})
	}
}

func signalAll(sig syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig)
	}
}

func TestASilentNodeIsLostThoughAPeerFailedFirst(t *testing.T) {
	begun := time.Now()
	r := prepare(t, `train: {lease: 4s, command: 'echo $$ > pid$RANK; exec sleep 1000'}`).supervise(link.Brief{})
	peer, agent := r.pid("pid0"), r.parent(r.pid("pid1"))
	keeper := r.parent(agent)
	silenced := time.Now() // its last beat may be some seconds older
	signalAll(syscall.SIGSTOP, agent, keeper)
	_ = syscall.Kill(peer, syscall.SIGKILL)
	if result := r.result(link.NodeLost); !slices.Equal(result.BadNodes, []string{"b"}) || time.Since(silenced) < 2*time.Second {
		t.Errorf("after %v the result is %+v", time.Since(silenced), result)
	}
	if took := time.Since(begun); took < 5*time.Second {
		t.Errorf("the node was given up after %v, before its lease and the margin could have passed", took)
	}
	signalAll(syscall.SIGCONT, agent, keeper)
	r.finish(75, "lost b")
}

func TestWorkersDieWhenTheLeaseRunsOut(t *testing.T) {
	for _, stopped := range []string{"coordinator", "agent"} {
		t.Run(stopped, func(t *testing.T) {
			r := prepare(t, `train: {lease: 2s, command: '`+daemons+`wait'}`).supervise(link.Brief{})
			r.pid("pid0")
			pid, daemon := map[string]int{"coordinator": r.cmd.Process.Pid, "agent": r.parent(r.pid("pid1"))}[stopped], r.pid("daemon1")
			_ = syscall.Kill(pid, syscall.SIGSTOP)
			r.eventually("the workers have been killed", func() bool { return !alive(daemon) })
			_ = r.cmd.Process.Signal(syscall.SIGCONT)
			if result := r.report(nil).Result; result.ExitCode == 0 || stopped == "coordinator" && result.BadNodes != nil {
				t.Errorf("the result is %+v", result)
			}
			_ = r.cmd.Wait()
		})
	}
}

func TestABriefPauseLosesNoNode(t *testing.T) {
	r := prepare(t, `train: {command: 'echo $$ > pid$RANK; until [ -e finish ]; do sleep 0.01; done'}`).start()
	paused := []int{r.cmd.Process.Pid, r.parent(r.pid("pid1"))}
	signalAll(syscall.SIGSTOP, paused...)
	time.Sleep(1500 * time.Millisecond)
	signalAll(syscall.SIGCONT, paused...)
	r.write("finish", "")
	r.finish(0)
}

func TestAHangIsEndedWithEachRanksLastWords(t *testing.T) {
	r := prepare(t, `train: {hangTimeout: 6s, command: 'echo "at $RANK"; exec sleep 1000'}`).supervise(link.Brief{})
	if ranks := r.result(link.Hung).Ranks; len(ranks) != 2 || ranks[1].LastLine != "at 1" || ranks[1].LastOutput.IsZero() {
		t.Errorf("the ranks are %+v", ranks)
	}
	r.finish(124, "rank 1 on b: last printed")
}

func TestAHangSavesStacks(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Fatal(err)
	}
	for want, spy := range map[string]string{"Fatal Python error: stuck\n": "exit 1", "spied\n": "echo spied"} {
		t.Run(spy, func(t *testing.T) {
			r := prepare(t, `train: {hangTimeout: 6s, command: 'python3 stuck.sh | cat'}`, "NODES=a")
			// A copy of bash stands in for Python and its fault handler.
			if err := exec.Command("cp", bash, r.dir+"/python3").Run(); err != nil {
				t.Fatal(err)
			}
			r.write("stuck.sh", `trap 'echo Fatal Python error: stuck; kill $!; exit' ABRT; sleep 1000 & echo up; wait`)
			r.write("py-spy", "#!/bin/sh\n"+spy)
			r.supervise(link.Brief{Dir: r.dir}).finish(124, "ago: up\n")
			if stacks, _ := os.ReadFile(r.dir + "/stacks-0.txt"); string(stacks) != want {
				t.Errorf("the stacks are %q", stacks)
			}
		})
	}
}

func TestEachWorkerGetsTheSaveSignalOnce(t *testing.T) {
	const direct, piped = `exec "$SELF" saver`, `"$SELF" saver | tee log$RANK; echo went on`
	order := func(r *trial) { _ = r.link.Send(link.Order{Grace: time.Hour}) }
	// As Slurm's linuxproc does it: every process, parents first.
	everyone := func(r *trial) {
		pids := []int{r.cmd.Process.Pid}
		for _, name := range []string{"pid0", "pid1"} {
			shell := r.parent(r.pid(name))
			pids = append(pids, r.parent(r.parent(shell)), r.parent(shell), shell, r.pid(name))
		}
		signalAll(syscall.SIGTERM, pids...)
	}
	for name, test := range map[string]struct {
		command, signal, env, got string
		stop                      func(*trial)
	}{
		"ordered":                    {direct, "TERM", "", "terminated", order},
		"beneath a pipe":             {piped, "USR1", "", "user defined signal 1", order},
		"beneath a cleanup":          {`trap "rm finish" EXIT; "$SELF" saver; sleep 0`, "TERM", "NODES=b", "terminated", order},
		"beneath a relay":            {`trap "kill \$!; wait" TERM; "$SELF" saver & wait`, "TERM", "", "terminated", order},
		"beneath a relay that exits": {`trap "kill \$!" TERM; "$SELF" saver & wait $!; echo went on`, "TERM", "", "terminated", order},
		"beside a helper":            {`RANK=9 "$SELF" saver & until [ -s pid9 ]; do sleep 0.01; done; trap "kill \$!; wait \$!" TERM; "$SELF" saver & wait $!`, "TERM", "NODES=b", "terminated", order},
		"before a filter":            {`"$SELF" saver | { echo >filter$RANK; while read -r line; do echo "$line"; done; }; echo went on`, "TERM", "", "terminated", order},
		"coordinator's TERM":         {direct, "TERM", "TRACKER=all", "terminated", func(r *trial) { signalAll(syscall.SIGTERM, r.cmd.Process.Pid, r.cmd.Process.Pid) }},
		"one task's TERM":            {direct, "USR1", "", "user defined signal 1", func(r *trial) { signalAll(syscall.SIGTERM, r.parent(r.parent(r.pid("pid1")))) }},
		"everyone's TERM":            {`"$SELF" saver; echo went on`, "TERM", "TRACKER=all", "terminated", everyone},
	} {
		t.Run(name, func(t *testing.T) {
			r := prepare(t, "signal: {name: "+test.signal+"}\ntrain: {command: '"+test.command+"'}", test.env).supervise(link.Brief{})
			ranks := []string{"0", "1"}
			if test.env == "NODES=b" {
				ranks = ranks[:1]
			}
			for _, rank := range ranks {
				if r.pid("pid" + rank); strings.Contains(test.command, "filter") {
					r.await("filter" + rank)
				} else if test.command == piped {
					r.eventually("tee runs", func() bool { _, err := os.Stat(r.dir + "/log" + rank); return err == nil })
				}
			}
			test.stop(r)
			r.report(func(p link.Progress) bool { return p.Interrupted })
			var saved []string
			for _, rank := range ranks {
				r.await("saving" + rank)
				saved = append(saved, "rank "+rank+" saved after 1 "+test.got)
			}
			if name == "everyone's TERM" {
				time.Sleep(1500 * time.Millisecond) // for a second signal to show itself
			}
			r.write("finish", "")
			r.result(link.Interrupted)
			if all := r.finish(75, saved...); strings.Contains(all, "went on") {
				t.Errorf("the script went on:\n%s", all)
			}
		})
	}
}

func TestAWorkersEndDoesNotCutTheOthersSave(t *testing.T) {
	r := prepare(t, `train: {procsPerNode: 2, command: 'exec "$SELF" saver'}`, "NODES=a").start()
	r.pid("pid0")
	victim := r.pid("pid1")
	_ = r.cmd.Process.Signal(syscall.SIGINT)
	r.await("saving1")
	_ = syscall.Kill(victim, syscall.SIGKILL)
	time.Sleep(200 * time.Millisecond) // for a wrong kill to show itself
	r.write("finish", "")
	r.finish(75, "rank 0 saved")
}

func TestTheGraceIsAnUpperBound(t *testing.T) {
	for name, shorten := range map[string]func(*trial){
		"later order": func(r *trial) {
			_ = r.link.Send(link.Order{Grace: time.Millisecond})
			_ = r.link.Send(link.Order{Grace: time.Hour})
		},
		"second Ctrl-C": func(r *trial) { _ = r.cmd.Process.Signal(syscall.SIGINT) },
	} {
		t.Run(name, func(t *testing.T) {
			r := prepare(t, "signal: {grace: 1h}\ntrain: {command: 'exec \"$SELF\" saver'}", "NODES=a").supervise(link.Brief{})
			r.pid("pid0")
			_ = r.cmd.Process.Signal(syscall.SIGINT)
			r.await("saving0")
			shorten(r)
			r.finish(75)
		})
	}
}

func TestRanksBeneathAnUnknownLauncherSave(t *testing.T) {
	r := prepare(t, `train: {runner: perNode, command: 'exec find . -maxdepth 0 -exec "$SELF" saver ";"'}`, "NODES=a").start()
	r.pid("pid0")
	_ = r.cmd.Process.Signal(syscall.SIGTERM)
	r.await("saving0")
	r.write("finish", "")
	r.finish(75, "rank 0 saved after 1 terminated")
}

func TestAProgramThatRanBeforeAndIsMissing(t *testing.T) {
	t.Run("everywhere", func(t *testing.T) {
		r := prepare(t, `train: {command: [no-such-program]}`).supervise(link.Brief{Worked: true})
		if result := r.result(link.WorkerFailed); result.BadNodes != nil {
			t.Errorf("the result is %+v", result)
		}
		r.finish(127, "cannot run")
	})
	t.Run("on one node", func(t *testing.T) {
		r := prepare(t, `train: {command: [program]}`)
		r.write("a/program", "#!/bin/sh\nexec sleep 1000")
		if result := r.supervise(link.Brief{Worked: true}).result(link.NodeLost); !slices.Equal(result.BadNodes, []string{"b"}) {
			t.Errorf("the result is %+v", result)
		}
		r.finish(75, `cannot run "program" on b`)
	})
}
