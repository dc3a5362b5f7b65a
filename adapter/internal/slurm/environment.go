package slurm

import (
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
)

// siteVariables tell Slurm's commands how to find the controller. Slurm does not derive them from a job.
var siteVariables = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET"}

// deviceVariables are set by Slurm for the GPUs of a job or step.
var deviceVariables = []string{"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}

// siteDefaults maps the variables through which a site supplies defaults to their options. Variables
// beat directives, so each is kept only where the job does not name the option.
var siteDefaults = map[string]string{
	"SBATCH_ACCOUNT": "account", "SBATCH_PARTITION": "partition", "SBATCH_QOS": "qos",
	"SBATCH_RESERVATION": "reservation", "SBATCH_WCKEY": "wckey", "SBATCH_CLUSTERS": "clusters",
	"SLURM_CLUSTERS": "clusters",
}

// Without returns a copy of env that lacks the variables for which drop is true.
func Without(env []string, drop func(name string) bool) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return drop(name)
	})
}

// Getenv returns a variable's value in env, where the last entry wins, or "".
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// IsMPIIdentity reports whether a variable makes a process one rank of the step that Slurm gave it to.
func IsMPIIdentity(name string) bool {
	return slices.Contains([]string{"PMI_FD", "PMI_JOBID", "PMI_RANK", "PMI_SIZE", "PMIX_RANK", "PMIX_NAMESPACE"}, name) ||
		hasPrefix(name, "PMIX_SERVER_URI")
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// queryEnvironment keeps a user's preferences from hiding jobs or changing formats.
func queryEnvironment(env []string) []string {
	env = Without(env, func(name string) bool { return hasPrefix(name, "SQUEUE_", "SCANCEL_", "SACCT_", "SINFO_", "SCONTROL_") })
	return append(withConf(env), "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0")
}

// submitEnvironment removes what would override the job's options, and what an enclosing job would leak into it.
func submitEnvironment(env []string, options plan.Options) []string {
	inJob := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "SLURM_JOB_ID=") })
	return Without(env, func(name string) bool {
		if option, ok := siteDefaults[name]; ok {
			_, named := options.Get(option)
			return named
		}
		if slices.Contains(siteVariables, name) || name == "SLURM_MPI_TYPE" {
			return false
		}
		return hasPrefix(name, "SLURM_", "SLURMD_", "SBATCH_", "SRUN_") ||
			inJob && (slices.Contains(deviceVariables, name) || hasPrefix(name, "PMI_", "PMIX_"))
	})
}

// WithDefaultsOfJob makes the account, partition, QOS and reservation of the job that env belongs to the
// defaults for the next. It is for jobs whose --export kept out the variables that chose them.
func WithDefaultsOfJob(env []string) []string {
	var defaults []string
	for _, entry := range env {
		if rest, ok := strings.CutPrefix(entry, "SLURM_JOB_"); ok && hasPrefix(rest, "ACCOUNT=", "PARTITION=", "QOS=", "RESERVATION=") {
			defaults = append(defaults, "SBATCH_"+rest)
		}
	}
	return slices.Concat(env, defaults)
}

// StepEnvironment removes the variables from which srun would take the job's shape, or that describe an
// enclosing step. Package allocation gives them back to the step's programs.
func StepEnvironment(env []string) []string {
	return withConf(Without(env, func(name string) bool {
		// srun reads none of these, and would not set all of them again.
		if slices.Contains(siteVariables, name) || hasPrefix(name, "SLURM_ARRAY_", "SLURM_SUBMIT_") ||
			name == "SLURM_JOB_ID" || name == "SLURM_CLUSTER_NAME" {
			return false
		}
		return hasPrefix(name, "SLURM_", "SRUN_") || IsMPIIdentity(name)
	}))
}
