//go:build slurm

package submit_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestStoriesOnRealSlurm(t *testing.T) {
	t.Parallel()
	tellStories(t, cluster.Strict)
}

// A frozen controller makes sbatch time out, and serves its request when it thaws.
func TestSbatchTimesOutOnRealSlurm(t *testing.T) {
	t.Parallel()
	u := user{cluster.Real(t, cluster.Options{Nodes: 1}), t}
	u.wrap("sbatch", `echo >asked; until [ -e frozen ]; do sleep 0.1; done; $real "$@"; code=$?; echo "code $code" >answered; exit $code`)
	u.WriteFile("job.yaml", "command: echo ran >>count")
	submit := u.Command(u.wrapped("dispatch", "submit", "job.yaml", "--wait")...)
	var stderr strings.Builder
	submit.Stderr = &stderr
	if err := submit.Start(); err != nil {
		t.Fatal(err)
	}
	u.WaitForText("asked", "\n")
	signal := func(name string) {
		u.Admin("sh", "-c", `kill -`+name+` "$(cat "${SLURM_CONF%/*}/../run/slurmctld.pid")"`)
	}
	signal("STOP")
	u.WriteFile("frozen", "")
	u.WaitForText("answered", "code 1")
	signal("CONT")
	u.expect(cluster.Result{Code: wait(submit), Stderr: stderr.String()}, 0, "queued Slurm job 1\n")
	u.equal("the jobs", u.Jobs("all"), []string{"1"})
	u.equal("the count", u.ReadFile("count"), "ran\n")
}

func TestTrainerResumesFromTheNewestCompleteCheckpoint(t *testing.T) {
	t.Parallel()
	u := user{cluster.Real(t, cluster.Options{Nodes: 2}), t}
	root := u.Path("run")
	u.MustRun("cp", u.Payload("hf.py"), "train.py")
	u.WriteFile("launch.yaml", plainLaunchFile(root))
	train := func(runner string) cluster.Result {
		return u.submit("resources: {nodes: 2}\ncommand: [launch, train]", "--wait", "--set", "launch.train.procsPerNode=1", "--set", "launch.train.runner="+runner,
			"--", "--steps", "8", "--save_every", "2", "--step_seconds", "0")
	}
	u.expect(train("direct"), 0)
	uninterrupted := u.Final(root)
	u.equal("the uninterrupted run", []int{len(uninterrupted.Digest), uninterrupted.ResumedFrom, uninterrupted.WorldSize}, []int{64, 0, 2})

	for _, runner := range []string{"torchrun", "direct"} {
		if err := os.Truncate(root+"/checkpoint-8/model.safetensors", 50_000); err != nil {
			t.Fatal(err)
		}
		u.MustRun("rm", root+"/checkpoint-6/rng_state_1.pth", root+"/final.json")
		why := []string{"checkpoint-8: model.safetensors", "checkpoint-6: rng_state_1.pth"}
		run := u.expect(train(runner), 0, append(why, fmt.Sprintf("will resume from %s/checkpoint-4", root))...)
		u.contains("the output under "+runner, u.output(run), append(why, fmt.Sprintf("resuming from %s/checkpoint-4", root))...)
		u.equal("the result under "+runner, u.Final(root), cluster.Final{Digest: uninterrupted.Digest, ResumedFrom: 4, WorldSize: 2})
	}
	u.AssertClean()
}
