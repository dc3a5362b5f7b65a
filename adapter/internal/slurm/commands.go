package slurm

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"dispatch-slurm/adapter/internal/resident"
)

// These hold the PATH and SLURM_CONF that a job began with. Its setup may take either away, as
// "module purge" does.
const (
	pathVariable = "DISPATCH_SLURM_PATH"
	confVariable = "DISPATCH_SLURM_CONF"
)

// Pin returns the variables with which dispatch's own calls find Slurm as they do in env, whatever becomes
// of the rest of the environment.
func Pin(env []string) []string {
	return []string{pathVariable + "=" + Getenv(env, "PATH"), confVariable + "=" + Getenv(env, "SLURM_CONF")}
}

// Program returns the path of one of Slurm's commands, or its name if it is for exec to find.
func Program(name string) string {
	for _, dir := range filepath.SplitList(os.Getenv(pathVariable)) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	return name
}

// ConfPath returns where slurm.conf is for a job with this environment, or "".
func ConfPath(env []string) string {
	if path := Getenv(env, "SLURM_CONF"); path != "" {
		return path
	}
	return Getenv(env, confVariable)
}

// withConf gives back the SLURM_CONF that the job began with, if env has lost it.
func withConf(env []string) []string {
	if path := ConfPath(env); path != Getenv(env, "SLURM_CONF") {
		return append(env, "SLURM_CONF="+path)
	}
	return env
}

// command prepares one of Slurm's commands, to be started at once. It may hang while a file server does.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, Program(name), args...)
	cmd.Args[0] = name
	resident.BeforeFork()
	return cmd
}
