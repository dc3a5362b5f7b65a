package submit_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func oneUnitARoot(u user) {
	// The workers take their time over TERM, so the cancelled run still lives when the next is submitted.
	first := u.queue(training("out", "--wait 12:never --save-on TERM --save-time 1s --save-every 0"))
	u.WaitForWorker("out", 1, 12)
	u.MustRun("ln", "-s", ".", "alias")
	for _, root := range []string{"out", "alias/out/"} {
		u.expect(u.submit(training(root, "")), 64, "is in use by "+first, "dispatch cancel "+first)
	}
	u.equal("the runs", u.MustRun("ls", ".dispatch/runs"), first)

	u.MustRun("dispatch", "cancel", first)
	u.succeed(training("out", "--steps 15"))
	u.AssertNoOverlap("out")
	u.MustRun("rm", "out/checkpoint-15/done")
	u.MustRun("standin", "--dir", "out", "--steps", "14", "--save-every", "14")
	u.expect(u.submit(training("out", ""), "--wait"), 0,
		"will skip "+u.Path("out/checkpoint-15")+": done is missing", "will resume from "+u.Path("out/checkpoint-14"))
	u.equal("the result", u.Final("out"), cluster.Final{Digest: cluster.Digest(20), ResumedFrom: 14, WorldSize: 2})

	u.MustRun("mkdir", "above")
	u.MustRun("mv", "out", "above")
	u.expect(u.submit(training("above", ""), "--dry-run"), 0, "which is not taken for a save")
}

func TestOfSimultaneousSubmitsOneGetsTheRoot(t *testing.T) {
	u := onFake(t)
	u.WriteFile("job.yaml", training("out", "")+"sbatch: [--hold]")
	codes := u.MustRun("bash", "-c", "for i in 1 2 3 4; do (dispatch submit job.yaml >/dev/null 2>&1; echo $?) & done | sort")
	u.equal("the exit codes", strings.Fields(codes), []string{"0", "64", "64", "64"})
	u.equal("the jobs", u.Jobs("all"), []string{"1"})
}

func TestRetryClaimsItsRoot(t *testing.T) {
	u := onFake(t)
	job := training("out", "--wait 1:never")
	first := u.queue(job + "sbatch: [--hold]")
	u.MustRun("dispatch", "cancel", first)
	second := u.queue(job + "sbatch: [--hold]")
	u.expect(u.Run("dispatch", "retry", first), 64, "is in use by "+second)
	u.MustRun("dispatch", "cancel", second)
	u.MustRun("dispatch", "retry", first)
	u.expect(u.submit(job), 64, "is in use by "+first)
}

func TestSavesThatAreAllUnusableStopTheJob(t *testing.T) {
	u := onFake(t)
	u.WriteFile("out/checkpoint-5/state.bin", "torn")
	u.expect(u.submit(training("out", ""), "--wait"), 64, "the job will stop unless this changes", "done is missing")
	u.equal("the workers", len(u.Workers("out")), 0)
	u.AssertClean()
}

// The launch file that the documentation starts from, with a python that only says how it was called.
func TestThePlainLaunchFile(t *testing.T) {
	for name, signal := range map[string]string{"default grace": "", "no grace": "signal: {grace: 0s}\n"} {
		t.Run(name, func(t *testing.T) {
			u := onFake(t)
			root := u.Path("shared/run")
			u.WriteFile(u.Bin()+"/python", "#!/bin/sh\necho \"$RANK/$WORLD_SIZE $* $DISPATCH_SLURM_PROCTRACK ${DISPATCH_ATTEMPT:+attempt}\" >seen$RANK\n")
			u.WriteFile("launch.yaml", plainLaunchFile(root)+signal)
			u.succeed("resources: {nodes: 2}\ncommand: [launch, train]")
			for rank := range 8 {
				u.equal("the call", u.ReadFile(fmt.Sprint("seen", rank)), fmt.Sprintf("%d/8 train.py --output_dir %s linuxproc attempt\n", rank, root))
			}
			if _, err := os.Stat(root); err == nil {
				u.equal("the files in the root", u.files(root), []string(nil))
			}
		})
	}
}

func plainLaunchFile(root string) string {
	return strings.ReplaceAll(`version: 1
train:
  command: [python, train.py, --output_dir, /shared/run]
  procsPerNode: 4
checkpoint:
  root: /shared/run
  framework: hf
  resumeFlag: --resume_from_checkpoint
`, "/shared/run", root)
}
