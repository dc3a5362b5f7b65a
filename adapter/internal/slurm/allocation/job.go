package allocation

import (
	"context"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
)

// gresVariable holds a job's number and its slurm.Gres, so that the controller is asked once and not for each step.
const gresVariable = "DISPATCH_SLURM_GRES"

// A job is what is known of the Slurm job that an environment belongs to.
type job struct {
	env  []string
	gres slurm.Gres
}

// Describe returns the variables that dispatch's own steps need in a job that begins with env.
func Describe(ctx context.Context, env []string) []string {
	j := readJob(ctx, env)
	if j.gres == "" {
		return slurm.Pin(env)
	}
	return append(slurm.Pin(env), gresVariable+"="+j.getenv("SLURM_JOB_ID")+" "+string(j.gres))
}

func readJob(ctx context.Context, env []string) job {
	j := job{env: env}
	id := j.getenv("SLURM_JOB_ID")
	if known, ok := strings.CutPrefix(j.getenv(gresVariable), id+" "); ok {
		j.gres = slurm.Gres(known)
		return j
	}
	// Under salloc the caller is on none of the job's nodes, and its variables do not tell of GPUs.
	if j.gpusHere() > 0 || j.getenv("SLURMD_NODENAME") == "" {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		// Without an answer, the job's variables have to do.
		j.gres, _ = slurm.Client{}.Gres(ctx, id)
	}
	return j
}

func (j job) getenv(name string) string { return slurm.Getenv(j.env, name) }

func (j job) number(name string) int {
	n, _ := strconv.Atoi(j.getenv(name))
	return n
}

func (j job) gpusHere() int { return j.number("SLURM_GPUS_ON_NODE") }

func (j job) hasGPUs() bool {
	if j.gres != "" {
		return j.gres.HasGPUs()
	}
	return j.gpusHere() > 0
}

// countedByNode reports whether a step that says nothing of GPUs gets the job's number on each node.
func (j job) countedByNode() bool {
	if j.gres != "" {
		return j.gres.GPUsPerNode() > 0
	}
	return j.gpusPerTask() == "" && j.getenv("SLURM_GPUS") == ""
}

// gpusPerNode returns the type, with its colon, and the number of the GPUs that the job asked for on every
// node. The number is 0 if the nodes differ, or it is not known. An exclusive job has more than it asked for.
func (j job) gpusPerNode() (kind string, count int) {
	if j.countedByNode() {
		return "", j.gres.GPUsPerNode()
	}
	split := func(request string) (kind string, count int) {
		if strings.Contains(request, ",") {
			return "", 0
		}
		colon := strings.LastIndexByte(request, ':')
		count, _ = strconv.Atoi(request[colon+1:])
		return request[:colon+1], count
	}
	if kind, each := split(j.gpusPerTask()); each > 0 {
		tasks, _, _ := strings.Cut(j.getenv("SLURM_TASKS_PER_NODE"), "(") // as in 4(x2), or 4(x2),3
		if n, err := strconv.Atoi(tasks); err == nil && !strings.Contains(j.getenv("SLURM_TASKS_PER_NODE"), ",") {
			return kind, each * n
		}
		return "", 0
	}
	// Slurm is free to spread a total unevenly.
	if j.number("SLURM_JOB_NUM_NODES") == 1 {
		return split(j.getenv("SLURM_GPUS"))
	}
	return "", 0
}

// gpusPerTask returns the job's --gpus-per-task. Recent versions of Slurm give it only among the task's other
// resources, as in cpu=8,gres/gpu:a100=1.
func (j job) gpusPerTask() string {
	if request := j.getenv("SLURM_GPUS_PER_TASK"); request != "" {
		return request
	}
	var requests []string
	for entry := range strings.SplitSeq(j.getenv("SLURM_TRES_PER_TASK"), ",") {
		if request, ok := strings.CutPrefix(strings.NewReplacer("/", ":", "=", ":").Replace(entry), "gres:gpu:"); ok {
			requests = append(requests, request)
		}
	}
	return strings.Join(requests, ",")
}

// threadsPerCore returns the threads of each core that the job's CPU counts include, or "" for all.
func (j job) threadsPerCore() string {
	if j.getenv("SLURM_HINT") == "nomultithread" {
		return "1"
	}
	return j.getenv("SLURM_THREADS_PER_CORE")
}
