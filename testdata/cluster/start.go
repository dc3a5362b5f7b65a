package cluster

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Start is Fake or Real, for test bodies that run on both.
type Start func(testing.TB, Options) *Cluster

// Fake starts fakeslurm. Its nodes share this machine's host name, network and /tmp.
func Fake(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := prepare(t, options, "")
	c.Patience = time.Minute
	c.dir = filepath.Join(c.scratch, "fake")
	c.tool = []string{filepath.Join(c.Bin(), "fakeslurm"), c.dir}
	c.Setenv("PATH", c.Bin()+":/usr/local/bin:/usr/bin:/bin")
	c.Setenv("HOME", c.Home())
	c.Setenv("DISPATCH_ADDRESS", "127.0.0.1")
	c.up(append(options.settings(), "Nodes="+strconv.Itoa(c.nodes), "GraceTime="+seconds(options.GraceTime)))
	return c
}

// Real starts real Slurm in slurm-lab, with no route out. The user's PATH has the bin folders of
// $DISPATCH_TEST_PYTHON and $DISPATCH_TEST_TOOLS. $DISPATCH_TEST_SLURM chooses the version.
func Real(t testing.TB, options Options) *Cluster {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("real Slurm needs root to make its nodes; the jobs run as an ordinary user")
	}
	// Each node has a /tmp of its own.
	c := prepare(t, options, "/var/tmp")
	c.real = true
	c.Patience = 5 * time.Minute
	name := "lab" + strings.TrimPrefix(filepath.Base(c.scratch), scratchPrefix)
	c.dir = filepath.Join(c.scratch, name)
	root, err := repositoryRoot()
	c.check(err)
	c.tool = []string{filepath.Join(root, "testdata", "cluster", "slurm-lab")}
	c.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
	c.Setenv("LAB", name)
	c.Setenv("LAB_ROOT", c.scratch)
	c.Setenv("LAB_NODES", strconv.Itoa(c.nodes))
	c.Setenv("LAB_GRACE", seconds(options.GraceTime))
	if inGuest() {
		c.Setenv("LAB_NFS", "vers=4.2")
	} else {
		c.chooseSlurm()
	}
	if c.Setenv("LAB_CACHE", os.Getenv("LAB_CACHE")); options.Cache > 0 {
		c.Setenv("LAB_CACHE", seconds(options.Cache))
	}
	c.Setenv("LAB_PATH", strings.Join([]string{
		c.Bin(),
		cmp.Or(os.Getenv("DISPATCH_TEST_PYTHON"), "/opt/dispatch-test/python") + "/bin",
		cmp.Or(os.Getenv("DISPATCH_TEST_TOOLS"), "/opt/dispatch-test/tools") + "/bin",
	}, ":"))
	c.upAsSite()
	return c
}

const scratchPrefix = "dispatch-"

// prepare makes the cluster's folder under parent, with the programs and payloads in it.
func prepare(t testing.TB, options Options, parent string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, nodes: cmp.Or(options.Nodes, 4), options: options}
	// Not t.TempDir: other users cannot enter it, and its name is too long for a socket.
	scratch, err := os.MkdirTemp(parent, scratchPrefix)
	c.check(err)
	t.Cleanup(func() {
		if err := os.RemoveAll(scratch); err != nil {
			t.Error(err)
		}
	})
	c.scratch = scratch
	c.check(os.Chmod(scratch, 0o755))
	c.check(install(scratch))
	races := filepath.Join(scratch, "race")
	c.check(os.Mkdir(races, 0o755))
	c.check(os.Chmod(races, 0o777|os.ModeSticky))
	c.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(races, "report"))
	c.Setenv("LANG", "C.UTF-8")
	return c
}

func (c *Cluster) up(settings []string) {
	c.t.Helper()
	c.guard()
	c.t.Cleanup(c.down)
	c.must("up", settings...)
}

// guard removes the cluster if the test's process dies before its cleanup, as on a time-out or Ctrl-C.
func (c *Cluster) guard() {
	c.t.Helper()
	const script = `read -r _ || { scratch=$1; shift; "$@"; rm -rf "$scratch"; }`
	cmd := exec.Command("sh", append([]string{"-c", script, "guard", c.scratch}, c.verb("down").Args...)...)
	cmd.Env, cmd.SysProcAttr = c.env, &syscall.SysProcAttr{Setsid: true}
	dismiss, err := cmd.StdinPipe()
	c.check(err)
	c.check(cmd.Start())
	c.t.Cleanup(func() {
		_, _ = dismiss.Write([]byte("\n"))
		_ = cmd.Wait()
	})
}

func (c *Cluster) down() {
	reports, _ := filepath.Glob(filepath.Join(c.scratch, "race", "*"))
	for _, report := range reports {
		c.t.Errorf("dispatch has a data race:\n%s", tail(report, 16<<10))
	}
	if c.t.Failed() {
		c.DumpLogs()
	}

	if result, err := c.finish(c.verb("down")); err != nil || result.Code != 0 {
		c.t.Errorf("cannot take the cluster down: %v\n%v", err, result)
	}
}

func (c *Cluster) giveToUser(path string) error {
	if !c.real {
		return nil
	}
	info, err := os.Stat(c.Home())
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}

// quietly returns what a command printed, whatever became of it.
func (c *Cluster) quietly(cmd *exec.Cmd) string {
	result, _ := c.finish(cmd)
	return result.Stdout + result.Stderr
}
