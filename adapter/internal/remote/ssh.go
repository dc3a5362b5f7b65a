package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/term"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/templates"
)

// persistence is how long a shared connection that dispatch has opened outlasts its last use.
const persistence = "12h"

// errRefused is a failure to log in that trying again will not mend.
var errRefused = errors.New("cannot log in")

var errInterrupted = exit.With(exit.CtrlC, errors.New("interrupted"))

// CheckHost refuses a name that ssh could take for anything but a host.
func CheckHost(host string) error {
	if strings.HasPrefix(host, "-") || strings.Contains(host, "@-") {
		return exit.Usagef("the host %q begins with -, as an option of ssh does; name an alias of ~/.ssh/config, and set options there", host)
	}
	// A ProxyCommand hands the name to a shell.
	if strings.ContainsFunc(host, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@:/+%[]=,", r)
	}) {
		return exit.Usagef("%q is not a host; name an alias of ~/.ssh/config, or write USER@HOST", host)
	}
	return nil
}

// A connection is a shared connection of ssh's, which may or may not be open.
type connection struct {
	host string
	// socket holds the options that find it, and lasting those that open it.
	socket, lasting []string
}

func newConnection(ctx context.Context, host string) (*connection, error) {
	out, err := exec.CommandContext(ctx, "ssh", "-G", "--", host).Output()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, exit.Usagef("ssh cannot work out how to reach %s: %s", host, ended.Stderr)
	} else if err != nil {
		return nil, exit.With(exit.Unavailable, fmt.Errorf("cannot reach %s: %w; install OpenSSH's client", host, err))
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[key] = value
	}
	c := &connection{host: host, lasting: lastingOptions(settings)}
	if path := settings["controlpath"]; path == "" || path == "none" {
		dir, err := socketFolder()
		if err != nil {
			return nil, err
		}
		route := []string{os.Getenv("HOME")}
		for _, key := range []string{"user", "hostname", "port", "proxyjump", "proxycommand"} {
			route = append(route, settings[key])
		}
		c.socket = []string{"-o", fmt.Sprintf("ControlPath=%s/%.8x", dir, sha256.Sum256([]byte(strings.Join(route, "\n"))))}
	}
	return c, nil
}

// lastingOptions adds to the user's settings, as ssh -G prints them, only what they lack.
func lastingOptions(settings map[string]string) []string {
	options := []string{"-o", "ControlMaster=auto"}
	for _, option := range []struct{ name, unset, value string }{
		{"ControlPersist", "no", persistence}, {"ServerAliveInterval", "0", "15"}, {"ConnectTimeout", "none", "20"},
	} {
		if value := settings[strings.ToLower(option.name)]; value == "" || value == option.unset {
			options = append(options, "-o", option.name+"="+option.value)
		}
	}
	return options
}

// socketFolder is under /tmp, since a socket's path must be short, and a home may be shared by several machines.
func socketFolder() (string, error) {
	dir := fmt.Sprintf("/tmp/dispatch-ssh-%d", os.Getuid())
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrExist) {
		var info fs.FileInfo
		if info, err = os.Lstat(dir); err == nil && (!info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()) {
			err = fmt.Errorf("%s is not a folder of yours alone", dir)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep a shared connection: %w; set ControlPath in ~/.ssh/config", err)
	}
	return dir, nil
}

// ssh prepares a call that brings no forwarding, command or terminal from the user's configuration.
func (c *connection) ssh(ctx context.Context, options ...string) *exec.Cmd {
	plain := []string{"-T", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"}
	return exec.CommandContext(ctx, "ssh", slices.Concat(c.socket, plain, options, []string{"--", c.host})...)
}

// unattended prepares a call that asks nothing, not even for a jump host, and that Ctrl-C does not reach.
func (c *connection) unattended(ctx context.Context, options ...string) *exec.Cmd {
	cmd := c.ssh(ctx, append(options, "-o", "BatchMode=yes")...)
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (c *connection) isOpen(ctx context.Context) bool {
	return c.unattended(ctx, "-O", "check").Run() == nil
}

// atTerminal reports that someone may be there to answer ssh.
func atTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stderr.Fd()))
}

// open logs in, unless the connection is open. At a terminal it lets ssh ask the user; with quietly, only once
// the host has shown that it can be reached.
func (c *connection) open(ctx context.Context, quietly bool) error {
	if c.isOpen(ctx) {
		return nil
	} else if !atTerminal() {
		return c.openUnattended(ctx)
	}
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return c.openUnattended(ctx)
	}
	defer tty.Close()
	if quietly {
		if err := c.openUnattended(ctx); !errors.Is(err, errRefused) {
			return err
		}
	}
	cmd := c.ssh(ctx, append(c.lasting, "-f", "-N")...)
	// On TERM, ssh turns the terminal's echo on again.
	cmd.Stderr, cmd.Cancel = tty, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := runInForeground(cmd, tty); endedByCtrlC(cmd) {
		return errInterrupted
	} else if err != nil {
		return exit.With(exit.Unavailable, fmt.Errorf("%w to %s; ssh has said why", errRefused, c.host))
	}
	return nil
}

func (c *connection) openUnattended(ctx context.Context) error {
	// Not a pipe: a jump host's ssh holds on to it for as long as the connection lasts.
	log, err := os.CreateTemp("", "dispatch-ssh-")
	if err != nil {
		return err
	}
	defer os.Remove(log.Name())
	defer log.Close()
	cmd := c.unattended(ctx, append(c.lasting, "-f", "-N")...)
	cmd.Stderr = log
	if err = cmd.Run(); err == nil {
		return nil
	}
	said, _ := os.ReadFile(log.Name())
	return exit.With(exit.Unavailable, loginError(c.host, lastLines(string(said), err)))
}

// loginError tells a host that has refused from one that cannot be reached. ssh's exit code is the same for both.
func loginError(host, said string) error {
	for _, sign := range []string{"Permission denied (", "Host key verification failed", "Too many authentication failures"} {
		if strings.Contains(said, sign) {
			return fmt.Errorf("%w to %s without a terminal: %s\nrun 'dispatch --host %s status' at a terminal once; later commands share its connection",
				errRefused, host, said, templates.Word(host))
		}
	}
	return fmt.Errorf("cannot reach %s: %s", host, said)
}

// lastLines returns the end of what a program has said, or else how it ended.
func lastLines(said string, ending error) string {
	lines := strings.FieldsFunc(said, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return ending.Error()
	}
	return strings.Join(lines[max(0, len(lines)-3):], "\n")
}
