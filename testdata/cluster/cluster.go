// Package cluster gives a test a Slurm cluster of its own. Fake starts fakeslurm and needs
// nothing; Real starts slurm-lab and needs root. One test body runs on both.
//
// A Cluster belongs to the test that started it: its methods fail that test, and it is torn
// down when that test ends. Any number can run at once.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Options shape a cluster. Slurm counts times in whole seconds; the fake takes fractions too.
type Options struct {
	Nodes         int           // node1 to nodeN; default 4
	Proctrack     string        // linuxproc (the default), pgid or cgroup
	GraceTime     time.Duration // of the partition "scavenge"; default none
	KillWait      time.Duration // default 10 s
	SlurmdTimeout time.Duration // default 15 s
	MinJobAge     time.Duration // default 300 s
	MaxArraySize  int           // default 1001
	Accounting    bool          // whether sacct works
	Cache         time.Duration // on real Slurm, how long a host goes on finding a file missing; default $LAB_CACHE
	Conf          []string      // more slurm.conf lines; on real Slurm, "Key=" removes a setting

	// The fake ignores the rest.

	Slurm  string // the version, for a test that holds for one alone; default $DISPATCH_TEST_SLURM, or 24.11
	Prolog bool   // whether nodes run the Prolog that FailProlog and DelayProlog control
	// Strict makes a site like most large ones. It has two sockets a node with GPUs tied to each, binds
	// tasks to cores, gives every step pmi2, runs the Prolog at allocation, and enforces a QOS's limits.
	Strict bool
	// NoAccounting leaves accounting, and so the QOS, out of a strict site.
	NoAccounting bool
}

// settings returns the options as slurm.conf lines.
func (o Options) settings() []string {
	var lines []string
	if o.Proctrack != "" {
		lines = append(lines, "ProctrackType=proctrack/"+strings.TrimPrefix(o.Proctrack, "proctrack/"))
	}
	for key, d := range map[string]time.Duration{"KillWait": o.KillWait, "SlurmdTimeout": o.SlurmdTimeout, "MinJobAge": o.MinJobAge} {
		if d > 0 {
			lines = append(lines, key+"="+seconds(d))
		}
	}
	if o.MaxArraySize > 0 {
		lines = append(lines, "MaxArraySize="+strconv.Itoa(o.MaxArraySize))
	}
	if o.Accounting {
		lines = append(lines, "AccountingStorageType=accounting_storage/slurmdbd")
	}
	return append(lines, o.Conf...)
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// Cluster is a running cluster. Its nodes have 16 CPUs, 128 GiB and the GPUs a100:4 and
// 2g.20gb:2. Its partitions are batch (the default), scavenge (preemptible) and urgent.
type Cluster struct {
	// Patience bounds every command and every wait. It is 60 s on the fake and 5 min on real Slurm.
	Patience time.Duration

	t       testing.TB
	real    bool
	nodes   int
	dir     string   // holds home and log
	scratch string   // holds bin, payloads and race
	tool    []string // slurm-lab or fakeslurm, which take the same verbs
	env     []string
	options Options
}

// IsReal reports whether this is real Slurm.
func (c *Cluster) IsReal() bool { return c.real }

// Home is the user's home and the working directory of commands. All nodes see it.
func (c *Cluster) Home() string { return filepath.Join(c.dir, "home") }

// Path resolves a name against Home, unless it is absolute.
func (c *Cluster) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.Home(), name)
}

// Bin is the folder at the front of the user's PATH, with dispatch, launch and standin.
// Replace a program there, and do not write into it: the files are hard links.
func (c *Cluster) Bin() string { return filepath.Join(c.scratch, "bin") }

// Payload is the path of the user's copy of a file in testdata/payloads.
func (c *Cluster) Payload(name string) string { return filepath.Join(c.scratch, "payloads", name) }

// Nodes lists the compute nodes.
func (c *Cluster) Nodes() []string {
	names := make([]string, c.nodes)
	for i := range names {
		names[i] = "node" + strconv.Itoa(i+1)
	}
	return names
}

// Setenv adds a variable to the environment of later commands. They inherit none from the test.
func (c *Cluster) Setenv(name, value string) { c.env = append(c.env, name+"="+value) }

// Command prepares a command for the ordinary user on the login node, in Home. The caller may
// change Dir and append to Env. On real Slurm the process is a wrapper that passes no signals on.
func (c *Cluster) Command(args ...string) *exec.Cmd { return c.verb("run", args...) }

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs a Command to its end.
func (c *Cluster) Run(args ...string) Result {
	c.t.Helper()
	return c.Finish(c.Command(args...))
}

// MustRun runs a Command that has to succeed, and returns its stdout less surrounding space.
func (c *Cluster) MustRun(args ...string) string {
	c.t.Helper()
	return c.must("run", args...)
}

// Shell runs bash text as Run does.
func (c *Cluster) Shell(text string) Result {
	c.t.Helper()
	return c.Run("bash", "-c", text)
}

// OnNode runs a command as the user on a node, outside any job.
func (c *Cluster) OnNode(node string, args ...string) Result {
	c.t.Helper()
	return c.Finish(c.verb("on", append([]string{node}, args...)...))
}

// Admin runs a command that has to succeed as Slurm's administrator.
func (c *Cluster) Admin(args ...string) string {
	c.t.Helper()
	return c.must("admin", args...)
}

// Finish runs a prepared command and collects its output. It fails the test if the command
// outlasts Patience.
func (c *Cluster) Finish(cmd *exec.Cmd) Result {
	c.t.Helper()
	result, err := c.finish(cmd)
	if err != nil {
		c.t.Fatalf("cannot run %q: %v\n%v", cmd.Args[1:], err, result)
	}
	return result
}

func (c *Cluster) finish(cmd *exec.Cmd) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	timer := time.AfterFunc(c.Patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	var exit *exec.ExitError
	if !timer.Stop() {
		err = context.DeadlineExceeded
	} else if errors.As(err, &exit) || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, err
}

func (c *Cluster) verb(verb string, args ...string) *exec.Cmd {
	argv := append([]string{verb}, c.tool[1:]...)
	cmd := exec.Command(c.tool[0], append(argv, args...)...)
	cmd.Env = append([]string(nil), c.env...)
	cmd.WaitDelay = 5 * time.Second
	if verb == "run" || verb == "on" || verb == "admin" {
		cmd.Dir = c.Home()
	}
	return cmd
}

func (c *Cluster) must(verb string, args ...string) string {
	c.t.Helper()
	result := c.Finish(c.verb(verb, args...))
	if result.Code != 0 {
		c.t.Fatalf("%s %q: %v", verb, args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// WriteFile writes a file that the user owns, with the folders above it, and returns its path.
// A file that starts with #! is executable.
func (c *Cluster) WriteFile(name, content string) string {
	c.t.Helper()
	path := c.Path(name)
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	c.check(c.makeFolder(filepath.Dir(path)))
	// A job that waits for the file must not see it empty.
	draft := path + ".draft"
	// A fork in a parallel test would keep the file open for writing, and so from being run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(draft, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	c.check(err)
	c.check(c.giveToUser(draft))
	c.check(os.Rename(draft, path))
	return path
}

// ReadFile returns a file's content, or nothing if it does not exist.
func (c *Cluster) ReadFile(name string) string {
	c.t.Helper()
	data, err := os.ReadFile(c.Path(name))
	if !errors.Is(err, os.ErrNotExist) {
		c.check(err)
	}
	return string(data)
}

// Exists reports whether a file or folder exists.
func (c *Cluster) Exists(name string) bool {
	_, err := os.Stat(c.Path(name))
	return err == nil
}

func (c *Cluster) makeFolder(path string) error {
	if c.Exists(path) {
		return nil
	}
	if err := c.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return c.giveToUser(path)
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
