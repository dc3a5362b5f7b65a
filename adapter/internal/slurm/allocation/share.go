package allocation

import (
	"runtime"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
)

// A request is a step that is to have all of the job's CPUs and GPUs on its nodes, unless its options say less.
type request struct {
	job     job
	nodes   []string
	tasks   int
	options []string
	apart   bool
}

// A share is what srun must be told for a request.
type share struct {
	options, variables []string
	// leftovers name the variables that only these options and variables give the tasks.
	leftovers []string
	due       due
}

// names reports whether one of the options is, or begins with, one of these long names, or is one of these letters.
func (r request) names(names ...string) bool {
	return slices.ContainsFunc(r.options, func(option string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			if len(name) == 1 {
				return strings.HasPrefix(option, "-"+name)
			}
			return strings.HasPrefix(option, "--"+name)
		})
	})
}

func (r request) countsCPUs() bool { return r.names("cpus-per", "c") }

func (r request) countsGPUs() bool {
	return r.names("gpus", "G", "gres=", "tres-per-task", "ntasks-per-gpu") || slices.Contains(r.options, "--gres")
}

func (r request) share() share {
	var s share
	r.shareGPUs(&s)
	r.shareCPUs(&s)
	if r.job.hasGPUs() && r.names("container-image") {
		s.variables = append(s.variables, driverInImage(r.job.env)...)
	}
	return s
}

func (r request) shareGPUs(s *share) {
	j := r.job
	if !j.hasGPUs() || r.apart || r.countsGPUs() {
		return
	}
	kind, count := j.gpusPerNode()
	exclusive := count > 0 && j.gpusHere() > count
	// Only a step on one node can be given the same GPU twice.
	exposed := len(r.nodes) == 1 && max(count, j.gpusHere()) > 1 && !exclusive
	switch {
	case exposed, count == 0 && !j.countedByNode():
		s.variables = append(s.variables, j.gres.AllGPUs()...)
		s.leftovers = append(s.leftovers, "SLURM_GPUS_PER_SOCKET", "SLURM_GRES")
	case !j.countedByNode():
		// Left alone, the step would get one task's GPUs.
		s.options = append(s.options, "--gpus-per-node="+kind+strconv.Itoa(count))
		s.variables = append(s.variables, j.gres.KeepOthers()...)
		s.leftovers = append(s.leftovers, "SLURM_GPUS_PER_NODE", "SLURM_GRES")
	}
	if r.names("gpu-bind", "tres-bind", "accel-bind") || r.tasks > len(r.nodes) && j.getenv("SLURM_GPU_BIND") != "" {
		return
	}
	s.due.GPUs = count
	if count == 0 && !j.countedByNode() {
		s.due.Node, s.due.GPUs = j.getenv("SLURMD_NODENAME"), j.gpusHere()
	}
}

func (r request) shareCPUs(s *share) {
	if r.countsCPUs() {
		return
	}
	binds := r.names("cpu-bind", "cpu_bind", "hint")
	if !binds {
		s.variables = append(s.variables, slurm.Unbound(r.job.env)...)
	}
	if r.apart || r.names("exact", "overcommit", "O") {
		return
	}
	cpus, fewest, most := CPUsByNode(r.job.getenv), 0, 0
	for i, node := range r.nodes {
		if i == 0 || cpus[node] < fewest {
			fewest = cpus[node]
		}
		most = max(most, cpus[node])
	}
	if r.tasks == len(r.nodes) || !binds {
		// Where slurm.conf overstates a node, even the batch step has fewer CPUs than the job.
		s.due.CPUs = min(fewest, runtime.NumCPU())
	}
	// A task that is bound gets as many CPUs as it counts. And before 26.05, a step on one node that counts
	// none gets only the cores that are near its GPUs.
	needsCount := r.names("cpu-bind", "cpu_bind") || len(r.nodes) == 1 && r.job.hasGPUs()
	dividesEvenly := fewest > 0 && fewest == most && r.tasks%len(r.nodes) == 0 && fewest%(r.tasks/len(r.nodes)) == 0
	// These change what a count of CPUs means, so Slurm might refuse the job's.
	recounts := r.names("hint", "threads-per-core", "ntasks-per-core", "mem-per-cpu", "tres-per-task")
	if !needsCount || !dividesEvenly || recounts {
		return
	}
	s.options = append(s.options, "--cpus-per-task="+strconv.Itoa(fewest*len(r.nodes)/r.tasks))
	s.leftovers = append(s.leftovers, "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK")
	if threads := r.job.threadsPerCore(); threads != "" {
		s.options = append(s.options, "--threads-per-core="+threads)
	}
}

// preferences returns the job's variables through which a user chooses how srun starts an ordinary step.
func (r request) preferences() []string {
	names := []string{"SLURM_MPI_TYPE", "SLURM_NETWORK", "SLURM_MEM_BIND", "SLURM_OOM_KILL_STEP"}
	if r.countsCPUs() {
		// They would bind a task that counts no CPUs to one.
		names = append(names, "SLURM_CPU_BIND", "SLURM_HINT")
	}
	if r.tasks > len(r.nodes) {
		// It would bind a node's only task to one GPU.
		names = append(names, "SLURM_GPU_BIND")
	}
	return only(r.job.env, names...)
}

// environment returns what srun needs beside a StepEnvironment. The tasks are to get the carried variables.
func (s share) environment(carried []string) []string {
	env := append(slices.Clone(s.variables), s.due.entry(), leftoversVariable+"="+strings.Join(s.leftovers, " "))
	for _, entry := range carried {
		env = append(env, carriedPrefix+entry)
	}
	return env
}
