package slurm

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
)

// batchOnly are the options that salloc lacks, or that make no sense for a person who is waiting.
var batchOnly = []string{
	"array", "batch", "begin", "chdir", "comment", "deadline", "dependency", "error", "export", "export-file", "get-user-env", "hold",
	"ignore-pbs", "input", "kill-on-invalid-dep", "mail-type", "mail-user", "no-kill", "no-requeue", "open-mode", "output", "propagate", "signal",
}

// Interactive returns the command that waits for the allocation that a script's directives describe, and
// runs argv on its first node with all that the job has there. With pty, argv gets a terminal.
func Interactive(directives plan.Options, token string, env []string, pty bool, argv ...string) *exec.Cmd {
	args := []string{commentFlag(directives, token)}
	for _, option := range directives {
		if !slices.Contains(batchOnly, option.Name) {
			args = append(args, flagOf(option))
		}
	}
	// An interactive step holds no resources, so that srun works inside it.
	args = append(args, "srun", "--interactive", "--preserve-env", "--export=ALL", "--mpi=none")
	if pty {
		args = append(args, "--pty")
	}
	cmd := exec.Command("salloc", append(args, argv...)...)
	// The shell gets the site's defaults that the job would get.
	for _, entry := range submitEnvironment(Without(env, func(name string) bool { return hasPrefix(name, "SALLOC_") }), directives) {
		if rest, ok := strings.CutPrefix(entry, "SBATCH_"); ok {
			cmd.Env = append(cmd.Env, "SALLOC_"+rest)
		}
		cmd.Env = append(cmd.Env, entry)
	}
	return cmd
}

// Beside returns the srun that runs argv once on each of some nodes of a running job, from inside that
// job or from anywhere else. number is its SLURM_JOB_ID.
func (c Client) Beside(ctx context.Context, number string, nodes, options []string, argv ...string) *exec.Cmd {
	options = append([]string{"--jobid=" + number}, options...)
	if c.Cluster != "" {
		options = append(options, "--clusters="+c.Cluster)
	}
	env := Without(os.Environ(), func(name string) bool { return name == "SLURM_JOB_ID" || hasPrefix(name, "SLURM_ARRAY_") })
	return OnEach(ctx, nodes, env, options, argv...)
}

// Visit is Beside for a person's command on one node, which gets all that the job has there.
func (c Client) Visit(ctx context.Context, number, node string, options []string, argv ...string) *exec.Cmd {
	cmd := c.Beside(ctx, number, []string{node}, options, argv...)
	cmd.Env = append(cmd.Env, Unbound(cmd.Env)...)
	// If the controller does not answer, srun will say so.
	if gres, _ := c.Gres(ctx, number); gres.HasGPUs() {
		cmd.Env = append(cmd.Env, gres.AllGPUs()...)
	}
	return cmd
}
