package allocation

import (
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"dispatch-slurm/adapter/internal/slurm"
)

// Step is one srun inside this job.
type Step struct {
	Name  string
	Nodes []string
	Tasks int
	// Apart gives the step CPUs and GPUs that no other such step has. Any other step overlaps all.
	Apart bool
	// Options come last, and so win.
	Options []string
}

// Argv returns the srun that runs a program as the step. Its environment must be a StepEnvironment.
// A task that fails does not end the others, since they may be saving: see ReadNotice.
func (s Step) Argv(program []string) []string {
	srun, err := exec.LookPath("srun") // setup may have changed PATH
	if err != nil {
		srun = "srun"
	}
	argv := []string{
		srun, "--job-name=" + s.Name, "--export=ALL", "--input=none", "--kill-on-bad-exit=0", "--wait=0",
		"--nodes=" + strconv.Itoa(len(s.Nodes)), "--ntasks=" + strconv.Itoa(s.Tasks), "--nodelist=" + strings.Join(s.Nodes, ","),
	}
	if s.Apart {
		// Slurm would wait until the time limit for resources that a background step or a dead node holds.
		argv = append(argv, "--exact", "--immediate=300")
	} else {
		argv = append(argv, "--overlap")
	}
	return slices.Concat(argv, s.Options, program)
}

// StepGPUs returns the option that gives a step with one task a node all of the job's GPUs, if it needs one.
func StepGPUs(getenv func(string) string) []string {
	if gpus := gpusPerNode(getenv); gpus != "" {
		return []string{"--gpus-per-node=" + gpus}
	}
	return nil
}

// JobVariables returns the entries of env that StepEnvironment removes and that training code reads.
func JobVariables(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(keptVariables, name)
	})
}

// CPUsByNode reads what the job has on each node from its environment. It is empty if that does not say.
func CPUsByNode(getenv func(string) string) map[string]int {
	nodes, _ := slurm.ExpandHosts(getenv("SLURM_JOB_NODELIST"))
	cpus := map[string]int{}
	for group := range strings.SplitSeq(getenv("SLURM_JOB_CPUS_PER_NODE"), ",") { // as in 4(x2),3
		number, repeat, _ := strings.Cut(strings.TrimSuffix(group, ")"), "(x")
		count, err := strconv.Atoi(number)
		times, _ := strconv.Atoi(repeat)
		for times = max(times, 1); err == nil && times > 0 && len(nodes) > 0; times-- {
			cpus[nodes[0]], nodes = count, nodes[1:]
		}
	}
	return cpus
}

// Notice is what one of Slurm's own lines in a step's standard error says.
type Notice struct {
	// Node, Task and Code are set when Failed, for a task that did not exit 0.
	Failed     bool
	Node       string
	Task, Code int

	OutOfMemory bool
	Dead        []string
}

var taskEnding = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^srun: error: ([^\s:]+): tasks? (\d+)[\d,-]*: (?:Exited with exit code (\d+)|(.+?)(?: \(core dumped\))?)$`)
})

// ReadNotice reports whether a line is Slurm's, and what it says.
func ReadNotice(line string) (Notice, bool) {
	if !strings.HasPrefix(line, "srun: ") && !strings.HasPrefix(line, "slurmstepd: ") && !strings.HasPrefix(line, "slurmstepd-") {
		return Notice{}, false
	}
	notice := Notice{Dead: Scheduler{}.Explain(line).Dead, OutOfMemory: strings.HasSuffix(line, ": Out Of Memory")}
	if match := taskEnding().FindStringSubmatch(line); match != nil {
		notice.Failed, notice.Node = true, match[1]
		notice.Task, _ = strconv.Atoi(match[2])
		notice.Code, _ = strconv.Atoi(match[3])
		for signal := syscall.Signal(1); signal < 32; signal++ {
			if strings.EqualFold(signal.String(), match[4]) {
				notice.Code = 128 + int(signal)
			}
		}
	}
	return notice, true
}
