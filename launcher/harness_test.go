//go:build linux

package launcher

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/link"
)

// TestMain lets the test binary be a coordinator, an agent and a worker too.
func TestMain(m *testing.M) {
	switch {
	case IsAgent(os.Args):
		if err := Agent(several{}, os.Args); err != nil {
			panic(err)
		}
	case os.Args[len(os.Args)-1] == "train":
		os.Exit(Train(Options{Scheduler: several{}, Stdout: os.Stdout, Stderr: os.Stderr}).ExitCode)
	case os.Args[len(os.Args)-1] == "saver":
		saver()
	default:
		_ = flag.Set("test.parallel", "6") // the trials mostly wait
		m.Run()
	}
}

// saver waits for a signal, and then saves until the file "finish" exists.
func saver() {
	signals, rank := make(chan os.Signal, 8), os.Getenv("RANK")
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1)
	_ = os.WriteFile("pid"+rank, fmt.Appendln(nil, os.Getpid()), 0o600)
	first := <-signals
	_ = os.WriteFile("saving"+rank, []byte("\n"), 0o600)
	for _, err := os.Stat("finish"); err != nil; _, err = os.Stat("finish") {
		time.Sleep(5 * time.Millisecond)
	}
	fmt.Printf("rank %s saved after %d %v\n", rank, 1+len(signals), first)
}

// several is a scheduler whose nodes, named in $NODES, are all this machine.
// Each has a folder of its own name on its PATH.
type several struct{ Local }

func (several) Here() Node { return Node{Name: os.Getenv("NODE"), CPUs: 9, Job: "1"} }

func (several) Nodes() ([]string, error) { return strings.Fields(os.Getenv("NODES")), nil }

func (several) Step(nodes, _, argv []string) *exec.Cmd {
	script := `for node in ` + strings.Join(nodes, " ") + `; do
		NODE=$node PATH=$TRIAL/$node:$PATH "$@" &
	done 2>/dev/null; wait 2>/dev/null`
	return exec.Command("bash", append([]string{"-c", script, "step"}, argv...)...)
}

func (several) SignalsAll(context.Context) (bool, error) {
	if os.Getenv("TRACKER") == "unknown" {
		return false, errors.New("nobody knows")
	}
	return os.Getenv("TRACKER") == "all", nil
}

// trial is one run of Train in a process and a folder of its own.
type trial struct {
	*testing.T
	dir            string
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	link           *link.Conn
}

// prepare makes a trial on the nodes a and b, unless env names others. Its workers have $SELF.
func prepare(t *testing.T, config string, env ...string) *trial {
	t.Parallel()
	self, _ := os.Executable()
	r := &trial{T: t, dir: t.TempDir(), cmd: exec.Command(self, "train")}
	r.write("launch.yaml", config)
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = r.dir, &r.stdout, &r.stderr
	r.cmd.Env = append([]string{
		"PATH=" + r.dir + ":" + os.Getenv("PATH"), "NODES=a b", "NODE=a", "SELF=" + self, "TRIAL=" + r.dir, "GORACE=atexit_sleep_ms=0",
	}, env...)
	t.Cleanup(func() {
		for _, pid := range r.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return r
}

func (r *trial) start() *trial {
	if err := r.cmd.Start(); err != nil {
		r.Fatal(err)
	}
	return r
}

// supervise starts the trial with the test as its supervisor.
func (r *trial) supervise(brief link.Brief) *trial {
	address := "@" + r.dir[max(len(r.dir)-80, 0):]
	listener, err := net.Listen("unix", address)
	if err != nil {
		r.Fatal(err)
	}
	defer listener.Close()
	r.cmd.Env = append(r.cmd.Env, link.AddressVariable+"="+address)
	r.start()
	conn, err := listener.Accept()
	if err != nil {
		r.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	r.link = link.NewConn(conn)
	r.Cleanup(func() { conn.Close() })
	_ = r.link.Send(brief)
	return r
}

// report returns the first report that satisfies want, or holds the result.
func (r *trial) report(want func(link.Progress) bool) link.Report {
	r.Helper()
	for {
		var report link.Report
		if err := r.link.Receive(&report); err != nil {
			r.Fatalf("no result: %v", err)
		}
		if report.Result != nil || want != nil && want(report.Progress) {
			return report
		}
	}
}

func (r *trial) result(want link.Reason) link.Result {
	r.Helper()
	result := r.report(nil).Result
	if result.Reason != want {
		r.Errorf("the result is %+v; want %s", *result, want)
	}
	return *result
}

// finish checks the exit code and that nothing is left running, and returns all the output.
func (r *trial) finish(code int, texts ...string) string {
	r.Helper()
	defer time.AfterFunc(time.Minute, func() { _ = r.cmd.Process.Kill() }).Stop()
	_ = r.cmd.Wait()
	all := r.stdout.String() + r.stderr.String()
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		r.Errorf("exit code %d; want %d:\n%.4000s", got, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			r.Errorf("the output lacks %q:\n%.4000s", text, all)
		}
	}
	r.eventually("every process has ended", func() bool { return len(r.processes()) == 0 })
	return all
}

func (r *trial) processes() []int {
	var pids []int
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte("TRIAL="+r.dir+"\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (r *trial) eventually(what string, done func() bool) {
	r.Helper()
	for begun := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(begun) > time.Minute {
			r.Fatalf("never saw that %s", what)
		}
	}
}

func (r *trial) write(name, text string) {
	path := filepath.Join(r.dir, name)
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	// A fork in a parallel test would keep the file open for writing, and so from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		r.Fatal(err)
	}
}

// await returns a file's text once it ends in a newline.
func (r *trial) await(name string) string {
	r.Helper()
	var text []byte
	r.eventually(name+" exists", func() bool {
		text, _ = os.ReadFile(filepath.Join(r.dir, name))
		return bytes.HasSuffix(text, []byte("\n"))
	})
	return string(text)
}

// pid returns the process that wrote its id to a file.
func (r *trial) pid(name string) int {
	r.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(r.await(name)))
	if err != nil {
		r.Fatal(err)
	}
	return pid
}

func (r *trial) parent(pid int) int {
	r.Helper()
	p, ok := proc.Find(pid)
	if !ok {
		r.Fatalf("process %d has ended", pid)
	}
	return p.Parent
}

func alive(pid int) bool {
	p, ok := proc.Find(pid)
	return ok && !p.Zombie
}
