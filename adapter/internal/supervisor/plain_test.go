package supervisor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// selfResuming finds its own newest save, as a program without the launcher does.
const selfResuming = `#!/bin/bash
last=$(ls -d out/checkpoint-*/done 2>/dev/null | sort -V | tail -n 1)
exec standin --dir out --wait 12:go --save-on "$1" --save-every 0 ${last:+--resume "${last%/done}"}
`

// everyNode runs until the file go exists, as one independent trainer a node.
const everyNode = `command: srun --ntasks-per-node=1 --kill-on-bad-exit=1 standin --dir out --save-every 0 --wait 12:go`

func (s *scene) plainResumed(reason string) {
	s.t.Helper()
	s.ends(0, status.Succeeded, reason, "succeeded")
	if final := s.Final("out"); final.ResumedFrom != 12 || final.Digest != cluster.Digest(20) || strings.Contains(s.log(), "got 2 signals") {
		s.t.Errorf("it ended with %+v:\n%s", final, s.log())
	}
	s.AssertNoOverlap("out")
}

// squeueThrough puts bash text in front of every call of squeue, which it knows as $real.
func (s *scene) squeueThrough(text string) {
	s.t.Helper()
	real := s.Path("real/squeue")
	s.MustRun("bash", "-c", `mkdir real && ln -s "$(readlink -f "$(type -P squeue)")" real/squeue`)
	wrapper := s.WriteFile("squeue.sh", "#!/bin/bash\nreal="+real+"\ncd\n"+text+"\nexec \"$real\" \"$@\"\n")
	path := filepath.Join(s.Bin(), "squeue")
	if !s.IsReal() {
		path = s.MustRun("bash", "-c", "type -P squeue")
		os.Remove(path)
	}
	if err := os.Symlink(wrapper, path); err != nil {
		s.t.Fatal(err)
	}
}

func plainCases() []faultCase {
	var cases []faultCase
	forms := map[string]string{
		"argv": "[./train.sh, SIGNAL]", "a pipe": "./train.sh SIGNAL | tee -a copy; echo after", "srun": "[srun, ./train.sh, SIGNAL]",
		"a script": `[bash, -o, pipefail, -ec, "./train.sh SIGNAL | cut -c1-200; echo copied"]`,
	}
	for form, command := range forms {
		cases = append(cases, faultCase{name: "time limit of a plain command in " + form, play: func(s *scene) {
			s.WriteFile("train.sh", selfResuming)
			s.submit("resources: {time: 1h}\nrecovery: {maxJobs: 2}\nsignal: {name: USR1, grace: 5s}\ncommand: " + strings.ReplaceAll(command, "SIGNAL", "USR1"))
			old := s.protected(0)
			s.CutLimit(old.Job, time.Now().Add(10*time.Second))
			s.successor(old)
			s.plainResumed("time-limit")
			if strings.Count(s.log(), "after\n") > 1 {
				s.t.Errorf("the shell went on after the signal:\n%s", s.log())
			}
			if script := form == "a script"; strings.Contains(s.log(), "bash has no trap for SIGUSR1") != script || (strings.Count(s.log(), "copied\n") == 2) != script {
				s.t.Errorf("only a script goes on, and with a warning:\n%s", s.log())
			}
		}})
	}
	for _, c := range []struct {
		form, tracker string
		grace         time.Duration
	}{{"argv", "cgroup", 0}, {"a pipe", "cgroup", 60}, {"srun", "cgroup", 60}, {"argv", "linuxproc", 0}, {"srun", "pgid", 60}} {
		cases = append(cases, faultCase{
			fmt.Sprintf("preemption of a plain command in %s under %s with GraceTime %d", c.form, c.tracker, c.grace),
			func(w world) cluster.Options {
				return cluster.Options{Proctrack: c.tracker, GraceTime: c.grace * w.second}
			},
			func(s *scene) {
				s.WriteFile("train.sh", selfResuming)
				s.submit("resources: {partition: scavenge}\nrecovery: {maxJobs: 2}\ncommand: " + strings.ReplaceAll(forms[c.form], "SIGNAL", "TERM"))
				old := s.protected(0)
				s.preemptWatched(old.Job)
				s.successor(old)
				s.plainResumed("preempted")
			},
		})
	}
	for _, spares := range []int{0, 1} {
		cases = append(cases, faultCase{fmt.Sprintf("a plain command loses a node, with %d spares", spares), slowToNotice, func(s *scene) {
			s.submit(fmt.Sprintf("resources: {nodes: 2}\nrecovery: {maxJobs: 2, retries: 1, spareNodes: %d, %s}\n%s", spares, s.w.lease, everyNode))
			old := s.protected(0)
			s.Eventually("both nodes work", func() bool { return len(s.Workers("out")) == 2 })
			s.WaitForWatcher(s.run, "node2", 1)
			crashed := time.Now()
			s.Crash("node2")
			s.within("workers ran again", crashed, s.successor(old).Start, 45*time.Second)
			attempts := s.ends(0, status.Succeeded, "node-lost", "succeeded").Attempts
			if workers := s.Workers("out"); len(workers) != 4 || slices.ContainsFunc(workers[2:], func(w cluster.Worker) bool { return w.Node == "node2" }) ||
				(attempts[0].SlurmJob == attempts[1].SlurmJob) != (spares == 1) {
				s.t.Errorf("the workers were %+v", workers)
			}
			s.AssertNoOverlap("out")
			s.Boot("node2")
		}})
	}
	for _, node := range []string{"node1", "node2"} {
		cases = append(cases, faultCase{"a plain command loses " + node + " after an update has given it a standby", slowToNotice, func(s *scene) {
			s.submit(fmt.Sprintf("resources: {nodes: 2}\nrecovery: {maxJobs: 1, retries: 1, %s}\n%s", s.w.lease, everyNode))
			s.Eventually("both nodes work", func() bool { return len(s.Workers("out")) == 2 })
			s.MustRun("dispatch", "update", s.run, "--set", "recovery.maxJobs=2")
			old := s.protected(0)
			s.guardedBy("node2")
			crashed := time.Now()
			s.Crash(node)
			s.within("workers ran again", crashed, s.successor(old).Start, 45*time.Second)
			s.ends(0, status.Succeeded, "node-lost", "succeeded")
			s.AssertNoOverlap("out")
			s.Boot(node)
		}})
	}
	return append(cases,
		faultCase{name: "a plain command hangs, and leaves a daemon", play: func(s *scene) {
			s.submit("recovery: {retries: 1, hangTimeout: 8s}\ncommand: (setsid sleep 600 &); standin --dir out --hang 0@3")
			s.ends(0, status.Succeeded, "hung", "succeeded")
		}},
		faultCase{name: "a program that is being rebuilt is tried again", play: func(s *scene) {
			rebuild, err := os.OpenFile(s.WriteFile("program", "#!/bin/sh\n"), os.O_WRONLY, 0)
			if err != nil {
				s.t.Fatal(err)
			}
			defer rebuild.Close()
			s.submit("recovery: {retries: 1}\ncommand: [./program]")
			s.contains("the message", s.ends(126, status.Failed, "worker-failed", "worker-failed").Message, "text file busy")
		}},
		faultCase{name: "exit 0 without the done file", play: func(s *scene) {
			s.submit("recovery: {maxJobs: 3, doneFile: done}\nsetup: echo >> setups\ncommand: echo >> starts; [ $(wc -l < starts) = 1 ] || touch done")
			s.ends(0, status.Succeeded, "unfinished", "succeeded")
			s.MustRun("mkdir", "sub")
			s.submit("workdir: sub\nrecovery: {maxJobs: 2, doneFile: never}\nsetup: echo >> $SLURM_SUBMIT_DIR/setups\ncommand: [true]")
			s.contains("the message", s.ends(75, status.Failed, "unfinished", "unfinished").Message, "never", "maxJobs")
			if setups := len(s.ReadFile("setups")); setups != 4 {
				s.t.Errorf("setup ran %d times in 4 jobs", setups)
			}
		}},
		faultCase{name: "exit 0 after a signal that is not ours", play: func(s *scene) {
			s.WriteFile("train.sh", selfResuming)
			s.submit("recovery: {maxJobs: 2, retries: 1}\ncommand: [srun, ./train.sh, TERM]")
			old := s.protected(0)
			s.WaitForWatcher(s.run, old.Node, 1)
			s.MustRun("scancel", "--signal=TERM", old.Job)
			s.successor(old)
			s.plainResumed("interrupted")
		}},
		faultCase{name: "a done file that proves nothing", play: func(s *scene) {
			s.WriteFile("train.sh", selfResuming)
			for _, command := range []string{"[srun, ./train.sh, TERM]", "srun ./train.sh TERM; touch done"} {
				s.MustRun("rm", "-rf", "out", "out.standin", "go")
				s.WriteFile("done", "")
				s.submit("recovery: {maxJobs: 2, retries: 1, doneFile: done}\ncommand: " + command)
				old := s.protected(0)
				s.WaitForWatcher(s.run, old.Node, 1)
				s.MustRun("scancel", "--signal=TERM", old.Job)
				s.successor(old)
				s.plainResumed("interrupted")
				s.contains("the output", s.log(), "done (recovery.doneFile) exists already")
				s.AssertClean()
			}
		}},
		faultCase{"steps stay apart beside a spare, so a loss ends the job", slowToNotice, func(s *scene) {
			s.WriteFile("p.sh", "#!/bin/bash\necho $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES >>gpus; [ $SLURM_JOB_ID != 1 ] || exec sleep 600")
			s.submit(`resources: {nodes: 2, gres: "gpu:a100:2", ntasksPerNode: 2}
recovery: {spareNodes: 1, maxJobs: 2, retries: 1, ` + s.w.lease + `}
command: for i in 1 2; do srun --exclusive -N2 -n2 -c1 --gres=gpu:a100:1 --mem=0 ./p.sh & done; wait`)
			s.Eventually("both steps run", func() bool { return strings.Count(s.ReadFile("gpus"), "\n") == 4 })
			s.contains("the GPUs", s.ReadFile("gpus"), "node1:0", "node1:1", "node2:0", "node2:1")
			s.WaitForWatcher(s.run, "node2", 1)
			s.Crash("node2")
			if attempts := s.ends(0, status.Succeeded, "node-lost", "succeeded").Attempts; attempts[0].SlurmJob == attempts[1].SlurmJob {
				s.t.Error("the job went on")
			}
			s.Boot("node2")
		}},
		faultCase{name: "a restart beside a spare needs no room on the disk", play: func(s *scene) {
			s.submit(`recovery: {spareNodes: 1, retries: 1}
command: if mkdir first; then touch "$DISPATCH_RUN_DIR/units/job.0/attempt-2"; exit 1; fi; srun printenv SLURMD_NODENAME >ran`)
			s.ends(0, status.Succeeded, "worker-failed", "succeeded")
			if ran := s.ReadFile("ran"); ran != "node1\n" {
				s.t.Errorf("srun ran on %q", ran)
			}
		}},
		faultCase{name: "a unit is not done before its teardown", play: func(s *scene) {
			s.submit("command: [false]\nteardown: echo in teardown; sleep 600")
			s.WaitForText(s.logPath(), "in teardown")
			if unit := s.unit(); unit.Done || s.Run("dispatch", "retry", s.run).Code != 64 {
				s.t.Errorf("in its teardown the unit is %+v", unit.Outcome)
			}
			s.contains("cancel", s.Run("dispatch", "cancel", s.run).Stderr, "cancelled "+s.run)
		}},
		faultCase{name: "squeue fails as the job ends", play: func(s *scene) {
			s.WriteFile("train.sh", selfResuming)
			s.squeueThrough(`[ -e mute ] && [ -n "$SLURM_JOB_ID" ] && grep -qx "$SLURM_JOB_ID" mute && echo "Socket timed out" >&2 && exit 1`)
			s.submit("resources: {partition: scavenge}\nrecovery: {maxJobs: 2}\ncommand: [./train.sh, TERM]")
			old := s.protected(0)
			s.WriteFile("mute", old.Job+"\n")
			s.Preempt(old.Job)
			s.successor(old)
			s.plainResumed("preempted")
			s.contains("the first job's record", s.ReadFile(".dispatch/runs/"+s.run+"/units/job.0/job-1.1/job.json"), "Slurm did not say why")
		}},
		faultCase{name: "squeue fails as the job ends in its setup", play: func(s *scene) {
			s.squeueThrough(`[ "$SLURM_JOB_ID" = 1 ] && echo "Socket timed out" >&2 && exit 1`)
			s.submit("resources: {partition: scavenge}\nrecovery: {maxJobs: 2}\nsetup: if mkdir first; then echo ready; sleep 600; fi\ncommand: [true]")
			s.WaitForText(s.logPath(), "ready")
			s.standby()
			s.Preempt("1")
			s.ends(0, status.Succeeded, "succeeded")
		}},
		faultCase{name: "squeue fails, and TERM reaches setup first", play: func(s *scene) {
			s.preemptWhileSqueueFails("setup: if mkdir first; then kill $$; fi\ncommand: [true]")
			s.ends(0, status.Succeeded, "succeeded")
		}},
		faultCase{name: "squeue fails, and TERM reaches the command first", play: func(s *scene) {
			s.preemptWhileSqueueFails("command: [sh, -c, 'if mkdir first; then kill $$; fi']")
			s.ends(0, status.Succeeded, "preempted", "succeeded")
		}},
		faultCase{name: "the standby is queued while status waits for squeue", play: func(s *scene) {
			// The job starts, and queues its standby, between the listing and the reading of the records.
			s.squeueThrough(`if rmdir slow 2>/dev/null; then
  listing=$("$real" "$@"); scontrol release 1
  until grep -qs '"job": "2"' .dispatch/runs/*/units/*/job-1.1/job.json; do sleep 0.1; done
  echo "$listing"; exit
fi`)
			s.submit("sbatch: [--hold]\nrecovery: {maxJobs: 2, doneFile: done}\ncommand: if [ -e first ]; then touch done; else echo waiting; until [ -e first ]; do sleep 0.1; done; fi")
			s.MustRun("mkdir", "slow")
			if unit := s.unit(); unit.Unprotected != nil || unit.Done {
				s.t.Errorf("the unit is %+v", unit.Outcome)
			}
			s.WaitForText(s.logPath(), "waiting")
			s.WriteFile("first", "")
			s.ends(0, status.Succeeded, "unfinished", "succeeded")
		}},
		faultCase{name: "srun reports out of memory", play: func(s *scene) {
			s.submit("recovery: {retries: 3, maxJobs: 3}\ncommand: |\n  echo 'srun: error: node1: task 0: Out Of Memory' >&2; exit 125")
			s.ends(125, status.Failed, "out-of-memory")
		}},
		faultCase{"nothing says how the job ended", func(w world) cluster.Options {
			return cluster.Options{SlurmdTimeout: 10 * w.second, MinJobAge: 2 * w.second, NoAccounting: true}
		}, func(s *scene) {
			s.submit("recovery: {maxJobs: 2}\ncommand: echo >> starts; echo ready; exec sleep 600")
			s.WaitForText(s.logPath(), "ready")
			standby, unit := s.standby(), s.running()
			s.MustRun("scontrol", "hold", standby)
			s.Crash(unit.Attempts[0].Nodes[0])
			s.Eventually("Slurm forgets the job", func() bool { return s.JobState(*unit.SlurmJob) == "" })
			s.MustRun("scontrol", "release", standby)
			s.Boot(unit.Attempts[0].Nodes[0])
			s.AssertClean()
			s.ends(1, status.Unknown, "unknown")
		}},
	)
}

// preemptWhileSqueueFails preempts the first job once its work has ended, and it waits to hear why.
func (s *scene) preemptWhileSqueueFails(work string) {
	s.squeueThrough(`[ "$SLURM_JOB_ID" = 1 ] && echo "Socket timed out" >&2 && exit 1`)
	s.submit("resources: {partition: scavenge}\nrecovery: {retries: 0, maxJobs: 2}\n" + work)
	s.WaitForText(s.logPath(), "waiting for Slurm's controller")
	s.standby()
	s.Preempt("1")
}
