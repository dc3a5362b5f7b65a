package remote

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckHost(t *testing.T) {
	for host, fine := range map[string]bool{
		"delta": true, "me@login-1.example.org": true, "ssh://me@[::1]:2222": true,
		"-v": false, "me@-v": false, "a b": false, "a;b": false, "$(a)": false, "a\n": false,
	} {
		if err := CheckHost(host); (err == nil) != fine {
			t.Errorf("%q: %v", host, err)
		}
	}
}

func TestTheUsersSettingsAreKept(t *testing.T) {
	own := lastingOptions(map[string]string{"controlpersist": "600", "serveraliveinterval": "0", "connecttimeout": "5"})
	if got := strings.Join(own, " "); got != "-o ControlMaster=auto -o ServerAliveInterval=15" {
		t.Error(got)
	}
}

func TestARefusalIsNotTriedAgain(t *testing.T) {
	for said, refused := range map[string]bool{
		"me@login: Permission denied (keyboard-interactive).": true, "Host key verification failed.": true,
		"ssh: connect to host login port 22: Network is unreachable": false, "ssh: connect to host login port 22: Permission denied": false,
	} {
		if errors.Is(loginError("delta", said), errRefused) != refused {
			t.Errorf("%q is not refused=%t", said, refused)
		}
	}
}

func TestAnArchivesBinaryIsFound(t *testing.T) {
	p := newPair(t)
	p.write(p.laptop, "bin/dispatch=mac", "libexec/dispatch/dispatch-linux-arm64=arm")
	if b, err := binaryFor(p.laptop+"/bin/dispatch", platformOf("Linux aarch64")); err != nil || b == nil || filepath.Base(b.path) != "dispatch-linux-arm64" {
		t.Errorf("got %v, %v", b, err)
	}
}

// TestBootstrap runs the script in a shell here, as far as the dispatch that it would become.
func TestBootstrap(t *testing.T) {
	if strings.ContainsAny(bootstrap, `'!\`) {
		t.Fatal("not all shells read the script alike")
	}
	const program = "#!/bin/sh\n[ $1 = --version ] && echo dispatch version 1.0 || echo " + marker + " ready\n"
	for name, c := range map[string]struct {
		version string
		files   []string
		told    string
	}{
		"this version is installed": {"1.0", []string{"dispatch=" + program}, ""},
		"another version is":        {"1.1", []string{"dispatch=" + program, "uname=#!/bin/sh\necho Linux s390x"}, "error: delta runs linux-s390x, and there is no dispatch here to send to it; install dispatch 1.1"},
		"the copy is damaged":       {"1.0", []string{"head=#!/bin/sh\n/usr/bin/head \"$@\" >/dev/null; echo rubbish"}, "error: " + errLost.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.Version = c.version
			p.write(p.cluster, c.files...)
			for _, file := range c.files {
				name, _, _ := strings.Cut(file, "=")
				check(t, os.Chmod(filepath.Join(p.cluster, name), 0o755))
			}
			cmd := exec.Command("/bin/sh")
			cmd.Env = []string{"PATH=" + p.cluster + ":/usr/bin:/bin", "DISPATCH_HOME=" + string(p.home)}
			to, from, _, err := startPiped(cmd)
			check(t, err)
			defer from.Close()
			defer to.Close()
			p.says(p.told(p.greet(bufio.NewReader(from), to)), c.told)
			_ = cmd.Wait()
			p.has(string(p.home))
		})
	}
}
