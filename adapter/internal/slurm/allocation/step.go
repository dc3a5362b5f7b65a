package allocation

import (
	"context"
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

// ownResources are the options of a step that is Apart. Without --immediate, Slurm would wait until the time limit for
// resources that a background step or a dead node holds.
var ownResources = []string{"--exact", "--immediate=300"}

// Command returns the srun that runs a program as the step, and its environment. env is the job's, and
// workNodes are its nodes less the spares. The program should call EnterTask before anything else.
// A task that fails does not end the others, since they may be saving: see ReadNotice.
func (s Step) Command(ctx context.Context, env, workNodes, program []string) (argv, srunEnv []string) {
	srun, err := exec.LookPath("srun") // setup may have changed PATH
	if err != nil {
		srun = "srun"
	}
	argv = []string{
		srun, "--job-name=" + s.Name, "--export=ALL", "--input=none", "--kill-on-bad-exit=0", "--wait=0",
		"--nodes=" + strconv.Itoa(len(s.Nodes)), "--ntasks=" + strconv.Itoa(s.Tasks), "--nodelist=" + strings.Join(s.Nodes, ","),
	}
	if s.Apart {
		argv = append(argv, ownResources...)
	} else {
		argv = append(argv, "--overlap")
	}
	request := request{job: readJob(ctx, env), nodes: s.Nodes, tasks: s.Tasks, options: s.Options, apart: s.Apart}
	share := request.share()
	carried := carry(env, workNodes)
	if s.Apart || request.countsCPUs() || request.countsGPUs() || request.names("mem") {
		carried = slurm.Without(carried, countsTheJobsShare)
	}
	// env sets those that programs read most, even in an image where EnterTask cannot run.
	if !strings.Contains(program[0], "=") {
		program = slices.Concat([]string{"/usr/bin/env"}, jobWide(carried), program)
	}
	srunEnv = slices.Concat(slurm.StepEnvironment(env), request.preferences(), share.environment(carried))
	return slices.Concat(argv, share.options, s.Options, program), srunEnv
}

// apartOption, among the options of OnEach's srun, takes the place of its --overlap. srun refuses the two together, so it
// can mean nothing else there.
const apartOption = "--exclusive"

// AgentOptions returns the options with which a launcher's agents get what this step would.
func (s Step) AgentOptions() []string {
	if !s.Apart {
		return s.Options
	}
	return slices.Concat([]string{apartOption}, ownResources, s.Options)
}

// countsTheJobsShare picks the variables that would mislead a step which has less than the job.
func countsTheJobsShare(name string) bool {
	return strings.Contains(name, "_PER_") || name == "SLURM_GPUS"
}

// OnEach returns the srun that runs argv once on each of the nodes, with all that the job has there and
// with its variables. env is the job's, and binary is a dispatch that the nodes can run.
func OnEach(ctx context.Context, binary string, nodes, env, options []string, argv ...string) *exec.Cmd {
	return onEach(ctx, nodes, env, options, append([]string{binary, ExecCommand}, argv...))
}

// InImage is OnEach for options that start a container, whose image may be unable to run dispatch.
func InImage(ctx context.Context, nodes, env, options []string, argv ...string) *exec.Cmd {
	return onEach(ctx, nodes, env, options, slices.Concat([]string{"/usr/bin/env"}, jobWide(carry(env, nodes)), argv))
}

func onEach(ctx context.Context, nodes, env, options, argv []string) *exec.Cmd {
	apart := slices.Contains(options, apartOption)
	share := request{job: readJob(ctx, env), nodes: nodes, tasks: len(nodes), options: options, apart: apart}.share()
	cmd := slurm.OnEach(ctx, nodes, env, slices.Concat(share.options, options), argv...)
	carried := slices.Concat(carry(env, nodes), rankOrder(env, nodes))
	if apart {
		overlap := slices.Index(cmd.Args, "--overlap")
		cmd.Args, carried = slices.Delete(cmd.Args, overlap, overlap+1), slurm.Without(carried, countsTheJobsShare)
	}
	cmd.Env = slices.Concat(cmd.Env, only(env, "SLURM_NETWORK"), share.environment(carried))
	return cmd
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
