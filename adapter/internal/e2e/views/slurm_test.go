//go:build slurm

package views

import (
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

func onReal(t *testing.T, options cluster.Options) user {
	t.Parallel()
	return user{cluster.Real(t, options), t}
}

func TestDailyUseOnRealSlurm(t *testing.T) {
	u := onReal(t, cluster.Options{Strict: true})
	site(u)
	threeAttempts(u)
	u.submit("long", "resources: {time: 5d}\n"+waits)
	u.awaits("dispatch why long", "more time than the partition allows")
	u.sees("dispatch cancel long", 0)

	u.WriteFile("shell.yaml", `
resources: {nodes: 2, gpusPerNode: "a100:2"}
recovery: {spareNodes: 1}
env: {FROM_ENV: "{{name}} $(x)"}
setup: FROM_SETUP=yes
command: [srun, hostname]
`)
	u.sees(`dispatch shell shell.yaml -- bash -c 'echo "$FROM_ENV $FROM_SETUP $CUDA_VISIBLE_DEVICES"; srun hostname; exit 7'`, 7, "shell $(x) yes 0,1\n", "node2\n", "!node3")
	u.sees("dispatch shell shell.yaml --set setup=false -- echo ran", 1, "setup failed", "!ran\n")
	u.sees(`echo 'echo "[$FROM_ENV]"' | dispatch shell shell.yaml --set setup=false`, 0, "this shell is without it", "[shell $(x)]")

	u.WriteFile("trial.yaml", "launch: {train: {command: 'SLURM_JOB_ID= dispatch submit trial.yaml'}, checkpoint: {root: trial, framework: hf}}")
	u.sees("dispatch shell trial.yaml -- launch train", 64, "is in use by 'launch train' in a dispatch shell")

	u.MustRun("bash", "-c", buildImage)
	const contained = `dispatch shell shell.yaml --set 'container={image: image, args: [--contain, --cleanenv]}' `
	u.sees(`echo 'echo "in $APPTAINER_NAME: $FROM_ENV $CUDA_VISIBLE_DEVICES"; exit 7' | `+contained, 7, "in image: shell $(x) 0,1\n")
	u.sees(contained+`--set command=null --set 'launch={train: {command: "echo $RANK in $APPTAINER_NAME"}}' -- launch train`, 0, "3 in image\n")

	// Each node has a /tmp of its own.
	u.sees(`dir=$(mktemp -d -p /tmp); trap 'rm -r $dir' EXIT; DISPATCH_HOME=$dir dispatch doctor --job`, 1, "failed   node home")
	u.AssertClean()
}

// buildImage makes a directory image with bash alone.
const buildImage = `set -e
mkdir -p root/{bin,etc}
touch root/etc/{passwd,group}
cp -L /bin/{bash,sh} root/bin/
cp -L --parents $(ldd /bin/bash /bin/sh | grep -o '/[^ ]*\.so[^ ]*' | sort -u) root
apptainer build --sandbox image root`

func TestAccountingOnRealSlurm(t *testing.T) {
	u := onReal(t, cluster.Options{Accounting: true, MinJobAge: 2 * time.Second})
	u.sees("dispatch doctor", 0, "on, and sacct answers")
	u.submit("gone", "sbatch: [--hold]\n"+waits)
	job := u.Jobs("all")[0]
	u.MustRun("scancel", job)
	threeAttempts(u)
	u.awaits("sacct -n -j "+job, "CANCELLED")
	u.sees("dispatch status gone", 0, "  cancelled\n")
}

// TestShrinkOnRealSlurm shrinks on 26.05 or later. With an older Slurm it checks the refusal.
func TestShrinkOnRealSlurm(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Proctrack: "cgroup", Conf: []string{"PrologFlags=Contain"}})
	const job = `
resources: {nodes: 2, mem: 100G}
recovery: {retries: 1}
command: |
  if [ -e once ]; then srun echo again; exit; fi
  python -c 'import time; x = b"1" * (300 << 20); open("once", "w"); time.sleep(999)' &
  until [ -e once ]; do sleep 0.1; done
  dispatch shrink --mem 100M || echo "too low: $?"
  dispatch shrink --mem 35G || true
  dispatch shrink --mem 50G || echo "cannot grow: $?"
  scontrol show job $SLURM_JOB_ID | grep -o 'MinMemoryNode=[0-9A-Z]*'
  exit 3
`
	u.WriteFile("job.yaml", job)
	if u.SlurmVersion() < "26.05" {
		u.sees("dispatch submit job.yaml -f", 0, "this Slurm cannot", "MinMemoryNode=100G", "again")
		return
	}
	u.sees("dispatch submit job.yaml -f", 0, "too low: 64", "memory cannot grow", "MinMemoryNode=35G", "restarting in the same allocation", "again")
	u.sees("rm once; dispatch submit job.yaml -f --set recovery.maxJobs=2", 0, "MinMemoryNode=35G", "going on in", "again")
}
