package supervisor_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// ownSection is the checkpoint section of a job that runs standin with no launcher.
func ownSection(more string) string {
	return "checkpoint: {root: out, framework: generic, complete: [done], " + more + "}\n"
}

func TestOwnCheckpointSectionOnFakeSlurm(t *testing.T) {
	t.Parallel()
	fake.play(t, checkpointCases, func(*testing.T) {})
}

func (s *scene) resumedFrom(step int) {
	s.t.Helper()
	if final := s.Final("out"); final.ResumedFrom != step || final.Digest != cluster.Digest(20) {
		s.t.Errorf("it ended with %+v, and should have resumed from step %d:\n%s", final, step, s.log())
	}
}

// warns checks that the texts are among the warnings wherever a user looks.
func (s *scene) warns(texts ...string) {
	s.t.Helper()
	s.contains("the JSON", strings.Join(s.unit().Warnings, "\n"), texts...)
	for _, view := range []string{"status", "why"} {
		s.contains(view, s.Run("dispatch", view, s.run).Stdout, texts...)
	}
}

var checkpointCases = []faultCase{
	{name: "a plain command is killed in a save", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + "command: [srun, standin, --dir, out, --crash-in-save, 0@15]")
		s.ends(0, status.Succeeded, "worker-failed", "succeeded")
		s.resumedFrom(10)
		s.contains("the log", s.log(), "skipped "+s.Path("out/checkpoint-15"), "resuming from "+s.Path("out/checkpoint-10"))
		s.contains("status", s.MustRun("dispatch", "status", s.run), "checkpoint-20")
	}},
	{name: "a plain command meets its time limit", play: func(s *scene) {
		s.submit(ownSection("") + "resources: {time: 1h}\nsignal: {grace: 5s}\n" +
			`command: standin --dir out --wait 12:go --save-on TERM --resume "$DISPATCH_RESUME"`)
		old := s.protected(0)
		if second := s.Run("dispatch", "submit", "job.yaml"); second.Code != 64 || !strings.Contains(second.Stderr, "is in use by") {
			s.t.Errorf("a second run on the root gave %+v", second)
		}
		s.CutLimit(old.Job, time.Now().Add(10*time.Second))
		s.successor(old)
		s.plainResumed("time-limit")
	}},
	{name: "steps fall back from a save that does not load", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + `recovery: {outageWait: 0s}
steps:
  - {name: train, command: 'standin --dir out --crash 0@12 --unloadable 10 "$@"'}
  - {name: list, command: [launch, publish, list]}`)
		s.ends(0, status.Succeeded, "worker-failed", "worker-failed", "worker-failed", "succeeded")
		s.resumedFrom(5)
		s.contains("the log", s.log(), s.Path("out/checkpoint-20")+"  ")
	}},
	{name: "a later step's failure is not blamed on the save", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + `recovery: {outageWait: 0s}
steps:
  - {name: train, command: 'standin --dir out "$@"'}
  - {name: score, command: 'echo >>tries; [ $(wc -l <tries) = 4 ]'}`)
		s.ends(0, status.Succeeded, "worker-failed", "worker-failed", "worker-failed", "succeeded")
		if strings.Contains(s.log(), "falling back") {
			s.t.Error(s.log())
		}
	}},
	{name: "a program that finds its own save is kept from a torn one", play: func(s *scene) {
		s.WriteFile("train.sh", `#!/bin/bash
last=$(ls -d out/checkpoint-* 2>/dev/null | sort -V | tail -n 1)
exec standin --dir out --crash-in-save 0@15 ${last:+--resume "$last"}`)
		s.submit(ownSection("") + "command: [./train.sh]")
		s.contains("the message", s.ends(64, status.Failed, "worker-failed", "bad-config").Message,
			s.Path("out/checkpoint-15")+" is torn (done is missing)", "goes on from checkpoint-10")
		s.MustRun("mv", "out/checkpoint-15", "torn")
		s.MustRun("dispatch", "retry", s.run)
		s.ends(0, status.Succeeded, "worker-failed", "bad-config", "succeeded")
		s.resumedFrom(10)
	}},
	{name: "another command meets a finished run's root", play: func(s *scene) {
		const launched = "launch: {train: {command: [standin, --dir, out, --step-time, %s]}}\n"
		s.submit(ownSection("resumeFlag: --resume") + fmt.Sprintf(launched, "1ms"))
		s.ends(0, status.Succeeded, "succeeded")
		first := s.run
		// The same command is no other for having lost its launcher.
		s.WriteFile("same.yaml", ownSection("onMismatch: refuse")+"command: standin --dir out --step-time 1ms")
		s.MustRun("dispatch", "submit", "--dry-run", "same.yaml")

		both := first + "-0 ran `standin --dir out --step-time 1ms`, and this job runs `standin --dir out --step-time 2ms`"
		for _, job := range []string{fmt.Sprintf(launched, "2ms"), "command: [standin, --dir, out, --step-time, 2ms]"} {
			s.submit(ownSection("resumeFlag: --resume") + job)
			s.ends(0, status.Succeeded, "succeeded")
			s.warns(both)
			if refused := s.Run("dispatch", "submit", "job.yaml", "--set", "checkpoint.onMismatch=refuse"); refused.Code != 64 || !strings.Contains(refused.Stderr, both) {
				s.t.Errorf("with refuse, submit gave %+v", refused)
			}
		}
		// Submit cannot know this root, so the job must refuse it.
		s.submit("env: {OUT: out}\ncheckpoint: {root: '{{env.OUT}}', framework: generic, complete: [done], onMismatch: refuse}\ncommand: [touch, started]")
		s.contains("the message", s.ends(64, status.Failed, "bad-config").Message, "this job runs `touch started`")
		if s.Exists("started") {
			s.t.Error("the command ran")
		}
	}},
	{name: "a root is named after the run", play: func(s *scene) {
		s.submit("checkpoint: {root: 'runs/{{unit}}', framework: generic, complete: [done]}\ncommand: standin --dir runs/{{unit}} --steps 5")
		s.ends(0, status.Succeeded, "succeeded")
		s.contains("submit", s.Run("dispatch", "submit", "--dry-run", "job.yaml", "--set", "resources.mem=100M").Stderr,
			"warning: this run starts from zero", s.Path("runs/"+s.run+"-0/checkpoint-5"), "dispatch retry "+s.run)
		if other := s.Run("dispatch", "submit", "--dry-run", "job.yaml", "--", "--seed", "2"); strings.Contains(other.Stderr, "from zero") {
			s.t.Errorf("another experiment is warned: %s", other.Stderr)
		}
	}},
	{name: "a root is named after the Slurm job", play: func(s *scene) {
		s.submit(`checkpoint: {root: 'out/{{env.SLURM_JOB_ID}}', framework: generic, complete: [done]}
recovery: {doneFile: finished}
command: standin --dir out/$SLURM_JOB_ID --steps 5 --resume "$DISPATCH_RESUME"; mkdir once || touch finished`)
		s.ends(0, status.Succeeded, "unfinished", "succeeded")
		s.warns("a restart began from zero", "/checkpoint-5, but checkpoint.root is now")
	}},
	{name: "a program makes a new folder at each start", play: func(s *scene) {
		s.submit(ownSection("resumeFlag: --resume") + `command: standin --dir out/$(date +%s%N) --steps 5 "$@"; ! mkdir once`)
		s.ends(0, status.Succeeded, "worker-failed", "succeeded")
		s.warns("a restart began from zero", "/checkpoint-5, which is not taken for a save")
		var report struct {
			Stages []struct {
				Units []struct{ Timeline []struct{ Kind string } }
			}
		}
		text := s.MustRun("dispatch", "report", s.run, "--json")
		if err := json.Unmarshal([]byte(text), &report); err != nil {
			s.t.Fatal(err)
		}
		if before, after, lost := strings.Cut(fmt.Sprint(report), "{lost}"); !lost || strings.Contains(before, "{work}") || !strings.Contains(after, "{work}") {
			s.t.Errorf("only the second attempt should count as work: %v", report)
		}
	}},
	{name: "a step beside the launcher lists the saves", play: func(s *scene) {
		s.submit(ownSection("") + "launch: {train: {command: [standin, --steps, 5]}}\nsteps: [{command: [launch, train]}, {command: cd / && launch publish list}]")
		s.ends(0, status.Succeeded, "succeeded")
		s.contains("the log", s.log(), s.Path("out/checkpoint-5")+"  published")
	}},
}
