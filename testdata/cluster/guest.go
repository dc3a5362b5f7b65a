package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// guestPrograms is set inside the guest, where it names the folder with dispatch and standin.
const guestPrograms = "DISPATCH_TEST_GUEST"

// guestLimit is how long a test may take in the guest. It runs out before go test's own limit,
// which would lose the guest's output.
func guestLimit(t *testing.T) time.Duration {
	const longest = 12 * time.Minute
	if deadline, ok := t.Deadline(); ok {
		return min(longest, time.Until(deadline)*3/4)
	}
	return longest
}

func inGuest() bool { return os.Getenv(guestPrograms) != "" }

// guestSettings confine jobs with cgroup v2. The guest is slow, so Slurm must be patient.
var guestSettings = []string{
	"ProctrackType=proctrack/cgroup",
	"TaskPlugin=task/cgroup",
	"JobAcctGatherType=jobacct_gather/cgroup",
	"PrologFlags=Contain",
	"MessageTimeout=30",
	"SlurmdTimeout=120",
}

// OnNFS runs body on real Slurm whose home is on NFS, and whose jobs are confined by cgroup v2.
// It boots User-mode Linux and runs the calling test again inside it, so call it first.
//
// Every host is an NFS client with caches of its own. ReadFile, WriteFile and Exists work on the
// server's side: they refresh no cache, and see only what a client has written out.
func OnNFS(t *testing.T, options Options, body func(*Cluster)) {
	t.Helper()
	if inGuest() {
		options.Conf = append(append([]string(nil), guestSettings...), options.Conf...)
		body(Real(t, options))
		return
	}
	c := prepare(t, options, "/var/tmp")
	cmd, err := c.guestCommand(guestLimit(t))
	c.check(err)
	output, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("the test did not pass in the guest (%v):\n%s", err, output)
	}
	t.Logf("in the guest:\n%s", output)
}

// guestCommand prepares a guest that runs this test alone.
func (c *Cluster) guestCommand(limit time.Duration) (*exec.Cmd, error) {
	repository, err := repositoryRoot()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var pattern []string
	for name := range strings.SplitSeq(c.t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(name)+"$")
	}
	cmd := exec.Command(filepath.Join(repository, "testdata", "cluster", "lab-guest"), "run", rootOf(c.options.version()),
		"env", guestPrograms+"="+c.Bin(),
		self, "-test.v", "-test.timeout="+limit.String(), "-test.run="+strings.Join(pattern, "/"))
	cmd.Env = append(os.Environ(), "GUEST_SHARES="+repository+":"+c.Bin()+":"+filepath.Dir(self))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, nil
}

// PauseServer takes the NFS server away, so that whatever needs it hangs. Run no command
// until ResumeServer, since commands start in the home.
func (c *Cluster) PauseServer() {
	c.t.Helper()
	c.need(inGuest(), "OnNFS")
	c.must("cut", "nfs")
}

// ResumeServer undoes PauseServer.
func (c *Cluster) ResumeServer() {
	c.t.Helper()
	c.need(inGuest(), "OnNFS")
	c.must("mend", "nfs")
}

// EvictPages drops the cached pages of all jobs, their programs' code included, as the kernel
// does when a job reads much data.
func (c *Cluster) EvictPages() {
	c.t.Helper()
	c.need(inGuest(), "OnNFS")
	pattern := fmt.Sprintf("/sys/fs/cgroup/%s-node*/system.slice/*.scope/memory.reclaim", filepath.Base(c.dir))
	files, err := filepath.Glob(pattern)
	c.check(err)
	if len(files) == 0 {
		c.t.Fatalf("no cgroup matches %s", pattern)
	}
	for _, file := range files {
		// The kernel answers EAGAIN when it has taken all that it can, which is less than this. Go's
		// own files would wait and try again.
		fd, err := syscall.Open(file, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		c.check(err)
		_, err = syscall.Write(fd, []byte("1G"))
		_ = syscall.Close(fd)
		if !errors.Is(err, syscall.EAGAIN) {
			c.check(err)
		}
	}
}
