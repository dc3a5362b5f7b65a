package submit_test

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func fromInsideAJob(u user) {
	u.WriteFile("inner.yaml", `
resources: {nodes: 1, mem: 1G, time: 7}
command: srun env >inner.env; standin --dir alone --steps 1`)
	// The worker has a step's variables, a rank, GPUs, and a user's preferences.
	u.succeed(`
resources: {nodes: 2, memPerCpu: 100M, gpusPerNode: "a100:1", ntasksPerNode: 2, cpusPerTask: 2}
env: {SBATCH_REQUEUE: "1", SBATCH_JOB_NAME: wrong, SBATCH_ARRAY_INX: 0-3, SBATCH_TIMELIMIT: "1", SBATCH_PARTITION: scavenge,
  SBATCH_ACCOUNT: site, SQUEUE_PARTITION: urgent, SQUEUE_STATES: PD, KEPT: "yes"}
launch: {train: {command: '[ $RANK = 0 ] || dispatch submit inner.yaml --wait --set resources.partition=batch'}}`)
	inner := u.status("inner")
	job := u.job("inner")
	u.equal("the inner run", []any{string(inner.State), len(inner.Units), u.Final("alone").WorldSize}, []any{"succeeded", 1, 1})
	for field, want := range map[string]string{"Name": "inner", "Requeue": "0", "TimeLimit": "7:00", "Partition": "batch", "Account": "site", "NumCPUs": "1"} {
		u.equal(field, u.JobField(job, field), want)
	}
	env := "\n" + u.ReadFile("inner.env")
	u.equal("the tasks of a bare srun", strings.Count(env, "\nSLURM_PROCID="), 1)
	u.contains("the inner environment", env, "\nKEPT=yes", "\nSLURM_CONF=", "\nDISPATCH_RUN="+inner.ID)
	u.lacks("the inner environment", env, "\nCUDA_VISIBLE_DEVICES=", "\nSLURM_MEM_PER_CPU=", "\nRANK=", "\nMASTER_PORT=", "\nDISPATCH_RESUME=", "\nDISPATCH_JOB_")
}

func setupAndTeardown(u user) {
	u.WriteFile("site.sh", "export LIBS=$NEVER_SET:/opt/lib\n")
	run := u.succeed(`
resources: {nodes: 2}
env: {EARLY: "{{unit}}", LATE: "{{env.SCRATCH}}/cache", TYPED: 3.10}
setup: |
  source site.sh
  SCRATCH="/scratch/$EARLY"
  echo setup >>order
nodeSetup: echo "$SCRATCH" >"ready-$SLURMD_NODENAME"
launch: {train: {command: [bash, -c, 'echo "$LIBS $LATE $TYPED $0 $DISPATCH_SLURM_PROCTRACK $DISPATCH_ATTEMPT $(cat ready-$SLURMD_NODENAME)" >seen$RANK; echo worker >>order', "{{env.SCRATCH}}"]}}
teardown: echo "teardown $SCRATCH $DISPATCH_REASON" >>order; exit 9`)
	state := u.status(run)
	scratch := "/scratch/" + state.Units[0].ID
	for _, file := range []string{"seen0", "seen1"} {
		u.equal(file, strings.Fields(u.ReadFile(file)), []string{":/opt/lib", scratch + "/cache", "3.10", scratch, "linuxproc", state.Units[0].Attempts[0].ID, scratch})
	}
	u.equal("the order", u.ReadFile("order"), "setup\nworker\nworker\nteardown "+scratch+" succeeded\n")
	u.equal("the warnings", state.Warnings, []string{"teardown failed with exit code 9"})

	for _, failure := range []struct {
		job, reason, message string
		code                 int
	}{
		{"setup: |\n  true\n  ls /no/such/env\n  touch ran\ncommand: [touch, ran]", "setup-failed", "line 2: ls /no/such/env", 2},
		{"resources: {nodes: 2}\nnodeSetup: test $SLURM_NODEID = 0; sleep 60\ncommand: srun touch ran", "setup-failed", "nodeSetup failed on node2", 1},
		{"resources: {nodes: 2}\nnodeSetup: test $SLURM_NODEID = 0 || exit 3; sleep 60\ncommand: srun touch ran", "setup-failed", "on node2 with exit code 3", 3},
		{`command: [touch, ran, "{{env.UNSET}}"]`, "bad-config", "UNSET", 64},
		{"command: [no-such-program]", "bad-config", "no-such-program", 127},
	} {
		u.AssertClean() // or the job gets other nodes
		state := u.parseStatus(u.expect(u.submit(failure.job+"\nrecovery: {retries: 2, maxJobs: 2}", "--wait", "--json"), failure.code, failure.message))
		u.equal(failure.message, []any{string(*state.Reason), len(state.Units[0].Attempts) <= 1, u.Exists("ran")}, []any{failure.reason, true, false})
	}
	u.AssertClean()
}

// loginTools has module and conda as sites and installers define them: functions that are not exported,
// and in conda's case only for interactive shells.
func loginTools(u user) {
	u.WriteFile(".bash_profile", "module() { export LOADED=$2; }\n. ~/.bashrc\n")
	u.WriteFile(".bashrc", `case $- in *i*) ;; *) return ;; esac
echo "a greeting"
__conda_activate() { PATH=$HOME/envs/$1/bin:$PATH; export CONDA_DEFAULT_ENV=$1; }
conda() { __conda_activate "$2"; }
`)
	u.WriteFile("envs/ml/bin/trainer", "#!/bin/sh\necho \"$LOADED $CONDA_DEFAULT_ENV\" >seen$RANK\n")
	u.succeed("resources: {nodes: 2}\nsetup: |\n  module load cuda/12\n  conda activate ml\nlaunch: {train: {command: [trainer]}}")
	u.equal("what the workers saw", u.ReadFile("seen0")+u.ReadFile("seen1"), "cuda/12 ml\ncuda/12 ml\n")
}

func cpusAndGPUs(u user) {
	const report = `echo "$SLURM_CPUS_PER_TASK of $SLURM_CPUS_ON_NODE" >`
	u.succeed("resources: {nodes: 2, cpusPerTask: 8}\nlaunch: {train: {command: '" + report + "worker$RANK'}}")
	u.succeed("resources: {cpusPerTask: 8}\ncommand: [srun, sh, -c, '" + report + "task']")
	for _, file := range []string{"worker0", "worker1", "task"} {
		u.equal("the CPUs of "+file, u.ReadFile(file), "8 of 8\n")
	}
	u.succeed(`
resources: {nodes: 2, ntasksPerNode: 4, gpusPerTask: "a100:1"}
launch: {train: {command: 'echo "$WORLD_SIZE $CUDA_VISIBLE_DEVICES" >>gpus'}}`)
	u.equal("the GPUs of each rank", u.ReadFile("gpus"), strings.Repeat("8 0,1,2,3\n", 8))
}

func exportNone(u user) {
	u.WriteFile("job.yaml", `
sbatch: [--export=NONE]
resources: {nodes: 2}
env: {FROM_FILE: a}
setup: FROM_SETUP=b; PATH=`+u.Bin()+`:$PATH
recovery: {maxJobs: 2, doneFile: done}
command: |
  srun sh -c 'echo "$FROM_FILE $FROM_SETUP ${FROM_SHELL:-none} $SLURM_JOB_PARTITION"' >>seen
  launch train
launch: {train: {command: 'standin -h 2>/dev/null; [ $(wc -l <seen) = 2 ] || touch done'}}`)
	u.expect(u.Shell("FROM_SHELL=c SBATCH_PARTITION=scavenge DISPATCH_HOME=elsewhere dispatch submit job.yaml --wait"), 0)
	u.equal("what the tasks of both jobs saw", u.ReadFile("seen"), strings.Repeat("a b none scavenge\n", 4))
	u.equal("whether the default home exists", u.Exists(".dispatch"), false)
}

func privacy(u user) {
	const secret = "hf_8c1f0a77d2"
	u.WriteFile("job.yaml", training("out", "--steps 6 --crash 1@6")+`setup: echo "${#TOKEN}" >length`)
	u.expect(u.Shell("umask 0; TOKEN="+secret+" dispatch submit job.yaml --wait"), 0)
	u.equal("the length of the secret in the job", u.ReadFile("length"), "13\n")
	for _, name := range append(u.files(".dispatch"), ".") {
		info, err := os.Stat(u.Path(".dispatch/" + name))
		if err != nil {
			u.t.Fatal(err)
		}
		// Slurm makes the output file, by the umask. The folders above it keep others out.
		if info.Mode().Perm()&0o077 != 0 && !strings.HasSuffix(name, "/output.log") {
			u.t.Errorf("%s has the mode %v", name, info.Mode())
		}
		if info.Mode()&fs.ModeType == 0 && !strings.HasPrefix(name, "bin/") {
			u.lacks(name, u.ReadFile(".dispatch/"+name), secret)
		}
	}
}

func TestAJobWithSparesDoesNotKeepThemFromOneThatItSubmits(t *testing.T) {
	u := onFake(t)
	u.WriteFile("inner.yaml", "resources: {nodes: 4}\ncommand: srun echo ran >tasks")
	u.succeed("resources: {nodes: 1}\nrecovery: {spareNodes: 1}\ncommand: dispatch submit inner.yaml")
	u.MustRun("dispatch", "wait", "inner")
	u.equal("the tasks", u.ReadFile("tasks"), strings.Repeat("ran\n", 4))
}

func TestTheStandbyGetsTheEnvironmentFromBeforeSetup(t *testing.T) {
	u := onFake(t)
	u.Setenv("FROM_SHELL", "1")
	run := u.queue(training("out", "--wait 1:go") + "env: {FROM_FILE: x}\nsetup: export FROM_SETUP=x FROM_SHELL=2")
	u.standby(run)
	env := u.Calls("sbatch")[1].Env
	u.equal("the standby's variables", slices.DeleteFunc(env, func(entry string) bool {
		return !slices.ContainsFunc([]string{"FROM_", "SLURM_JOB", "SLURM_N", "DISPATCH_RUN", "DISPATCH_UNIT", "DISPATCH_ATTEMPT"}, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	}), []string{"FROM_SHELL=1"})
	u.WriteFile("go", "")
	u.MustRun("dispatch", "wait", run)
	u.equal("the digest", u.Final("out").Digest, cluster.Digest(20))
}
