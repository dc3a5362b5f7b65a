package views

import (
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestSite(t *testing.T) { site(onFake(t, cluster.Options{})) }

// site leaves the cluster as it found it.
func site(u user) {
	u.sees("dispatch doctor --job", 0, "MaxArraySize is 1001", "node[1-2] can run dispatch", "reached their coordinator", "can queue its standby", "!failed", "!doctor-")
	u.AssertClean()
	u.sees("dispatch doctor --job --set resources.partition=none", 1, "failed   job")
	u.sees("chmod a-x .dispatch/bin/*/dispatch; dispatch doctor --job", 0, "can run dispatch")
	u.RefuseSubmissions()
	u.sees("dispatch doctor --job", 0, "runs will be unprotected")

	u.submit("gpus", "resources: {gpusPerNode: 'a100:3', mem: 1G}\nrecovery: {maxJobs: 2}\ncommand: echo begun; until [ -e enough ]; do sleep 0.05; done")
	u.awaits("dispatch status", "warning: unprotected: its standby could not be queued")
	u.AcceptSubmissions()
	u.Admin("scontrol", "update", "nodename=node4", "state=drain", "reason=bad fan")
	u.sees("dispatch nodes batch", 0, "batch*     2d", "2g.20gb MIG  6/8", "a100         9/16", "drained     node4: bad fan", "!urgent")
	u.sees("dispatch nodes --json", 0, `"mig": true`)
	u.Admin("scontrol", "update", "nodename=node4", "state=resume")
	if !u.canShrink() {
		u.sees("dispatch shrink gpus --mem 500M", 1, "this Slurm cannot", "nothing was changed", "stages")
	}
	u.WriteFile("enough", "")
	u.sees("dispatch wait gpus", 0)
	u.sees("dispatch shrink gpus --mem 500M", 64, "only a running job")
	u.AssertClean()
}

func TestCleanRemovesOnlyWhatDispatchWrote(t *testing.T) {
	u := onFake(t, cluster.Options{})
	saver := u.submit("saver", `
launch:
  train: {command: [standin, --steps, 5, --dir, "{{env.DISPATCH_RUN_DIR}}/output"]}
  checkpoint: {root: "{{env.DISPATCH_RUN_DIR}}/output", framework: generic, pattern: "checkpoint-{step}", complete: [done], resumeFlag: --resume}
`)
	own := u.submit("own", "command: echo weights > $DISPATCH_RUN_DIR/model.pt; echo x > $DISPATCH_RUN_DIR/train.log")
	plain := u.submit("plain", "command: [echo, hi]\noutput: mine.log")
	live := u.submit("live", "sbatch: [--hold]\n"+waits)
	u.sees("dispatch wait saver && dispatch wait own && dispatch wait plain", 0)
	u.awaitsQueue(1)
	u.WriteFile(".dispatch/bin/0123456789abcdef/dispatch", "")
	u.sees("touch -d '2 days ago' .dispatch/bin/*", 0)

	u.sees("dispatch clean --older-than 0s --dry-run", 0, "would remove 3 runs and 1 unused build")
	u.sees("dispatch clean", 0, "removed 0 runs and 1 unused build")
	u.sees("dispatch clean --older-than 0s", 0, "removed 3 runs and 0 unused builds", "kept "+live, "but not")
	u.sees("dispatch status", 0, live, "!"+saver, "!"+own, "!"+plain)
	for name, want := range map[string]bool{
		"runs/" + saver + "/output/checkpoint-5/done": true, "runs/" + saver + "/units": false, "runs/" + own + "/model.pt": true, "runs/" + own + "/train.log": true,
		"runs/" + own + "/output.log": false, "runs/" + plain: false, "../mine.log": true, "bin/0123456789abcdef": false,
	} {
		if u.Exists(".dispatch/"+name) != want {
			t.Errorf("%s: want exists = %v", name, want)
		}
	}
	u.sees("touch go; scontrol release $(squeue -h -n live -o %i); dispatch wait live", 0)
}

func TestCleanSparesWhatAJobPutIntoItsSnapshot(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.WriteFile("old/weights", "")
	u.WriteFile("project/src/train.py", "")
	u.WriteFile("project/edited", "")
	id := u.submit("project/job", "snapshot: true\noutput: logs/a/job.log\ncommand: echo x > logs/a/metrics || exit; mkdir src/ckpt src/__pycache__; touch src/ckpt/1.pt src/__pycache__/a.pyc; echo x >> edited; echo other > ~/project/edited; mv ~/old moved")
	u.sees("dispatch wait", 0, "warning: the snapshot holds 1 file")
	u.sees("dispatch status", 0, "warning: the snapshot holds 1 file")
	u.awaitsQueue(0)
	u.sees("dispatch clean "+id, 0)
	u.sees("find .dispatch/runs ! -type d", 0, "edited", "!1.pt", "!weights", "!train.py", "!a.pyc", "!job.yaml", "!files.json")
	u.sees("find project -type f", 0, "src/ckpt/1.pt", "moved/weights", "logs/a/metrics")
	if !u.Exists("project/src/train.py") {
		t.Error("the original is gone")
	}
}

// fakeslurm has no salloc, so this one runs what follows srun's options, here.
func TestShellHasTheJobsEnvAndSetup(t *testing.T) {
	u := onFake(t, cluster.Options{})
	u.WriteFile("tools/salloc", "#!/bin/bash\necho \"salloc $*\"\nwhile [[ $1 != /* ]]; do shift; done\nexec \"$@\"\n")
	u.WriteFile("sub/job.yaml", "resources: {nodes: 2}\nrecovery: {spareNodes: 1}\nsweep: {x: [a, b]}\nenv: {A: 'secret {{x}}'}\nsetup: B=set\ncommand: [srun, hostname]")
	const shell = "PATH=~/tools:$PATH dispatch shell sub/job.yaml "
	u.sees(shell+`--point 1 -- bash -c 'echo "$A, $B, ${PWD##*/}"; exit 7'`, 7, "--nodes=2", "secret b, set, sub\n", "!secret {{", "!--array")
	u.sees(shell+"--set setup=false -- true", 1, "setup failed")
	u.sees(`echo 'echo "[$A]"' | `+shell+"--set setup=false", 0, "this shell is without it", "[secret a]")
	u.sees(shell+`--set snapshot=true --set 'env.B={{env.DISPATCH_WORKDIR}}/{{env.DISPATCH_UNIT}}' --set setup=null -- printenv B`, 0, "takes no snapshot", "/sub/job-shell-")

	u.WriteFile("sub/job.yaml", "vars: {lr: 2e-5}\nlaunch: {train: {command: [echo, 'lr={{lr}}']}, checkpoint: {root: out, framework: hf}}")
	u.sees(shell+"-- launch train", 0, "lr=2e-5")
	id := u.MustRun("dispatch", "submit", "sub/job.yaml", "--set", "sbatch=[--hold]")
	u.sees(shell+"-- launch train", 64, "is in use by "+id, "!lr=2e-5")
	u.sees("ls .dispatch/shells", 0, "!job-shell")
}
