package allocation

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// ExecCommand is the hidden command that calls Exec.
const ExecCommand = "step-exec"

// EnterTask gives this process, a task of one of dispatch's steps, the job's variables. It warns if the task
// has less of the job's CPUs or GPUs than it should.
func EnterTask() {
	env := os.Environ()
	gpus, cpus := shortfalls(env, runtime.NumCPU())
	for _, shortfall := range []string{gpus, cpus} {
		if shortfall != "" && os.Getenv("SLURM_LOCALID") == "0" {
			fmt.Fprintf(os.Stderr, "dispatch: warning: %s: %s\n", os.Getenv("SLURMD_NODENAME"), shortfall)
		}
	}
	os.Clearenv()
	for _, entry := range restore(env) {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // it fails only for an entry without a name
	}
}

// Exec calls EnterTask and becomes argv. It returns only if that cannot run, with the exit code that a shell gives.
func Exec(argv []string) int {
	EnterTask()
	if len(argv) == 0 {
		return 0
	}
	path, err := exec.LookPath(argv[0])
	code := 127
	if path != "" {
		err, code = syscall.Exec(path, argv, os.Environ()), 126
	}
	fmt.Fprintf(os.Stderr, "dispatch: cannot run %q: %v\n", argv[0], err)
	return code
}
