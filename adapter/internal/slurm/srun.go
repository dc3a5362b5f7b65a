package slurm

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// OnEach returns the srun that runs argv once on each of the nodes, beside the job's other steps. Its tasks
// are no MPI ranks, unless the options say so. Ending ctx kills srun, whereupon Slurm kills its tasks.
func OnEach(ctx context.Context, nodes, env, options []string, argv ...string) *exec.Cmd {
	count := strconv.Itoa(len(nodes))
	own := []string{
		"--overlap", "--export=ALL", "--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
		"--nodelist=" + strings.Join(nodes, ","), "--mpi=none",
	}
	cmd := command(ctx, "srun", slices.Concat(own, options, argv)...)
	cmd.Env, cmd.WaitDelay = StepEnvironment(env), time.Second
	return cmd
}

// UnreachedNodes returns those of the nodes on which srun says, in its lines, that it could start no task since
// the node did not answer. Slurm goes on allocating a dead node until its SlurmdTimeout has passed.
func UnreachedNodes(lines, nodes []string) (unreached []string) {
	for _, line := range lines {
		_, notice, _ := strings.Cut(line, "srun: error: Task launch for ")
		_, notice, _ = strings.Cut(notice, " failed on node ")
		node, cause, _ := strings.Cut(notice, ": ")
		silent := slices.ContainsFunc(unreachableWords, func(words string) bool { return strings.Contains(cause, words) })
		if silent && slices.Contains(nodes, node) && !slices.Contains(unreached, node) {
			unreached = append(unreached, node)
		}
	}
	return unreached
}

// WithoutFabric returns the options for a step that does not use the fast network, in a job with this
// environment. On Slingshot each step otherwise reserves a share of the network cards for each of its CPUs.
func WithoutFabric(env []string) []string {
	// Earlier releases refuse no_vni. It came with 23.02, as this variable did.
	if Getenv(env, "SLURM_JOB_START_TIME") == "" {
		return nil
	}
	if ReadConfFile(ConfPath(env), "slurm.conf").Value("switchtype") != "switch/hpe_slingshot" {
		return nil
	}
	return []string{"--network=no_vni"}
}

// Unbound returns the variables that let each task of a step use all of the step's CPUs on its node. A site's
// default binding would give it one.
func Unbound(env []string) []string {
	conf := ReadConfFile(ConfPath(env), "slurm.conf")
	plugins := conf.Value("taskplugin")
	if len(conf) > 0 && (plugins == "task/none" || plugins == "none") {
		return nil // nothing binds, and Slurm 22.05 would say so in every step
	}
	return []string{"SLURM_CPU_BIND=none"}
}
