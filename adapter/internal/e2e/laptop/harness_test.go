//go:build slurm

package laptop

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"dispatch-slurm/testdata/cluster"
)

const (
	// node is kept free of jobs. Its /tmp, which no other host sees, is the laptop's disk.
	node = "node2"
	// passphrase stands for a second factor: with it, only someone at a terminal can log in.
	passphrase = "second factor"
)

// A laptop has an ssh, an alias "delta" for the login node, and no Slurm on its PATH. The login node has no dispatch.
type laptop struct {
	*cluster.Cluster
	t *testing.T
}

// startUp gives each shell files that print, with no newline at the end. Only those of a login shell lead to Slurm.
var startUp = map[string]string{
	".bash_profile": "export SLURM_CONF=%s PATH=$HOME/bin:$PATH; printf Welcome; echo noise >&2",
	".bashrc":       "echo noise",
	".zprofile":     "export SLURM_CONF=%s PATH=$HOME/bin:$PATH; printf Welcome; echo noise >&2",
	".zshenv":       "echo noise",
	".login":        "setenv SLURM_CONF %s; setenv PATH $HOME/bin:$PATH; echo -n Welcome",
	".tcshrc":       "echo noise",
}

func newLaptop(t *testing.T) *laptop {
	t.Parallel()
	l := &laptop{cluster.Real(t, cluster.Options{Nodes: 2}), t}
	l.Patience = 2 * time.Minute
	if l.Run("which", "sshd", "zsh", "tcsh").Code != 0 {
		t.Fatal("the lab lacks sshd, zsh or tcsh; delete its root, and run 'make lab'")
	}
	l.Drain(node)
	conf := l.MustRun("printenv", "SLURM_CONF")
	for name, text := range startUp {
		l.WriteFile(name, strings.ReplaceAll(text, "%s", conf)+"\n")
	}
	l.WriteFile("sshd/config", strings.ReplaceAll(`ListenAddress login:2222
HostKey DIR/host
AuthorizedKeysFile DIR/open.pub DIR/locked.pub
PidFile DIR/pid
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
PerSourcePenalties no
`, "DIR", l.Path("sshd")))
	l.Admin("sh", "-c", `cp /etc/passwd "$0" && mount --bind "$0" /etc/passwd`, l.Path("sshd/passwd")) // on the login node alone
	l.setShell("bash")
	l.MustRun("sh", "-ec", `cd sshd; for key in host open; do ssh-keygen -q -t ed25519 -N '' -f $key; done; ssh-keygen -q -t ed25519 -a 1 -N "$0" -f locked
		/usr/sbin/sshd -f "$PWD/config" -E "$PWD/log"`, passphrase)
	l.Eventually("sshd", func() bool { return strings.Contains(l.ReadFile("sshd/log"), "Server listening") })
	result := l.OnNode(node, "sh", "-ec", `mkdir -p /tmp/bin /tmp/me/project; cd /tmp/bin
		for name in dispatch git sh bash cat echo grep ln ls mkdir rm seq touch xargs; do ln -s "$(which $name)" .; done
		printf '#!/bin/sh\nexec /usr/bin/ssh -F /tmp/me/ssh_config "$@"\n' > ssh; chmod +x ssh
		echo "[login]:2222 $(cat "$0/host.pub")" > /tmp/me/known_hosts; cp "$0/open" "$0/locked" /tmp/me`, l.Path("sshd"))
	if result.Code != 0 {
		t.Fatal(result)
	}
	l.configure("open")
	return l
}

func (l *laptop) setShell(name string) {
	l.t.Helper()
	var lines []string
	for line := range strings.Lines(l.ReadFile("sshd/passwd")) {
		if fields := strings.Split(line, ":"); fields[0] == "labuser" {
			line = strings.Join(append(fields[:5], l.Home(), "/usr/bin/"+name+"\n"), ":")
		}
		lines = append(lines, line)
	}
	if err := os.WriteFile(l.Path("sshd/passwd"), []byte(strings.Join(lines, "")), 0o644); err != nil {
		l.t.Fatal(err)
	}
}

// configure writes the user's ssh configuration, with the key open or locked. The login node is its own jump host, as "gate".
func (l *laptop) configure(key string, more ...string) {
	l.t.Helper()
	l.write("../ssh_config", `Host delta gate
HostName login
Port 2222
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile /tmp/me/known_hosts
GlobalKnownHostsFile none
StrictHostKeyChecking yes
Host gate
IdentityFile /tmp/me/open
Host delta
IdentityFile /tmp/me/`+key+"\n"+strings.Join(more, "\n")+"\n")
}

// command prepares bash text, in the project's folder. Its arguments are $1 and so on.
func (l *laptop) command(text string, args ...string) *exec.Cmd {
	cmd := l.Command(slices.Concat([]string{
		"env", "-i", "-C", "/tmp/me/project", "HOME=/tmp/me", "PATH=/tmp/bin", "TERM=xterm", "DISPATCH_HOST=delta", "/bin/bash", "-ec", text, "bash",
	}, args)...)
	cmd.Args = slices.Replace(cmd.Args, 1, 2, "on", node)
	return cmd
}

func (l *laptop) run(text string, args ...string) cluster.Result {
	l.t.Helper()
	return l.Finish(l.command(text, args...))
}

func (l *laptop) must(text string, args ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.expect(0, "", text, args...).Stdout)
}

// expect runs text, which has to end with the code and say something on standard error.
func (l *laptop) expect(code int, saying, text string, args ...string) cluster.Result {
	l.t.Helper()
	result := l.run(text, args...)
	if result.Code != code || !strings.Contains(result.Stderr, saying) || strings.Contains(result.Stdout+result.Stderr, "noise") {
		l.t.Fatalf("%s: want exit code %d and %q, got %v", text, code, saying, result)
	}
	return result
}

func (l *laptop) write(name, content string) {
	l.t.Helper()
	l.must(`mkdir -p "$1"; printf %s "$3" > "$2"`, filepath.Dir(name), name, content)
}

// logins counts the authentications that sshd has accepted.
func (l *laptop) logins() int { return strings.Count(l.ReadFile("sshd/log"), "Accepted publickey") }

// drop ends the shared connection that dispatch has opened.
func (l *laptop) drop() {
	l.t.Helper()
	l.must(`ssh -S /tmp/dispatch-ssh-*/* -O exit delta`)
}

// project returns the project's folder on the cluster.
func (l *laptop) project() string {
	l.t.Helper()
	found, _ := filepath.Glob(l.Path("dispatch-projects/project-*"))
	if len(found) != 1 {
		l.t.Fatalf("the cluster has the projects %q", found)
	}
	return found[0]
}

// A screen collects output while a command runs.
type screen struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

// A process is a command that the test runs beside its own work. At a terminal, all output is in stdout.
type process struct {
	*laptop
	stdout, stderr screen
	terminal       *os.File
	ended          chan struct{}
	code           int
}

func (l *laptop) start(text string, atTerminal bool) *process {
	l.t.Helper()
	if atTerminal {
		text = "set -m; " + text + "; exit" // so that Ctrl-C spares the lab's wrappers
	}
	p, cmd := &process{laptop: l, ended: make(chan struct{})}, l.command(text)
	var err error
	if atTerminal {
		if p.terminal, err = pty.StartWithSize(cmd, &pty.Winsize{Cols: 133, Rows: 41}); err == nil {
			go func() { _, _ = io.Copy(&p.stdout, p.terminal) }()
		}
	} else {
		cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
		err = cmd.Start()
	}
	if err != nil {
		l.t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		p.code = cmd.ProcessState.ExitCode()
		close(p.ended)
	}()
	l.t.Cleanup(func() {
		if l.t.Failed() {
			l.t.Logf("%s has printed:\n%s\n%s", text, &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// await waits until the process has printed text so many times.
func (p *process) await(text string, times int) {
	p.t.Helper()
	p.Eventually(fmt.Sprintf("%q", text), func() bool { return strings.Count(p.stdout.String()+p.stderr.String(), text) >= times })
}

func (p *process) typeIn(text string) {
	p.t.Helper()
	if _, err := p.terminal.WriteString(text); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) end(code int) {
	p.t.Helper()
	if p.Eventually("the command to end", p.hasEnded); p.code != code {
		p.t.Fatalf("the exit code is %d, not %d", p.code, code)
	}
}
