//go:build bench

package proof

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// bash reads $BASH_ENV before a script's first line, so every contender's script is timed alike and unchanged.
const stampScript = `[[ $0 != */slurm_script ]] || echo "$EPOCHREALTIME" >>"$TRIAL/script"` + "\n"

// idleRank says when it started, and then waits for its end.
const idleRank = `#!/bin/bash
echo "$EPOCHREALTIME ${RANK:-$SLURM_PROCID}" >>"$TRIAL/ranks"
exec sleep 3600
`

// A contender returns the command that submits a program, on so many nodes with so many ranks each.
type contender func(r *trial, nodes, each int, program string) []string

func withSrun(r *trial, nodes, each int, program string) []string {
	return r.sbatch(nodes, each, "srun "+program)
}

func withRequeue(r *trial, nodes, each int, program string) []string {
	return r.sbatch(nodes, each, `srun --kill-on-bad-exit `+program+` || scontrol requeue "$SLURM_JOB_ID"`)
}

// The batch node hosts the rendezvous, which spares torchrun the usual call of scontrol. Without the
// variable, DDP's ranks do not find each other after a restart.
func withTorchrun(r *trial, nodes, each int, program string) []string {
	return r.sbatch(nodes, 1, fmt.Sprintf(`TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 srun torchrun --nnodes=%d --nproc-per-node=%d --max-restarts=100 \
	--rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID))" --no-python %s`, nodes, each, program))
}

func withSubmitit(r *trial, nodes, each int, program string) []string {
	return []string{"python", "-c", fmt.Sprintf(`import os, submitit
executor = submitit.SlurmExecutor(%q)
executor.update_parameters(nodes=%d, ntasks_per_node=%d, time=60, job_name=%q)
executor.submit(os.execv, %[5]q, [%[5]q])`, r.dir, nodes, each, r.name, program)}
}

// withDispatch has recovery on: a checkpoint root to claim and search, retries, and a standby.
func withDispatch(r *trial, nodes, each int, program string) []string {
	return []string{"dispatch", "submit", r.c.WriteFile(r.dir+"/job.yaml", fmt.Sprintf(`
name: %s
resources: {nodes: %d, time: 1h, gpusPerNode: %s}
recovery: {retries: 100}
launch:
  train: {command: [%s], procsPerNode: %d}
  checkpoint: {root: out, framework: generic, complete: [trainer_state.json], resumeFlag: --resume_from_checkpoint}
`, r.name, nodes, r.gpus, strings.Join(strings.Fields(program), ", "), each))}
}

// trial is one job of one contender. Its processes have its folder in $TRIAL.
type trial struct {
	t         *testing.T
	c         *cluster.Cluster
	name, dir string
	gpus      string
	ranks     int
	run       string // dispatch's id
}

func newTrial(t *testing.T, c *cluster.Cluster) *trial {
	dir := c.MustRun("mktemp", "-d", c.Path("trial-XXXXXX"))
	return &trial{t: t, c: c, dir: dir, name: strings.ToLower(filepath.Base(dir)), gpus: "null"}
}

func (r *trial) sbatch(nodes, tasks int, line string) []string {
	return []string{
		"sbatch", "--job-name=" + r.name, "--nodes=" + strconv.Itoa(nodes), "--ntasks-per-node=" + strconv.Itoa(tasks),
		"--time=60", "--chdir=" + r.dir, r.c.WriteFile(r.dir+"/job.sbatch", "#!/bin/bash\n"+line+"\n"),
	}
}

// submit starts a program that is given as its text.
func (r *trial) submit(with contender, nodes, each int, program string) *trial {
	r.ranks = nodes * each
	argv := with(r, nodes, each, r.c.WriteFile(r.dir+"/rank", program))
	out := r.c.MustRun(append([]string{"env", "TRIAL=" + r.dir, "BASH_ENV=" + r.c.WriteFile(r.dir+"/stamp", stampScript)}, argv...)...)
	if filepath.Base(argv[0]) == "dispatch" {
		r.run = out
	}
	return r
}

// running waits until every rank has started since a moment, and returns how long after it the last one did.
func (r *trial) running(since float64) float64 {
	var last float64
	r.c.Eventually("all ranks of "+r.name+" run", func() bool {
		started := map[int]bool{}
		for line := range strings.Lines(r.c.ReadFile(r.dir + "/ranks")) {
			var rank int
			if _, err := fmt.Sscanf(line, "%f %d\n", &last, &rank); err == nil && last > since {
				if started[rank] = true; len(started) == r.ranks {
					return true
				}
			}
		}
		return false
	})
	return last - since
}

// start returns the time from the batch script's first line until all ranks run.
func (r *trial) start() float64 {
	var began float64
	if _, err := fmt.Sscan(r.c.WaitForText(r.dir+"/script", "\n"), &began); err != nil {
		r.t.Fatal(err)
	}
	return r.running(began)
}

// kill sends SIGKILL to the last rank once the job has settled, and returns when it did.
func (r *trial) kill() float64 {
	time.Sleep(500 * time.Millisecond)
	last := strconv.Itoa(r.ranks - 1)
	for _, p := range r.processes() {
		if p.env["RANK"] == last || p.env["RANK"] == "" && p.env["SLURM_PROCID"] == last && p.argv[0] == "sleep" {
			now := float64(time.Now().UnixMicro()) / 1e6
			if err := syscall.Kill(p.pid, syscall.SIGKILL); err != nil {
				r.t.Fatal(err)
			}
			return now
		}
	}
	r.t.Fatalf("rank %s of %s is not running", last, r.name)
	return 0
}

func (r *trial) restart() float64 { return r.running(r.kill()) }

// cancel returns when the trial's processes have gone.
func (r *trial) cancel() {
	if r.run != "" {
		r.c.MustRun("dispatch", "cancel", r.run)
	} else {
		r.c.MustRun("scancel", "--full", "--signal=KILL", "--name="+r.name)
	}
	r.c.Eventually(r.name+" has ended", func() bool { return len(r.processes()) == 0 })
}

// process is one of a trial's, as this machine sees it from outside the lab's nodes.
type process struct {
	pid  int
	argv []string
	env  map[string]string
}

func (p process) read(name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, name))
	return string(data)
}

func (r *trial) processes() []process {
	entries, _ := os.ReadDir("/proc")
	var list []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := process{pid: pid, env: map[string]string{}}
		env := strings.Split(p.read("environ"), "\x00")
		if !slices.Contains(env, "TRIAL="+r.dir) {
			continue
		}
		for _, variable := range env {
			name, value, _ := strings.Cut(variable, "=")
			p.env[name] = value
		}
		p.argv = strings.Split(p.read("cmdline"), "\x00")
		list = append(list, p)
	}
	return list
}
