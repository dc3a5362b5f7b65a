package steering

import "strings"

func pauseAndResume(s scene) {
	run := s.submit("stages:\n  - name: train" + strings.ReplaceAll(training, "\n", "\n    ") + "\n  - {name: eval, needs: [train], command: 'echo eval >>notes'}")
	s.WaitForWorker("out", 0, 7)
	s.dispatch(64, "is not paused", "resume", run)
	wait := s.Command("dispatch", "wait", run)
	s.same("the start of wait", nil, wait.Start())

	// It says "pausing" or "paused", since the supervisor may have acted on the marker before the command looks again.
	s.dispatch(0, "'dispatch resume "+run+"'", "pause", run, "--stage", "train")
	s.AssertClean()
	s.same("states", "paused paused", s.states(run))
	s.same("the run is done", false, s.state(run).Done)
	s.dispatch(0, "paused with dispatch pause", "why", run)
	s.Run("dispatch", "clean", run)
	s.dispatch(64, "dispatch resume", "retry", run)
	s.dispatch(64, "which is paused too", "resume", run, "--stage", "eval")

	s.dispatch(0, "queued Slurm job", "resume", run, "--stage", "train", "--set", "stages.train.vars.lr=second")
	s.finishTraining(run)
	s.same("the end of wait", nil, wait.Wait())
	s.same("what ran", []string{"setup first", "setup second", "eval"}, s.notes())
	s.same("reasons", "paused succeeded", s.reasons(run))
	s.same("the step that it resumed from", 7, s.Final("out").ResumedFrom)
}

func pauseDuringSlowSave(s scene) {
	run := s.submit(`
signal: {grace: 10m}
command: |
  trap 'until [ -e saved ]; do sleep 0.05; done; exit 75' TERM
  echo started >>notes
  while :; do sleep 0.05 || true; done`)
	s.WaitForText("notes", "started")
	s.dispatch(0, "pausing "+run+": it saves, and gives its allocation up", "pause", run)
	s.WriteFile("saved", "")
	s.AssertClean()
	s.same("states", "paused", s.states(run))
}

func pauseSweep(s scene) {
	job := `{sweep: {i: [0, 1, 2]}, sbatch: [--hold], command: 'echo {{i}} >>notes', checkpoint: {root: "out{{i}}", framework: hf}}`
	run := s.submit(job)
	s.dispatch(0, "paused 2 units", "pause", run, "--point", "1-2")
	s.same("states", "pending paused paused", s.states(run))
	s.dispatch(0, "0/3: 2 paused, 1 pending", "status")
	for _, view := range []string{"status", "why", "logs", "report"} {
		s.dispatch(0, "", view, run)
	}
	s.MustRun("scontrol", "release", s.unit(run).SlurmJob)
	s.dispatch(0, "", "wait", run, "--point", "0")
	s.AssertClean()
	s.dispatch(64, run, "submit", "job.yaml") // its checkpoint root is still taken

	s.dispatch(0, "cancelled", "cancel", run, "--point", "2")
	s.dispatch(0, "", "resume", run)
	s.MustRun("scontrol", "release", s.state(run).Units[1].SlurmJob) // it has yet to start, so --hold still applies
	s.dispatch(75, "", "wait", run)
	s.same("states", "succeeded succeeded cancelled", s.states(run))
	s.same("what ran", []string{"0", "1"}, s.notes())
}
