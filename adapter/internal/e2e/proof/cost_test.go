//go:build bench

package proof

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

const (
	costSave = 500 * time.Millisecond
	// costStall stands in for stallAfter, whose default would make the benchmark wait half an hour.
	costStall = 10 * time.Second
)

var costArgs = []string{"--steps", "100000", "--step_seconds", "0.2", "--save_every", "10", "--save_seconds", fmt.Sprint(costSave.Seconds()), "--save_on_term"}

// victim is real DDP on two nodes of a cluster with Slurm's default time-outs. run is empty for the hand-written script.
type victim struct {
	*cluster.Cluster
	run   string
	world []worker
}

func train(t *testing.T, f costlyFault, withDispatch bool) victim {
	v := victim{Cluster: cluster.Real(t, cluster.Options{
		Nodes: 2 + f.freeNodes, KillWait: 30 * time.Second, SlurmdTimeout: 5 * time.Minute, Conf: []string{"MessageTimeout=10"},
	})}
	v.Patience = 15 * time.Minute
	v.Setenv("TRIAL", v.Home())
	v.Setenv("BASH_ENV", v.WriteFile("stamp", stampScript))
	if script := witness(v.Cluster); withDispatch {
		v.run = v.MustRun("dispatch", "submit", v.WriteFile("job.yaml", fmt.Sprintf(`
resources: {nodes: 2, time: 1h, partition: scavenge}
launch:
  train: {command: [python, %s, --output_dir, out, %s], procsPerNode: 1, stallAfter: %s}
  checkpoint: {root: out, framework: generic, complete: [trainer_state.json], resumeFlag: --resume_from_checkpoint}
`, script, strings.Join(costArgs, ", "), costStall)))
	} else {
		v.MustRun(append([]string{"sbatch", "--partition=scavenge", v.Payload("best.sbatch"), script, "out"}, costArgs...)...)
	}
	v.Eventually("training is half way between two saves", func() bool {
		v.world = liveWorld(v.Cluster)
		return v.world != nil && v.world[0].step > 10 && v.world[0].step%10 == 5
	})
	return v
}

func (v victim) batchNode() string { return v.JobField(v.world[0].Job, "BatchHost") }

// cost is what a fault has taken. lost ends when the last new worker's process starts, and so leaves out the program's
// own start-up.
type cost struct {
	lost time.Duration
	// These are its parts since the latest batch script began, and since the last old worker exited.
	inNextJob, afterExit time.Duration
	redone               int
}

func (c cost) String() string { return fmt.Sprintf("%.2f s, %d", c.lost.Seconds(), c.redone) }

// cost waits for the first step after the fault, and then ends the training.
func (v victim) cost(dealt time.Time) cost {
	var again []worker
	v.Eventually("training goes on", func() bool {
		time.Sleep(200 * time.Millisecond)
		again = liveWorld(v.Cluster)
		return again != nil && again[0].started.After(dealt) && again[0].step > 0
	})
	all := workers(v.Cluster, 0)
	before := all[slices.IndexFunc(all, func(w worker) bool { return w.path == v.world[0].path })]
	running := slices.MaxFunc(again, func(a, b worker) int { return a.started.Compare(b.started) }).started
	scripts := strings.Fields(v.ReadFile("script"))
	began, _ := strconv.ParseFloat(scripts[len(scripts)-1], 64)
	v.MustRun("scancel", "--me")
	return cost{lost: running.Sub(dealt), inNextJob: running.Sub(time.UnixMicro(int64(began * 1e6))), redone: max(before.step-again[0].resumed, 0)}
}

// awaitExit returns when the workers that met the fault have gone.
func (v victim) awaitExit() time.Time {
	for begun := time.Now(); slices.ContainsFunc(v.world, worker.alive) && time.Since(begun) < v.Patience; {
		time.Sleep(10 * time.Millisecond)
	}
	return time.Now()
}

type costlyFault struct {
	name      string
	freeNodes int
	deal      func(victim)
	// theirs says why the hand-written script is not measured, or is "".
	theirs string
	target func(cost) string
}

func within(limit time.Duration, words string) func(cost) string {
	return func(c cost) string { return target(words, c.lost <= limit) }
}

func savedAndQuick(c cost) string {
	return target(fmt.Sprintf("none redone, and running 2 s into the next job (%.2f s)", c.inNextJob.Seconds()), c.redone == 0 && c.inNextJob <= 2*time.Second)
}

func savePlusASecond(c cost) string {
	words := fmt.Sprintf("the step and the save (0.7 s), plus 1 s (%.2f s of it after the program's exit)", c.afterExit.Seconds())
	return within(costSave+1200*time.Millisecond, words)(c)
}

var costlyFaults = []costlyFault{
	{"A worker is killed", 1, func(v victim) { v.Kill(v.world[1].Node, v.world[1].PID, syscall.SIGKILL) }, "", func(cost) string { return "See the next section" }},
	{"A node loses power", 1, func(v victim) {
		batch := v.batchNode()
		v.Crash(v.world[slices.IndexFunc(v.world, func(w worker) bool { return w.Node != batch })].Node)
	}, "", within(25*time.Second, "25 s")},
	{"The batch node loses power", 2, func(v victim) { v.Crash(v.batchNode()) }, "", within(45*time.Second, "45 s")},
	{"The same, and the next job needs the other node", 1, func(v victim) { v.Crash(v.batchNode()) }, "No less", within(45*time.Second, "45 s")},
	{"A rank hangs", 1, func(v victim) { v.Kill(v.world[1].Node, v.world[1].PID, syscall.SIGSTOP) }, "Not found before the program's own time-out",
		within(6*costStall+5*time.Second, "its limit of 60 s, plus 5 s")},
	{"The time limit is near", 1, func(v victim) {
		if job := v.world[0].Job; v.run != "" {
			v.CutLimit(job, time.Now().Add(time.Minute))
		} else {
			v.MustRun("scancel", "--batch", "--signal=USR1", job)
		}
	}, "", savedAndQuick},
	{"Preemption", 1, func(v victim) { v.Preempt(v.world[0].Job) }, "", savedAndQuick},
	{"New code", 1, func(v victim) { v.MustRun("dispatch", "restart", v.run) }, "A trip through the queue", savePlusASecond},
}

// TestCostOfFaults deals the hand-written script's faults first, since it then mostly waits for Slurm.
func TestCostOfFaults(t *testing.T) {
	theirs := make([]func() any, len(costlyFaults))
	for i, f := range costlyFaults {
		theirs[i] = func() any { return f.theirs }
		if f.theirs == "" {
			v, dealt := train(t, f, false), time.Now()
			f.deal(v)
			theirs[i] = func() any { return v.cost(dealt) }
		}
		if i == 0 {
			result := theirs[0]()
			theirs[0] = func() any { return result }
		}
	}
	rows := make([][]any, len(costlyFaults))
	for i, f := range costlyFaults {
		t.Run(f.name, func(t *testing.T) {
			v, dealt := train(t, f, true), time.Now()
			f.deal(v)
			exited := v.awaitExit()
			ours := v.cost(dealt)
			ours.afterExit = ours.lost - exited.Sub(dealt)
			rows[i] = []any{f.name, ours, nil, f.target(ours)}
		})
	}
	for i := range rows {
		if rows[i] != nil {
			rows[i][2] = theirs[i]()
		}
	}
	table("Time lost, and steps redone", []string{"Fault", "dispatch", "best.sbatch", "Target"}, rows...)
}
