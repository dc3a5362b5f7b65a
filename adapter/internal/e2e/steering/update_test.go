package steering

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func updateQueued(s scene) {
	run := s.submit(`{vars: {a: old, b: old}, resources: {time: 10m, mem: 100M}, sbatch: [--hold],
command: 'echo {{a}} {{b}} $SLURM_MEM_PER_NODE $SLURM_JOB_NUM_NODES "$@" >>notes'}`, "--set", "vars.b=given", "--", "an argument")
	first := s.unit(run).SlurmJob
	s.WriteFile("job.yaml", "this edit must not reach the run")

	s.dispatch(64, `did you mean "time"`, "update", run, "--set", "resources.tiem=1h")
	s.dispatch(64, "nothing was changed", "update", run, "--set", "vars.a=refused", "--set", "resources.partition=nowhere")
	s.dispatch(64, "sweep cannot change", "update", run, "--set", "sweep.i=[1,2]")
	s.dispatch(0, "nothing to change", "update", run, "--set", "vars.a=old")
	s.dispatch(64, "nothing to restart", "restart", run)
	s.same("changes", 0, len(s.state(run).Changes))

	s.dispatch(0, "keeps its place", "update", run, "--set", "resources.time=20m", "--set", "resources.mem=200M", "--set", "vars.a=$(new)")
	s.same("the job and its limit", first+" 20:00", s.unit(run).SlurmJob+" "+s.JobField(first, "TimeLimit"))
	s.MustRun("scontrol", "release", first)
	s.dispatch(0, "", "wait", run)
	s.same("what it saw", []string{"$(new) given 200 1 an argument"}, s.notes())
	s.dispatch(0, "update --set resources.time=20m --set resources.mem=200M --set 'vars.a=$(new)'", "status", run)
	s.same("what it was given", []string{"an argument", "vars.b=given"}, append(s.state(run).Args, s.state(run).Sets...))
	s.dispatch(64, "has ended", "update", run, "--set", "vars.a=late")

	run = s.submit(`stages: [{name: a, sbatch: [--hold], command: 'echo $SLURM_JOB_NUM_NODES >notes'}, {name: b, needs: [a], command: 'echo b >>notes'}]`)
	first = s.unit(run).SlurmJob
	s.dispatch(0, "loses its place", "update", run, "--stage", "a", "--set", "resources.nodes=2")
	second := s.unit(run).SlurmJob
	s.same("the jobs", "CANCELLED JobHeldUser", s.JobState(first)+" "+s.JobField(second, "Reason"))
	s.MustRun("scontrol", "release", second)
	s.dispatch(0, "", "wait", run)
	s.same("what it saw", []string{"2", "b"}, s.notes())
	s.AssertClean()
	s.MustRun("dispatch", "clean", run)
	s.same("the run's folder exists", false, s.Exists(".dispatch/runs/"+run))
}

func updateRunning(s scene) {
	run := s.submit(training + "resources: {time: 10m, partition: scavenge}\nrecovery: {maxJobs: 1}")
	s.awaitGate(run, 1)
	s.dispatch(0, "is running", "update", run, "--set", "recovery.maxJobs=3")
	standby := s.awaitStandby(run, "")
	s.dispatch(0, "from its next Slurm job", "update", run, "--set", "resources.time=30m")
	s.same("the standby's limit", "30:00", s.JobField(standby, "TimeLimit"))
	s.dispatch(0, "", "update", run, "--set", "resources.cpusPerTask=2", "--set", "vars.lr=second")
	replacement := s.awaitStandby(run, standby)
	s.WaitForState(standby, "CANCELLED")
	s.dispatch(64, "needs a new allocation", "restart", run)

	s.Preempt(s.unit(run).SlurmJob)
	s.awaitGate(run, 2)
	s.same("the second job", replacement, s.unit(run).SlurmJob)
	s.same("the limit of the third", "30:00", s.JobField(s.awaitStandby(run, ""), "TimeLimit"))
	s.finishTraining(run)
	s.same("setups", []string{"setup first", "setup second"}, s.notes())
	s.same("reasons", "preempted succeeded", s.reasons(run))
}

func carryOver(s scene) {
	run := s.submit(training + "resources: {time: 10m, mem: 100M}\nsbatch: [--hold]")
	first := s.unit(run).SlurmJob
	s.MustRun("scontrol", "update", "JobId="+first, "TimeLimit=25", "Partition=scavenge", "MinMemoryNode=300")
	s.MustRun("scontrol", "release", first)
	terms := func(job string) string {
		return s.JobField(job, "TimeLimit") + " " + s.JobField(job, "Partition") + " " + s.JobField(job, "MinMemory")
	}
	s.awaitGate(run, 1)
	s.same("the standby", "25:00 scavenge 300M", terms(s.awaitStandby(run, "")))
	s.Eventually("status names the terms", func() bool { return strings.Contains(s.MustRun("dispatch", "status", run), "scontrol update") })
	s.dispatch(0, "--time=25, from scontrol update", "status", run)

	s.dispatch(0, "", "update", run, "--set", "resources.time=40m")
	s.Preempt(first)
	s.awaitGate(run, 2)
	s.same("the next standby", "40:00 scavenge 300M", terms(s.awaitStandby(run, "")))

	s.dispatch(0, "", "pause", run)
	s.dispatch(0, "", "resume", run)
	s.same("the resumed job", "40:00 scavenge 300M", terms(s.unit(run).SlurmJob))
	s.finishTraining(run)
}

func retryOnePoint(s scene) {
	run := s.submit(`{sweep: {i: [0, 1, 2]}, resources: {mem: 100M}, recovery: {retries: 0},
command: 'echo $DISPATCH_UNIT $SLURM_MEM_PER_NODE >>notes; [[ {{i}} == 0 ]] || (( SLURM_MEM_PER_NODE > 100 * {{i}} ))'}`)
	s.dispatch(1, "", "wait", run)
	s.WriteFile("notes", "")
	s.dispatch(1, "", "retry", run, "--point", "2", "--set", "resources.mem=200M", "--wait")
	s.dispatch(1, "", "retry", run, "--point", "1", "--set", "resources.mem=150M", "--set", "command=false", "--wait")
	s.dispatch(0, "", "retry", run, "--set", `command=echo $DISPATCH_UNIT $SLURM_MEM_PER_NODE again >>notes`, "--wait")
	s.same("what ran", []string{run + "-1 150 again", run + "-2 200", run + "-2 200 again"}, slices.Sorted(slices.Values(s.notes())))
}

func TestTwoUpdatesAtOnceBothHold(t *testing.T) {
	t.Parallel()
	s := scene{cluster.Fake(t, cluster.Options{Nodes: 1}), t}
	run := s.submit(`{vars: {a: 0, b: 0, c: 0}, sbatch: [--hold], command: 'echo {{a}}{{b}}{{c}} >notes'}`)
	var commands []*exec.Cmd
	for _, name := range []string{"a", "b", "c"} {
		commands = append(commands, s.Command("dispatch", "update", run, "--set", "vars."+name+"=1"))
		s.same("the start", nil, commands[len(commands)-1].Start())
	}
	for _, command := range commands {
		s.same("the update", nil, command.Wait())
	}
	s.MustRun("scontrol", "release", s.unit(run).SlurmJob)
	s.dispatch(0, "", "wait", run)
	s.same("what it saw", []string{"111"}, s.notes())
}

func TestWhileTheControllerIsAwayOnlyPauseWorks(t *testing.T) {
	t.Parallel()
	s := scene{cluster.Fake(t, cluster.Options{Nodes: 1}), t}
	run := s.submit(training)
	s.awaitGate(run, 1)
	s.awaitStandby(run, "")
	s.StopController()
	s.dispatch(69, "", "update", run, "--set", "vars.lr=second")
	s.dispatch(69, "is marked as paused", "pause", run)
	s.WaitForText("out/checkpoint-7/done", "done")
	s.StartController()
	s.dispatch(0, "", "resume", run)
	s.finishTraining(run)
	s.same("setups", []string{"setup first", "setup first"}, s.notes())
	s.AssertClean()
}

func TestARunOfAnEarlierReleaseIsRefused(t *testing.T) {
	t.Parallel()
	s := scene{cluster.Fake(t, cluster.Options{Nodes: 1}), t}
	run := s.submit(`{sbatch: [--hold], command: "true"}`)
	path := ".dispatch/runs/" + run + "/run.json"
	s.WriteFile(path, strings.Replace(s.ReadFile(path), `"requests"`, `"unknown"`, 1))
	for _, command := range [][]string{{"update", "--set", "env.A=b"}, {"retry", "--set", "env.A=b"}, {"restart"}, {"pause"}, {"resume"}} {
		s.dispatch(64, "submitted by an earlier dispatch", append(command, run)...)
	}
	s.same("its state", "pending", s.states(run))
}
