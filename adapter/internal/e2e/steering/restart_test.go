package steering

import "strings"

func restart(s scene) {
	s.WriteFile("code", "first")
	commit := func() {
		if s.IsReal() { // the fake's PATH has no git
			s.MustRun("bash", "-c", "git init -q && git add code && git -c user.name=u -c user.email=u@localhost commit -qm edit")
		}
	}
	commit()
	run := s.submit(training + "resources: {nodes: 2}\nrecovery: {retries: 0}")
	s.awaitGate(run, 1)
	job := s.unit(run).SlurmJob
	s.dispatch(0, "same allocation", "restart", run)
	s.awaitGate(run, 2)
	s.same("setups", []string{"setup first"}, s.notes())

	s.dispatch(0, "", "restart", run, "--set", "vars.lr=second", "--set", "launch.train.command.1=--misspelt")
	s.WaitForText(".dispatch/runs/"+run+"/output.log", "holding the allocation for 5m0s")
	s.dispatch(0, "", "restart", run, "--set", "launch.train.command.1=--dir", "--set", "setup=exit 3")
	s.Eventually("setup has failed", func() bool { return strings.Count(s.output(run), "holding the allocation") == 2 })
	s.WriteFile("code", "second")
	commit()
	s.dispatch(0, "", "restart", run, "--set", "setup=echo setup $LR again >>~/notes")
	s.finishTraining(run)

	s.same("setups", []string{"setup first", "setup second", "setup second again"}, s.notes())
	s.same("reasons", "restarted restarted worker-failed succeeded", s.reasons(run))
	for _, attempt := range s.unit(run).Attempts[2:] {
		s.same("the job and the save", job+" "+s.Path("out/checkpoint-8"), attempt.SlurmJob+" "+attempt.ResumedFrom)
	}
	if s.IsReal() {
		s.dispatch(0, "with other code: workdir has moved from commit", "why", run)
	}
}

// The program finds its own state, in a folder that only the first snapshot has.
func restartWithSnapshot(s scene) {
	program := func(version string) {
		s.WriteFile("project/p.sh", `mkdir -p state; [[ -e state/log ]] && rm state/lock || touch state/lock
echo `+version+` >>state/log; echo $(<state/log) >>~/notes
until [[ -e ~/go ]]; do sleep 0.05; done`)
	}
	program("one")
	run := s.submit(`{workdir: project, snapshot: true, signal: {name: TERM, grace: 1s}, stages: [{name: train, command: [bash, p.sh]}, {name: eval, needs: [train], command: 'cp state/log evaluated'}]}`)
	s.WaitForText("notes", "one\n")
	program("two")
	s.dispatch(0, "taking a snapshot", "restart", run)
	program("three")
	s.WaitForText("notes", "one two\n")
	s.WriteFile("go", "")
	s.dispatch(0, "", "wait", run)
	s.same("workdir's outputs", "one\ntwo\none\ntwo\n", s.ReadFile("project/state/log")+s.ReadFile("project/evaluated"))
	s.same("the new snapshot's state", "log", s.MustRun("bash", "-c", "find .dispatch/runs/*/code-* -path '*/state/*' -printf '%f\\n'"))
	s.dispatch(0, "restart, with a new snapshot", "status", run)
	s.same("a warning", false, strings.Contains(s.output(run), "warning"))
	s.AssertClean()
	s.MustRun("dispatch", "clean", run)
	s.same("the run's folder exists", false, s.Exists(".dispatch/runs/"+run))
}

// Teardown belongs to the setup that has passed, and not to one that a restart has brought and that has failed.
func restartWithFailingSetup(s scene) {
	run := s.submit(`{setup: CACHE=kept, teardown: 'echo "teardown of $CACHE" >>notes', command: 'echo started >notes; exec sleep 999'}`)
	s.WaitForText("notes", "started")
	s.dispatch(0, "", "restart", run, "--set", "setup=exit 3")
	s.WaitForText(".dispatch/runs/"+run+"/output.log", "holding the allocation")
	s.dispatch(0, "", "pause", run)
	s.WaitForText("notes", "teardown of kept")
}
