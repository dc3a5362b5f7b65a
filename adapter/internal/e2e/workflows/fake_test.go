package workflows

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"dispatch-slurm/testdata/cluster"
)

func TestOnFakeSlurm(t *testing.T) { runAll(t, cluster.Fake) }

// Only the points at the arrays' edges run: testPiecesKeepMaxParallel runs all of a smaller sweep.
func TestLargeSweepIsThreeArrays(t *testing.T) {
	t.Parallel()
	s := open(t, cluster.Fake, cluster.Options{})
	s.WriteFile("p.py", `note "$1"`)
	run := s.submitText(`{sweep: {a: {range: 0-49}, b: {range: 0-49}}, sbatch: [--hold], command: [python, p.py, "{{index}}={{a}},{{b}}"]}`)
	calls := s.Calls("sbatch")
	s.same("calls of sbatch", 3, len(calls))
	for i, last := range []int{1000, 1000, 497} {
		s.holds(strings.Join(calls[i].Args, " "), fmt.Sprintf("--array=0-%d ", last))
		s.MustRun("scontrol", "release", calls[i].Job+"_0")
		s.MustRun("scontrol", "release", calls[i].Job+"_"+strconv.Itoa(last))
	}
	s.awaitNotes(6)
	s.same("points", []string{"0=0,0", "1000=20,0", "1001=20,1", "2001=40,1", "2002=40,2", "2499=49,49"}, s.sortedNotes())
	jobs := map[string]bool{}
	for _, u := range s.units(run) {
		jobs[u.SlurmJob] = true
	}
	s.same("Slurm jobs", 2500, len(jobs))
	s.holds(s.Run("dispatch", "cancel", run, "--point", "010", "--point", "2").Stderr, "cancelled point 10, point 2 of "+run)
	units := s.units(run)
	s.same("the points 2, 8 and 10", "cancelled pending cancelled", units[2].State+" "+units[8].State+" "+units[10].State)
	s.MustRun("dispatch", "cancel", run)
	s.AssertClean()
}

// There is no pyxis to run, so this shows only what reaches srun.
func TestPyxisOptionsReachSrun(t *testing.T) {
	t.Parallel()
	s := open(t, cluster.Fake, cluster.Options{})
	srun := s.MustRun("sh", "-c", "command -v srun")
	s.WriteFile("site/srun", `#!/bin/bash
args=()
for arg; do
	case $arg in
	--container-image=*) echo "$arg" >>"$HOME/notes" ;;
	--container-*) ;;
	*) args+=("$arg") ;;
	esac
done
exec `+srun+` "${args[@]}"`)
	s.WriteFile("p.py", `exit 7`)
	for _, work := range []string{"command: [python, p.py]", "steps: [{command: [python, p.py]}]", "launch: {train: {command: [python, p.py]}}"} {
		s.WriteFile("job.yaml", "container: {runtime: pyxis, image: 'ubuntu:24.04'}\n"+work)
		s.finish(s.MustRun("sh", "-c", "PATH="+filepath.Join(s.Home(), "site")+":$PATH dispatch submit job.yaml"), 7, "failed")
		s.same(work, []string{"--container-image=ubuntu:24.04"}, s.notes())
	}
}
