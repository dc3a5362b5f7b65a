//go:build slurm

package stacks

// These tests need no Slurm. They have its tag because that is the one under which there is a Python.

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func interpreter() string {
	return cmp.Or(os.Getenv("DISPATCH_TEST_PYTHON"), "/opt/dispatch-test/python") + "/bin/python"
}

func hookDir(t *testing.T) string {
	dir := t.TempDir()
	if err := Install(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func writeFile(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// running is a Python with the hook.
type running struct {
	*exec.Cmd
	mark  string
	input io.WriteCloser
	lines *bufio.Reader
}

// start returns when the program has printed a line.
func start(t *testing.T, program string) running {
	t.Parallel()
	r := running{Cmd: exec.Command(interpreter(), "-u", "tráin.py"), mark: "MARK=" + rand.Text()}
	r.Dir, r.Stderr, r.SysProcAttr = t.TempDir(), os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	r.Env = append(os.Environ(), r.mark, "PYTHONPATH="+hookDir(t), "LC_ALL=C.UTF-8")
	writeFile(t, filepath.Join(r.Dir, "tráin.py"), program)
	r.input, _ = r.StdinPipe()
	output, _ := r.StdoutPipe()
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(-r.Process.Pid, syscall.SIGKILL); _ = r.Wait() })
	r.lines = bufio.NewReader(output)
	if _, err := r.lines.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r running) look() Look {
	node := Take("here", r.mark)
	return Look{Time: time.Now(), Nodes: []Node{node}}
}

// awaitHeadline allows for the moment between a program's line and its coming to rest.
func (r running) awaitHeadline(t *testing.T, want string) Look {
	t.Helper()
	for began := time.Now(); ; {
		look := r.look()
		if got, _ := Headline(Grouped(look.Programs())); strings.Contains(got, want) {
			return look
		} else if time.Since(began) > time.Minute {
			t.Fatalf("the headline is %q, and should have %q", got, want)
		}
	}
}

func (r running) finish(t *testing.T, want string) {
	t.Helper()
	r.input.Close()
	if rest, _ := io.ReadAll(r.lines); string(rest) != want || r.Wait() != nil {
		t.Errorf("the program ended as %v with %q, and should have printed %q", r.ProcessState, rest, want)
	}
}

// poll fails with EINTR at any signal that has a handler, even under SA_RESTART.
const pollInput = "import ctypes, struct\nlibc = ctypes.%s(None)\nwanted = struct.pack('ihh', 0, 1, 0)\nprint('ready')\nprint(libc.poll(ctypes.create_string_buffer(wanted), 1, -1))\n"

func TestALookInterruptsNoCall(t *testing.T) {
	for name, library := range map[string]string{"lock released": "CDLL", "lock held": "PyDLL"} {
		t.Run(name, func(t *testing.T) {
			r := start(t, strings.Replace(pollInput, "%s", library, 1))
			first := r.awaitHeadline(t, "is at tráin.py:5 in <module>")
			if second := r.awaitHeadline(t, "is at tráin.py:5 in <module>"); first.Nodes[0].Meters[0].Sum != second.Nodes[0].Meters[0].Sum {
				t.Errorf("the stacks differ: %+v and %+v", first, second)
			}
			r.finish(t, "1\n")
		})
	}
}

func TestALookRunsNoHandlerOfTheProgram(t *testing.T) {
	r := start(t, `import signal, sys
for number in set(range(1, 65)) - {9, 19, 32, 33}:
    signal.signal(number, lambda number, _: print("got", number))
print("ready")
sys.stdin.read()
`)
	r.awaitHeadline(t, "tráin.py:5")
	r.finish(t, "")
}

func TestTheHookTakesNoSignalThatTheProgramWaitsFor(t *testing.T) {
	r := start(t, `import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready")
os.kill(os.getpid(), signal.SIGTERM)
print(int(signal.sigwait([signal.SIGTERM])))
`)
	r.finish(t, "15\n")
}

func TestAFileThatTakesThePipesNumberIsLeftAlone(t *testing.T) {
	r := start(t, `import os, sys
os.closerange(3, 100)
files = [open("data", "a") for _ in range(9)]
print("ready")
sys.stdin.read()
print(os.path.getsize("data"))
`)
	r.awaitHeadline(t, "is sleeping")
	r.finish(t, "0\n")
}

func TestChildrenAndThreadsGiveTheirStacks(t *testing.T) {
	r := start(t, `import multiprocessing, threading, time
def rest():
    time.sleep(1000)
if __name__ == "__main__":
    for method in "fork", "spawn":
        multiprocessing.get_context(method).Process(target=rest).start()
    threading.Thread(target=rest).start()
    print("ready")
    time.sleep(1000)
`)
	for began := time.Now(); ; {
		programs, resting := r.awaitHeadline(t, "tráin.py:9").Programs(), 0
		for _, helper := range programs[0].Helpers {
			if len(helper.Stack) > 0 && helper.Stack[0].Line == 3 && !helper.Stack[1:].passes("tráin.py") {
				resting++
			}
		}
		if len(programs) == 1 && resting == 3 {
			return
		} else if time.Since(began) > time.Minute {
			t.Fatalf("found %+v", programs)
		}
	}
}

func TestBusyThreadsSurviveManyLooks(t *testing.T) {
	r := start(t, `import sys, threading
def down(n):
    return sum(map(down, [n - 1])) if n else 0
def spin():
    while True:
        down(30)
threading.Thread(target=spin, daemon=True).start()
print("ready")
sys.stdin.read()
print("done")
`)
	moved := 0
	for range 4 {
		if Movement(Look{}, r.look()) != "" {
			moved++
		}
	}
	if r.finish(t, "done\n"); moved == 0 {
		t.Error("the thread's work was not seen")
	}
}

func TestAProgramCannotTellThatTheHookIsThere(t *testing.T) {
	t.Parallel()
	const program = `import os, sys, threading
print(sys.path, sys.prefix, threading.enumerate()[1:], getattr(sys.modules.get("sitecustomize"), "__file__", None))
sys.stdout.flush()
os.waitpid(os.fork() or os._exit(0), 0)
`
	own, broken, venv := t.TempDir(), t.TempDir(), t.TempDir()
	writeFile(t, own+"/sitecustomize.py", "print('the user has customized', __name__)")
	writeFile(t, broken+"/sitecustomize.py", "import no_such_module")
	if out, err := exec.Command(interpreter(), "-m", "venv", "--without-pip", venv).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	packages, _ := filepath.Glob(venv + "/lib/*/site-packages")
	writeFile(t, packages[0]+"/sitecustomize.py", "print('the environment has customized')")
	run := func(python, path string) string {
		cmd := exec.Command(python, "-c", program)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+path)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	// The job has path, and a script then puts more after it.
	for _, c := range []struct{ python, path, more, says string }{
		{interpreter(), "", "", "[]"},
		{interpreter(), own, ":/src", "the user has customized sitecustomize"},
		{interpreter(), broken, "", "no_such_module"},
		{venv + "/bin/python", "", "", "the environment has customized"},
	} {
		path := Path(hookDir(t), c.path)
		if c.path != "" {
			path = Path(hookDir(t), path) // as in a job that is submitted from another
		}
		without, with := run(c.python, c.path+c.more), run(c.python, path+c.more)
		if with != without || !strings.Contains(with, c.says) {
			t.Errorf("with the hook:\n%swithout it:\n%sboth should have %q", with, without, c.says)
		}
	}
	// The script may have relied on the empty entry that it makes without the hook.
	if got := run(interpreter(), Path(hookDir(t), "")+":/src"); !strings.Contains(got, "['', '/src',") || !strings.Contains(got, "launcher/stacks']") {
		t.Errorf("the present folder is not last on the path: %s", got)
	}
}

// gevent puts a function that starts no thread in the place of this one.
func TestAForkSurvivesAReplacedThreadStart(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(interpreter(), "-c", `import _thread, os
_thread.start_new_thread = lambda *_: os._exit(3)
print(os.waitpid(os.fork() or os._exit(0), 0)[1])`)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+hookDir(t))
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "0\n" {
		t.Errorf("%v: %s", err, out)
	}
}
