//go:build bench

package proof

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

const countingWrapper = `#!/bin/bash
[[ $HOSTNAME == login ]] || echo "$HOSTNAME %s" >>"$TRIAL/calls"
exec %s "$@"
`

// TestNodes runs up to 32 nodes of real Slurm. Its times are a benchmark's, but its counts are tested.
func TestNodes(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 32, KillWait: time.Second, SlurmdTimeout: 5 * time.Minute})
	sizes := []int{2, 8, 32}
	var rows [][]any
	for _, nodes := range sizes {
		var floor, start, restart samples
		for range (repeats(t) + 1) / 2 {
			r := newTrial(t, c).submit(withSrun, nodes, 2, idleRank)
			floor = append(floor, r.start())
			r.cancel()
			r = newTrial(t, c).submit(withDispatch, nodes, 2, idleRank)
			start = append(start, r.start())
			restart = append(restart, r.restart())
			r.cancel()
		}
		rows = append(rows, []any{nodes, floor, start, restart})
	}
	table("Real Slurm, two ranks a node", []string{"Nodes", "Start, bare srun", "Start, dispatch", "Restart, dispatch"}, rows...)

	for _, name := range []string{"sbatch", "srun", "squeue", "scontrol", "scancel", "sacct", "sinfo"} {
		c.WriteFile(filepath.Join(c.Bin(), name), fmt.Sprintf(countingWrapper, name, c.MustRun("sh", "-c", "command -v "+name)))
	}
	rows = nil
	var firstRequests, firstFiles int
	for _, nodes := range sizes {
		c.Admin("sdiag", "--reset")
		r := newTrial(t, c).submit(withDispatch, nodes, 2, "#!/bin/sh\necho started\nsleep 3\n")
		c.WaitForText(r.dir+"/script", "\n")
		c.Eventually("the job has ended", func() bool { return len(r.processes()) == 0 })
		requests := userRequests(c)
		if requests == 0 {
			t.Fatal("sdiag counts no request of the user's")
		}
		c.MustRun("dispatch", "wait", r.run)
		callers, calls := map[string]bool{}, map[string]int{}
		for line := range strings.Lines(c.ReadFile(r.dir + "/calls")) {
			words := strings.Fields(line)
			callers[words[0]] = true
			calls[words[1]]++
		}
		var commands []string
		for _, name := range slices.Sorted(maps.Keys(calls)) {
			commands = append(commands, fmt.Sprint(calls[name], " ", name))
		}
		files := len(strings.Fields(c.MustRun("find", ".dispatch/runs/"+r.run, "-type", "f")))
		if nodes == sizes[0] {
			firstRequests, firstFiles = requests, files
		}
		if growth := nodes / sizes[0]; len(callers) != 1 || requests > firstRequests*growth || files > firstFiles*growth {
			t.Errorf("on %d nodes, %v ran Slurm's commands, with %d requests and %d files", nodes, callers, requests, files)
		}
		rows = append(rows, []any{nodes, strings.Join(commands, ", "), len(callers), requests, files})
	}
	table("A run of one three-second attempt, two ranks a node",
		[]string{"Nodes", "Slurm commands in the job", "Nodes that ran any", "Requests to slurmctld, with submit's", "Files in the run's folder"}, rows...)
}

// TestLargeInputs times whole commands, from their start to their exit.
func TestLargeInputs(t *testing.T) {
	c := cluster.Real(t, cluster.Options{Nodes: 1})
	var rows [][]any
	measure := func(name string, limit float64, command string, want string, count int) {
		var took samples
		for range 2*repeats(t) + 1 {
			var began, ended float64
			out := c.MustRun("bash", "-ec", `began=$EPOCHREALTIME; `+command+` >answer; echo "$began $EPOCHREALTIME"`)
			if _, err := fmt.Sscan(out, &began, &ended); err != nil {
				t.Fatal(err)
			}
			took = append(took, ended-began)
		}
		if got := strings.Count(c.ReadFile("answer"), want); got != count {
			t.Errorf("%s prints %q %d times, not %d", command, want, got, count)
		}
		rows = append(rows, []any{name, took, target(fmt.Sprintf("under %v s", limit), took.median() < limit)})
	}

	var values []string
	for i := range 10000 {
		values = append(values, fmt.Sprintf("value-%d", i))
	}
	c.WriteFile("sweep.yaml", "command: [echo, '{{x}}']\nsweep:\n  x: ["+strings.Join(values, ", ")+"]\n")
	measure("`render` of a sweep that lists 10,000 points", 1, "dispatch render sweep.yaml", "value-", 10000)

	c.WriteFile("job.yaml", "launch: {train: {command: ['true']}}\n")
	run := c.MustRun("dispatch", "submit", "job.yaml", "--wait")
	c.AssertClean()
	for i := range 999 {
		copyRun(t, c, run, fmt.Sprintf("job-c%05d", i))
	}
	measure("`status --all` of 1,000 finished runs", 0.3, "dispatch status --all", "succeeded", 1000)

	const header = `{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`
	for step := 1; step <= 1000; step++ {
		save := fmt.Sprintf("saves/checkpoint-%d/", step)
		c.WriteFile(save+"model.safetensors", string(binary.LittleEndian.AppendUint64(nil, uint64(len(header))))+header+"01234567")
		c.WriteFile(save+"trainer_state.json", fmt.Sprintf(`{"global_step": %d}`, step))
	}
	c.WriteFile("launch.yaml", "train: {command: ['true']}\ncheckpoint: {root: saves, framework: generic, complete: [model.safetensors, trainer_state.json]}\n")
	measure("`publish resolve` among 1,000 checkpoints", 0.1, "launch publish resolve", "checkpoint-1000\n", 1)
	table("Commands on large inputs", []string{"Command", "Median (range)", "Target"}, rows...)
}

// copyRun gives a finished run's records a second id.
func copyRun(t *testing.T, c *cluster.Cluster, from, to string) {
	err := filepath.WalkDir(c.Path(".dispatch/runs/"+from), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		c.WriteFile(strings.ReplaceAll(path, from, to), strings.ReplaceAll(string(data), from, to))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
