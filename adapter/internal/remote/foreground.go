package remote

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// runInForeground runs ssh as a shell runs a job: in a process group of its own, which has the terminal for that time.
// A jump host's ssh stays in that group for as long as the connection lasts, where a later Ctrl-C cannot end it.
func runInForeground(cmd *exec.Cmd, tty *os.File) error {
	fd := int(tty.Fd())
	own, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	if err != nil || own != syscall.Getpgrp() {
		return cmd.Run() // the terminal is not this process's to lend
	}
	// No shell knows of the group, so none could wake it after Ctrl-Z.
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `trap "" TSTP; exec "$@"`, "sh"}, cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: fd}
	err = cmd.Run()
	signal.Ignore(syscall.SIGTTOU)                       // or taking the terminal back would stop this process
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, own) // it fails only if the terminal has gone
	return err
}

// endedByCtrlC reports a program that Ctrl-C has ended.
func endedByCtrlC(cmd *exec.Cmd) bool {
	return cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGINT
}
