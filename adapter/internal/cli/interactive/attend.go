// Package interactive opens shells on compute nodes: in an allocation like a job file's, or beside a running job.
package interactive

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

func hasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// attend gives a program the terminal, and returns its exit code. Ctrl-C is the program's to answer.
func attend(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer func() { signal.Stop(signals); close(signals) }()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		if cmd.Args[0] == "salloc" || cmd.Args[0] == "srun" {
			return exit.With(exit.Unavailable, fmt.Errorf("%w: %w; run this on a login node, or load the site's Slurm module", slurm.ErrUnreachable, err))
		}
		return exit.With(shell.ExitCode(err), err)
	}
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM {
				// The whole group may have got it, and a waiting salloc hangs for good on two signals at once.
				time.Sleep(time.Second)
			}
			// salloc gives up its allocation on HUP, and an interactive bash ignores TERM.
			if received == syscall.SIGTERM || received == syscall.SIGHUP {
				_ = cmd.Process.Signal(syscall.SIGHUP) // it may have ended
			}
		}
	}()
	return exit.Silently(shell.ExitCode(cmd.Wait()))
}
