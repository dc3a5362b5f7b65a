package allocation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher"
)

// srun takes many of a job's variables for options, so they travel to the tasks under other names.
const (
	carriedPrefix     = "DISPATCH_JOB_"
	leftoversVariable = "DISPATCH_STEP_LEFTOVERS"
)

// jobWideVariables describe the job, so its values win over those that srun gives a step of another shape.
var jobWideVariables = []string{
	"SLURM_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK",
	"SLURM_TRES_PER_TASK", "SLURM_JOB_GPUS", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU",
	"SLURM_JOB_NAME", "SLURM_JOB_NUM_NODES", "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE", "SLURM_JOB_END_TIME",
	"SLURM_RESTART_COUNT", "SLURM_TMPDIR", "SLURM_STEP_NODELIST",
}

// callersPrefixes begin the variables that describe the caller's own step or node, and would mislead another.
var callersPrefixes = []string{
	"SLURM_STEP_", "SLURM_SRUN_", "SLURM_PTY_", "SLURM_CPU_BIND", "SLURM_PMI", "SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE",
	"SLURM_NTASKS_PER_NODE",
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func only(env []string, names ...string) []string {
	return slurm.Without(env, func(name string) bool { return !slices.Contains(names, name) })
}

func jobWide(env []string) []string { return only(env, jobWideVariables...) }

// carry returns the job's variables that srun must not see. They describe a job that has only the work nodes.
func carry(env, workNodes []string) []string {
	seen := slurm.StepEnvironment(env)
	carried := slurm.Without(env, func(name string) bool {
		callers := slices.ContainsFunc(callersPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		return callers || slurm.IsMPIIdentity(name) || !strings.HasPrefix(name, "SLURM_") && !strings.HasPrefix(name, "SRUN_") ||
			len(only(seen, name)) > 0
	})
	all, _ := slurm.ExpandHosts(slurm.Getenv(env, "SLURM_JOB_NODELIST"))
	if len(workNodes) == 0 || len(workNodes) >= len(all) {
		return carried
	}
	cpus := CPUsByNode(job{env: env}.getenv)
	nodes := slices.DeleteFunc(all, func(node string) bool { return !slices.Contains(workNodes, node) })
	var counts []int
	for _, node := range nodes {
		counts = append(counts, cpus[node])
	}
	return append(carried, "SLURM_JOB_NUM_NODES="+strconv.Itoa(len(nodes)), "SLURM_JOB_NODELIST="+strings.Join(nodes, ","),
		"SLURM_JOB_CPUS_PER_NODE="+repeats(counts))
}

// rankOrder lists a step's nodes in the order of their ranks, where Slurm's order is another. JAX and
// Lightning look for rank 0 on the first.
func rankOrder(env, nodes []string) []string {
	all, _ := slurm.ExpandHosts(slurm.Getenv(env, "SLURM_JOB_NODELIST"))
	if slices.IsSortedFunc(nodes, func(a, b string) int { return slices.Index(all, a) - slices.Index(all, b) }) {
		return nil
	}
	return []string{"SLURM_STEP_NODELIST=" + strings.Join(nodes, ",")}
}

// repeats writes counts as Slurm does: 4(x2),3.
func repeats(counts []int) string {
	var groups []string
	for len(counts) > 0 {
		times := slices.IndexFunc(counts, func(count int) bool { return count != counts[0] })
		if times < 0 {
			times = len(counts)
		}
		group := strconv.Itoa(counts[0])
		if times > 1 {
			group += fmt.Sprintf("(x%d)", times)
		}
		groups, counts = append(groups, group), counts[times:]
	}
	return strings.Join(groups, ",")
}

// restore turns a task's environment into the one that a plain srun in the job's script would have given it.
func restore(env []string) []string {
	leftovers := strings.Fields(slurm.Getenv(env, leftoversVariable))
	isCarried := func(name string) bool {
		return strings.HasPrefix(name, carriedPrefix+"SLURM_") || strings.HasPrefix(name, carriedPrefix+"SRUN_")
	}
	restored := slurm.Without(env, func(name string) bool {
		return isCarried(name) || name == leftoversVariable || name == dueVariable || slices.Contains(leftovers, name)
	})
	for _, entry := range env {
		if !isCarried(nameOf(entry)) {
			continue
		}
		entry = strings.TrimPrefix(entry, carriedPrefix)
		name := nameOf(entry)
		if len(only(restored, name)) == 0 || slices.Contains(jobWideVariables, name) {
			restored = append(slurm.Without(restored, func(other string) bool { return other == name }), entry)
		}
	}
	return restored
}

// asTask describes a worker as a task that Slurm had started itself.
func asTask(env []string, task launcher.Task) []string {
	if task.LocalWorld > 1 {
		// Even where the user asked for it, one identity cannot serve several processes.
		env = slurm.Without(env, slurm.IsMPIIdentity)
	}
	var neighbours []string
	for local := range task.LocalWorld {
		neighbours = append(neighbours, strconv.Itoa(task.Rank-task.LocalRank+local))
	}
	world := strconv.Itoa(task.World)
	env = append(env, "SLURM_PROCID="+strconv.Itoa(task.Rank), "SLURM_LOCALID="+strconv.Itoa(task.LocalRank),
		"SLURM_NTASKS="+world, "SLURM_NPROCS="+world, "SLURM_STEP_NUM_TASKS="+world, "SLURM_DISTRIBUTION=block",
		"SLURM_NTASKS_PER_NODE="+strconv.Itoa(task.LocalWorld), "SLURM_GTIDS="+strings.Join(neighbours, ","))
	if len(task.Layout) > 0 {
		layout := repeats(task.Layout)
		env = append(env, "SLURM_NODEID="+strconv.Itoa(task.Node), "SLURM_TASKS_PER_NODE="+layout, "SLURM_STEP_TASKS_PER_NODE="+layout)
	}
	return env
}
