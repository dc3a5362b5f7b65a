// Package allocation is Slurm as it is seen from inside a job: its nodes, its steps, and what srun says of them.
package allocation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher"
)

// Scheduler is the Slurm job that this process runs in, as the launcher's scheduler.
type Scheduler struct{}

// Inside reports whether this process runs in a Slurm job.
func Inside() bool { return os.Getenv("SLURM_JOB_ID") != "" }

// Here implements [launcher.Scheduler]. Under salloc the caller may be on none of the job's nodes.
func (Scheduler) Here() launcher.Node {
	node := launcher.Local{}.Here()
	node.Name, node.Job = cmp.Or(os.Getenv("SLURMD_NODENAME"), node.Name), os.Getenv("SLURM_JOB_ID")
	if cpus, err := strconv.Atoi(os.Getenv("SLURM_CPUS_ON_NODE")); err == nil && cpus > 0 {
		node.CPUs = cpus
	}
	return node
}

// Nodes implements [launcher.Scheduler]. This node comes first.
func (a Scheduler) Nodes() ([]string, error) {
	if tasks, _ := strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS")); tasks > 1 {
		return nil, fmt.Errorf("srun has started %d copies of 'launch train', which starts the workers on all nodes itself; remove the srun in front of it", tasks)
	}
	nodes, err := slurm.ExpandHosts(cmp.Or(os.Getenv("SLURM_JOB_NODELIST"), os.Getenv("SLURM_NODELIST")))
	if err == nil && len(nodes) == 0 {
		err = errors.New("SLURM_JOB_ID is set and SLURM_JOB_NODELIST is not; run inside sbatch or salloc, or unset SLURM_JOB_ID to train on this machine")
	}
	if i := slices.Index(nodes, a.Here().Name); i > 0 {
		nodes = slices.Concat(nodes[i:i+1], nodes[:i], nodes[i+1:])
	}
	return nodes, err
}

// Step implements [launcher.Scheduler]. The launcher decides when its agents end, whatever the site's
// KillOnBadExit and WaitTime say, and even if a node fails.
func (Scheduler) Step(nodes, options, argv []string) *exec.Cmd {
	env := os.Environ()
	own := []string{"--no-kill", "--kill-on-bad-exit=0", "--wait=0"}
	options = mountInImage(options, filepath.Dir(argv[0]), os.Getenv("DISPATCH_RUN_DIR"))
	cmd := onEach(context.Background(), nodes, env, append(own, options...), argv)
	// Under OOMKillStep the agent would die with its worker, and could not say why. Releases before 24.11 ignore this.
	cmd.Env = append(cmd.Env, "SLURM_OOM_KILL_STEP=0")
	return cmd
}

// CheckShare implements [launcher.ShareChecker].
func (Scheduler) CheckShare() (warning string, err error) {
	gpus, cpus := shortfalls(os.Environ(), runtime.NumCPU())
	if gpus != "" {
		return "", fmt.Errorf("%s; to train on fewer, name their number in train.srun, as in [--gpus-per-node=1]", gpus)
	}
	if cpus != "" {
		warning = "warning: " + cpus + "; look for binding options in train.srun"
	}
	return warning, nil
}

var deadNodes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(?:Node failure on|failed on node) ([^\s:]+)`)
})

// Explain implements [launcher.Scheduler].
func (Scheduler) Explain(stderr string) launcher.StepFailure {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(stderr, text) })
	}
	var failure launcher.StepFailure
	for _, match := range deadNodes().FindAllStringSubmatch(stderr, -1) {
		nodes, _ := slurm.ExpandHosts(match[1])
		failure.Dead = append(failure.Dead, nodes...)
	}
	switch {
	case !says("Unable to confirm allocation", "Unable to create step"):
	case says(slurm.ControllerAwayWords...):
		failure.RetryFor = 10 * time.Minute
	case says("Memory required by task is not available"):
		// A controller that has just restarted can say this of a step that it accepts a moment later.
		failure.RetryFor = 30 * time.Second
	}
	failure.Refused = says("unrecognized option", "invalid option", "requires an argument", "is ambiguous", "Invalid numeric value",
		"error: Invalid --", "More processors requested than permitted", "Invalid generic resource", "execve():", "executable file not found")
	if says("Insufficient GRES available") {
		failure.Refused, failure.Advice = true, "ask for the same number of GPUs on every node, with gpusPerNode or --gpus-per-node"
	}
	return failure
}

// SignalsAll implements [launcher.Scheduler]. Under pgid the workers, which have process groups of their
// own, get nothing from Slurm, as under cgroup.
func (Scheduler) SignalsAll(ctx context.Context) (bool, error) {
	tracker := os.Getenv("DISPATCH_SLURM_PROCTRACK")
	if tracker == "" || tracker == "unknown" {
		config, err := slurm.Client{}.Config(ctx)
		if tracker = config.Tracker(); tracker == "" {
			return false, fmt.Errorf("%w; set DISPATCH_SLURM_PROCTRACK to the site's ProctrackType", cmp.Or(err, errors.New("scontrol names no process tracker")))
		}
	}
	return slurm.SignalsEveryProcess(tracker), nil
}

// WorkerEnvironment implements [launcher.Scheduler].
func (Scheduler) WorkerEnvironment(env []string, task *launcher.Task) []string {
	env = restore(env)
	if task == nil {
		return env
	}
	return asTask(env, *task)
}
