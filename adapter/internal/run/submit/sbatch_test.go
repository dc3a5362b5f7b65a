package submit_test

import (
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestABannerIsNotTheJobID(t *testing.T) {
	u := onFake(t)
	u.Inject("banner", "Welcome! You have used 4711 of\n5000\nhours.")
	run := u.expect(u.submit("command: [true]", "--wait"), 0, "sbatch says: Welcome!", "queued Slurm job 1\n")
	u.equal("the job", u.job(run), "1")
}

func TestLaterCommandsAddressTheClusterThatSbatchNamed(t *testing.T) {
	u := onFake(t)
	u.Inject("cluster", "far")
	run := u.queue(training("out", "--wait 1:never"))
	u.WaitForWorker("out", 1, 1)
	u.standby(run)
	u.equal("the state", string(u.status(run).State), "running")
	u.MustRun("dispatch", "cancel", run)
	u.expect(u.Run("dispatch", "wait", run), 75, "cancelled")
	u.Inject("cluster", "off")
	u.AssertClean()
}

func TestAnUncertainSbatchMakesOneJob(t *testing.T) {
	for _, fault := range []string{"sbatch-timeout", "sbatch-lost"} {
		t.Run(fault, func(t *testing.T) {
			u := onFake(t)
			u.Inject(fault, "1")
			run := u.expect(u.submit("command: echo ran >>count", "--wait"), 0, "queued Slurm job 1\n")
			u.equal("the jobs", u.Jobs("all"), []string{u.job(run)})
			u.equal("the count", u.ReadFile("count"), "ran\n")
		})
	}
}

func TestSitesWrappers(t *testing.T) {
	for name, wrapper := range map[string]string{
		"drops --parsable":     `shift; exec $real "$@"`,
		"swallows the id":      `$real "$@" >/dev/null`,
		"fails after sbatch":   `$real "$@" >/dev/null; echo "cannot update the allocation database" >&2; exit 3`,
		"adds to the comment":  `$real "$1" "$2" "$3,project=7" "${@:4}" >/dev/null`,
		"is killed on its way": `$real "$@" >/dev/null; kill -KILL $$`,
	} {
		t.Run(name, func(t *testing.T) {
			u := onFake(t)
			u.wrap("sbatch", wrapper)
			u.wrap("scontrol", `echo "scontrol is for administrators" >&2; exit 1`)
			u.WriteFile("job.yaml", "command: [true]")
			u.expect(u.Run(u.wrapped("dispatch", "submit", "job.yaml", "--wait")...), 0, "queued Slurm job 1\n")
			u.equal("the jobs", u.Jobs("all"), []string{"1"})
		})
	}
}

func TestWithoutSlurm(t *testing.T) {
	u := onFake(t)
	u.WriteFile("job.yaml", "command: [true]\noutput: logs/out")
	u.expect(u.Run("env", "PATH=/nowhere", u.Bin()+"/dispatch", "submit", "job.yaml"), 69, "login node")
	u.expect(u.Run("env", "PATH=/nowhere", u.Bin()+"/dispatch", "render", "job.yaml"), 0)
	u.StopController()
	u.equal("stdout", u.expect(u.Run("dispatch", "submit", "job.yaml"), 69, "cannot reach Slurm"), "")
	u.expect(u.Run("dispatch", "submit", "job.yaml", "--dry-run"), 69, "cannot reach Slurm")
	u.equal("the files", u.files("."), []string{"job.yaml"})
}

func TestARunIsQueuedWholeOrNotAtAll(t *testing.T) {
	u := onFake(t)
	u.RefuseSubmissionsAfter(1)
	u.expect(u.submit("sbatch: [--hold]\nstages: [{name: a, command: [true]}, {name: b, needs: a, command: [true]}]"), 64,
		"stage b", "QOSMaxSubmitJobPerUserLimit", "cancelled what was queued before it")
	u.AssertClean()
	u.AcceptSubmissions()
	u.expect(u.Run("dispatch", "retry", "job", "--wait"), 0)
}

func queuedJobsAreFixed(u user) {
	u.WriteFile("launch.yaml", "train: {command: 'echo first >seen'}")
	u.WriteFile("job.yaml", "sbatch: [--hold]\ncommand: [launch, train]")
	u.MustRun("sh", "-c", "mkdir own && cp $(command -v dispatch) own/")
	run := u.MustRun("env", "own/dispatch", "submit", "job.yaml")
	u.WriteFile("launch.yaml", "train: {command: 'echo second >seen'}")
	u.WriteFile("job.yaml", "command: [false]")
	u.WriteFile("own/dispatch", "#!/bin/sh\nexit 1\n")
	u.MustRun("scontrol", "release", u.job(run))
	u.MustRun("dispatch", "wait", run)
	u.equal("what ran", u.ReadFile("seen"), "first\n")
}

func spentOptions(u user) {
	gate := u.MustRun("sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap", "true")
	run := u.queue(`
sbatch: [--hold, --begin=now+1hour, "--dependency=afterok:` + gate + `"]
recovery: {maxJobs: 2, doneFile: done}
command: |
  until [ -e go ]; do sleep 0.05; done
  [ ! -e jobs ] || touch done
  echo $SLURM_JOB_ID >>jobs`)
	first := u.job(run)
	u.equal("why the job waits", u.JobField(first, "Reason"), "JobHeldUser")
	u.contains("its dependency", u.JobField(first, "Dependency"), "afterok:"+gate)
	u.MustRun("scontrol", "update", "JobId="+first, "StartTime=now", "Dependency=")
	u.MustRun("scontrol", "release", first)

	// The gate stays held, so a standby that kept any of the three would never start.
	standby := u.standby(run)
	u.lacks("the standby's dependency", u.JobField(standby, "Dependency"), "afterok")
	u.equal("whether it may be requeued", u.JobField(standby, "Requeue"), "0")
	u.WriteFile("go", "")
	u.MustRun("dispatch", "wait", run)
	u.equal("the jobs that ran", strings.Fields(u.ReadFile("jobs")), []string{first, standby})
}

func renderIntoSbatch(u user) {
	u.WriteFile("job.yaml", training("out", "--crash 1@7"))
	job := u.expect(u.Shell("dispatch render job.yaml | sbatch --parsable"), 0)
	u.WaitForState(job, "COMPLETED")
	u.equal("the result", u.Final("out"), cluster.Final{Digest: cluster.Digest(20), ResumedFrom: 5, WorldSize: 2})
	u.equal("the jobs", u.Jobs("all"), []string{job})
	u.equal("the attempts", len(u.status(job).Units[0].Attempts), 2)
	u.contains("logs", u.MustRun("dispatch", "logs", job), "finished with digest")

	u.WriteFile("grid.yaml", "sweep: {x: [a, b, c]}\ncommand: echo {{x}} >>point{{index}}")
	array := u.expect(u.Shell("dispatch render grid.yaml | sbatch --parsable"), 0)
	u.Eventually("the array has ended", func() bool { return len(u.Jobs("COMPLETED")) == 4 })
	u.equal("the points", u.ReadFile("point0")+u.ReadFile("point1")+u.ReadFile("point2"), "a\nb\nc\n")
	state := u.status(array)
	u.equal("the sweep's run", []any{string(state.State), len(state.Units)}, []any{"succeeded", 3})
}

func limits(u user) {
	const held = "command: srun true\nsbatch: [--hold]\n"
	u.expect(u.submit(held+"resources: {nodes: 9}"), 0, "can never start", "9 nodes", "allows 3")
	u.expect(u.submit(held+"resources: {time: 3d}"), 0, "can never start", "asks for 3d", "allows 2d")
	for _, fits := range []string{`{time: 3d, partition: [batch, scavenge]}`, "{time: 2d, nodes: 3}", "{partition: scavenge}"} {
		result := u.submit(held + "resources: " + fits)
		u.expect(result, 0)
		u.lacks("stderr", result.Stderr, "warning", "preemption")
	}
	u.expect(u.submit(training("out", "")+"sbatch: [--hold]", "--set", "resources.partition=scavenge"), 0,
		"preemption in partition scavenge allows 10s for a save (GraceTime 0s + KillWait 10s), less than the grace of 2m")

	before, jobs := u.files("."), u.Jobs("all")
	result := u.submit(training("other", "")+"output: logs/out", "--dry-run")
	u.expect(result, 0, "would run: sbatch --parsable --no-requeue", "Slurm would accept it")
	u.equal("the dry run's script", strings.TrimSpace(result.Stdout), u.MustRun("dispatch", "render", "job.yaml"))
	u.expect(u.submit("command: [true]\nresources: {cpusPerTask: 99}", "--dry-run"), 64, "Slurm would refuse the job")
	u.equal("the files after a dry run", u.files("."), before)
	u.equal("the jobs after a dry run", u.Jobs("all"), jobs)
}
