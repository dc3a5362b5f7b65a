//go:build bench

package proof

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// TestStartAndRestart takes the contenders in turns, so that a change in the machine's load reaches them all.
func TestStartAndRestart(t *testing.T) {
	const nodes, each = 4, 2
	c := cluster.Real(t, cluster.Options{Nodes: nodes, KillWait: time.Second})
	// Slurm holds a requeued job for two minutes, which the others can use.
	requeued := newTrial(t, c).submit(withRequeue, nodes, each, idleRank)
	requeued.start()
	killed := requeued.kill()

	start, restart := map[string]samples{}, map[string]samples{}
	measure := func(name string, with contender, restarts bool) {
		r := newTrial(t, c).submit(with, nodes, each, idleRank)
		if start[name] = append(start[name], r.start()); restarts {
			restart[name] = append(restart[name], r.restart())
		}
		r.cancel()
	}
	for range repeats(t) {
		// The short figures scatter most, and cost least.
		for range 3 {
			measure("srun", withSrun, false)
			measure("dispatch", withDispatch, true)
		}
		measure("submitit", withSubmitit, false)
		measure("torchrun", withTorchrun, true)
	}
	restart["requeue"] = samples{requeued.running(killed)}

	ours := start["dispatch"].median()
	floor, lead := ours/start["srun"].median(), start["torchrun"].median()/ours
	table("From the batch script's start to all ranks running", []string{"4 nodes x 2 ranks", "Median (range)", "dispatch is", "Target"},
		[]any{"dispatch", start["dispatch"]},
		[]any{"bare srun", start["srun"], times(floor) + " slower", target("at most 1.5x", floor <= 1.5)},
		[]any{"submitit", start["submitit"], times(start["submitit"].median()/ours) + " faster"},
		[]any{"srun + torchrun", start["torchrun"], times(lead) + " faster", target("20x", lead >= 20)})
	ours = restart["dispatch"].median()
	floor, lead = ours/start["srun"].median(), restart["torchrun"].median()/ours
	table("From kill -9 of a worker to all ranks running", []string{"4 nodes x 2 ranks", "Median (range)", "dispatch is", "Target"},
		[]any{"dispatch", restart["dispatch"]},
		[]any{"bare srun's start", start["srun"], times(floor) + " slower", target("at most 1.5x", floor <= 1.5)},
		[]any{"srun + torchrun", restart["torchrun"], times(lead) + " faster", target("5x", lead >= 5)},
		[]any{"scontrol requeue", restart["requeue"], times(restart["requeue"].median()/ours) + " faster"})
}

// TestRealTraining kills a rank of ddp.py, whose imports take most of a restart.
func TestRealTraining(t *testing.T) {
	const nodes = 2
	c := cluster.Real(t, cluster.Options{Nodes: nodes, KillWait: time.Second})
	program := fmt.Sprintf("#!/bin/bash\nexec python %s --output_dir out --steps 100000 --save_every 2 --save_seconds 0 \"$@\"\n", witness(c))
	stepped := func(since int) func() bool {
		return func() bool {
			return slices.ContainsFunc(workers(c, 0)[since:], func(w worker) bool { return w.step > 0 })
		}
	}
	var rows [][]any
	for i, with := range []contender{withDispatch, withTorchrun} {
		before := len(workers(c, 0))
		r := newTrial(t, c).submit(with, nodes, 1, program)
		c.Eventually("training has begun", stepped(before))
		var took samples
		for range (repeats(t) + 1) / 2 {
			done := stepped(len(workers(c, 0)))
			killed := time.UnixMicro(int64(r.kill() * 1e6))
			for !done() && time.Since(killed) < c.Patience {
				time.Sleep(20 * time.Millisecond)
			}
			if !done() {
				t.Fatal("training did not go on")
			}
			took = append(took, time.Since(killed).Seconds())
		}
		r.cancel()
		rows = append(rows, []any{[]string{"dispatch, from the last checkpoint", "srun + torchrun, from step 0"}[i], took})
	}
	table("From kill -9 of a DDP worker to the next step", []string{"2 nodes x 1 rank", "Median (range)"}, rows...)
}
