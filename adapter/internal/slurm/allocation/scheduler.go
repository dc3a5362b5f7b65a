// Package allocation is Slurm as it is seen from inside a job: its nodes, its steps, and what srun says of them.
package allocation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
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

// keptPrefix hides from srun the variables that it must not see and that training code reads.
const keptPrefix = "DISPATCH_JOB_"

var keptVariables = []string{
	"SLURM_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_JOB_GPUS",
	"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_JOB_NAME", "SLURM_JOB_END_TIME", "SLURM_RESTART_COUNT", "SLURM_TMPDIR",
}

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
	for _, name := range keptVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, keptPrefix+name+"="+value)
		}
	}
	own := []string{"--no-kill", "--kill-on-bad-exit=0", "--wait=0"}
	if gpus := gpusPerNode(os.Getenv); gpus != "" {
		own = append(own, "--gpus-per-node="+gpus)
	}
	return slurm.OnEach(context.Background(), nodes, env, append(own, options...), argv...)
}

// gpusPerNode returns what a step with one task a node must ask for to get the GPUs of a job that counted
// them by task or in total. Left alone, it gets one task's. It returns "" where nothing need or can be said.
func gpusPerNode(getenv func(string) string) string {
	split := func(request string) (kind string, count int) {
		colon := strings.LastIndexByte(request, ':')
		count, _ = strconv.Atoi(request[colon+1:])
		return request[:colon+1], count
	}
	if kind, each := split(gpusPerTask(getenv)); each > 0 && !strings.Contains(kind, ",") {
		fewest := 0
		for group := range strings.SplitSeq(getenv("SLURM_TASKS_PER_NODE"), ",") { // as in 4(x2),3
			number, _, _ := strings.Cut(group, "(")
			if tasks, _ := strconv.Atoi(number); fewest == 0 || tasks < fewest {
				fewest = tasks
			}
		}
		return kind + strconv.Itoa(each*max(fewest, 1))
	}
	kind, total := split(getenv("SLURM_GPUS"))
	here, _ := strconv.Atoi(getenv("SLURM_GPUS_ON_NODE"))
	if nodes, _ := strconv.Atoi(getenv("SLURM_JOB_NUM_NODES")); total > 0 && total == here*nodes && !strings.Contains(kind, ",") {
		return kind + strconv.Itoa(here)
	}
	return ""
}

// gpusPerTask returns the job's --gpus-per-task. Recent versions of Slurm give it only among the task's other
// resources, as in cpu=8,gres/gpu:a100=1.
func gpusPerTask(getenv func(string) string) string {
	var requests []string
	for entry := range strings.SplitSeq(getenv("SLURM_TRES_PER_TASK"), ",") {
		if request, ok := strings.CutPrefix(strings.NewReplacer("/", ":", "=", ":").Replace(entry), "gres:gpu:"); ok {
			requests = append(requests, request)
		}
	}
	return cmp.Or(getenv("SLURM_GPUS_PER_TASK"), strings.Join(requests, ","))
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
	case says("Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted"):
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
		if tracker = config.Proctrack; tracker == "" {
			return false, fmt.Errorf("%w; set DISPATCH_SLURM_PROCTRACK to the site's ProctrackType", cmp.Or(err, errors.New("scontrol names no process tracker")))
		}
	}
	return strings.TrimPrefix(tracker, "proctrack/") == "linuxproc", nil
}

// WorkerEnvironment implements [launcher.Scheduler].
func (Scheduler) WorkerEnvironment(env []string, task *launcher.Task) []string {
	env = slices.Clone(env)
	for i, entry := range env {
		if strings.HasPrefix(entry, keptPrefix+"SLURM_") {
			env[i] = strings.TrimPrefix(entry, keptPrefix)
		}
	}
	if task == nil {
		return env
	}
	for name, value := range map[string]int{
		"SLURM_PROCID": task.Rank, "SLURM_LOCALID": task.LocalRank, "SLURM_NTASKS": task.World, "SLURM_NPROCS": task.World,
		"SLURM_NTASKS_PER_NODE": task.LocalWorld,
	} {
		env = append(env, name+"="+strconv.Itoa(value))
	}
	return env
}
