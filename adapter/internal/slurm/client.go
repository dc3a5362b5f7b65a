// Package slurm is the one package that runs Slurm's commands.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// commandTimeout bounds a command that Slurm's own time-outs fail to end.
const commandTimeout = 2 * time.Minute

// ErrUnreachable marks a failure that says nothing about the request: the controller did not answer,
// or the command is not installed.
var ErrUnreachable = errors.New("cannot reach Slurm")

// Client runs Slurm's commands.
type Client struct {
	// Cluster is the cluster to address; empty for the local one.
	Cluster string
}

// Refusal is an answer of "no" from Slurm.
type Refusal struct {
	Command string
	Stderr  string
}

func (r *Refusal) Error() string {
	var lines []string
	for line := range strings.Lines(r.Stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), r.Command+": "), "error: ")
		if line != "" {
			lines = append(lines, line)
		}
	}
	return r.Command + ": " + strings.Join(lines, "; ")
}

// refused reports whether err is a refusal in the given words. Slurm's commands exit 1 for nearly
// everything, so their wording is all there is to go by.
func refused(err error, words ...string) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && slices.ContainsFunc(words, func(w string) bool { return strings.Contains(refusal.Stderr, w) })
}

// ControllerAwayWords are how Slurm's commands say that the controller took no request just now.
var ControllerAwayWords = []string{
	"Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted",
	"in standby mode", "Rate limit exceeded", "Connection forced closed by quiesce timeout",
}

var unreachableWords = append([]string{
	"Communication connection failure", "Message send failure", "Message receive failure",
	"Connection refused", "Connection reset", "Connection timed out", "Transport endpoint is not connected",
	"Could not establish a configuration source",
	"Protocol authentication error", "Unexpected missing socket error",
}, ControllerAwayWords...)

// run runs a query or an order, and returns its standard output.
func (c Client) run(ctx context.Context, name string, args ...string) (string, error) {
	if c.Cluster != "" {
		args = append([]string{"-M", c.Cluster}, args...)
	}
	stdout, _, err := execute(ctx, queryEnvironment(os.Environ()), name, args...)
	// When Slurm ends a job, its TERM can reach the very command that asks why.
	if exited, ok := errors.AsType[*exec.ExitError](err); ok && exited.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM {
		stdout, _, err = execute(ctx, queryEnvironment(os.Environ()), name, args...)
	}
	return stdout, err
}

func execute(ctx context.Context, env []string, name string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := command(ctx, name, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = env, &out, &errOut, time.Second
	err = cmd.Run()
	exited, ran := errors.AsType[*exec.ExitError](err)
	if ran && endedByTerminal(exited) {
		// The same signal is on its way to whatever ends ctx. Callers must find it ended, and not blame Slurm.
		Pause(ctx, 5*time.Second)
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("%w: %w; run this on a login node, or load the site's Slurm module", ErrUnreachable, err)
	case !ran || !exited.Exited():
		err = fmt.Errorf("%w: %s did not finish: %w", ErrUnreachable, name, err)
	default:
		err = refusalOf(name, errOut.String(), out.String(), exited.Error())
	}
	return out.String(), errOut.String(), err
}

// refusalOf returns the error of a command that has exited with a code other than 0. It takes the first of the texts
// that is not blank, since scontrol prints some of its errors on standard output.
func refusalOf(name string, texts ...string) error {
	first := slices.IndexFunc(texts, func(text string) bool { return strings.TrimSpace(text) != "" })
	err := &Refusal{Command: name, Stderr: texts[max(first, 0)]}
	if refused(err, unreachableWords...) {
		return fmt.Errorf("%w: %s", ErrUnreachable, err.Error())
	}
	return err
}

// endedByTerminal reports whether a command, or a site's shell wrapper around it, ended of a signal that a
// terminal sends to the whole process group.
func endedByTerminal(exited *exec.ExitError) bool {
	sig := exited.Sys().(syscall.WaitStatus).Signal()
	if exited.Exited() {
		sig = syscall.Signal(exited.ExitCode() - 128)
	}
	return sig == syscall.SIGINT || sig == syscall.SIGHUP
}

// Pause waits for d, and reports false if ctx ends first.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
