package slurm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"dispatch-slurm/adapter/internal/resident"
)

// lifelineScript runs its arguments once for each line of input. It answers with their output, NUL, their exit code, a
// space, their errors, and NUL. Signals that Slurm sends to the whole job do not end it; the end of its input does.
const lifelineScript = `trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU
while read -r _; do
  { errors=$("$@" 2>&1 >&3 </dev/null); } 3>&1
  printf '\000%d %s\000' "$?" "$errors"
done`

// Lifeline asks the controller about this process's own job while a file server hangs. It is safe for concurrent use.
//
// A program that is started then would hang too, for two reasons. It closes the files that it inherits, and on NFS that
// waits until all that was written to them has been stored. And PATH and LD_LIBRARY_PATH lead through the user's home.
// So squeue is started by a shell that was started beforehand, and has neither such files nor such paths.
type Lifeline struct {
	// ID is the job's, and Number its SLURM_JOB_ID.
	ID, Number string

	mutex sync.Mutex
	shell *lifelineShell // nil until one is needed, and after one has failed
}

type lifelineShell struct {
	cmd       *exec.Cmd
	questions io.Writer
	output    io.ReadCloser
	answers   *bufio.Reader
}

// Prepare starts the shell. Call it while the file servers answer.
func (l *Lifeline) Prepare() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_ = l.start() // Own tries again
}

// Own is [Client.Own]. Where the shell cannot run squeue, it asks in the usual way.
func (l *Lifeline) Own(ctx context.Context) (*Job, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	out, err := l.ask(ctx)
	if errors.Is(err, errNoLifeline) {
		l.stop()
		return Client{}.Own(ctx, l.ID, l.Number)
	}
	jobs, err := elementsOf(out, err)
	return withID(jobs, l.ID), err
}

var errNoLifeline = errors.New("the shell cannot run squeue")

func (l *Lifeline) ask(ctx context.Context) (stdout string, err error) {
	if l.start() != nil {
		return "", errNoLifeline
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output := l.shell.output
	defer context.AfterFunc(ctx, func() { output.Close() })()
	fmt.Fprintln(l.shell.questions) // if the shell is gone, the reading fails too
	stdout, _ = l.shell.answers.ReadString(0)
	rest, err := l.shell.answers.ReadString(0)
	stdout = strings.TrimSuffix(stdout, "\x00")
	number, stderr, _ := strings.Cut(strings.TrimSuffix(rest, "\x00"), " ")
	switch code, _ := strconv.Atoi(number); {
	case err != nil || code >= 126: // a program or a library was not found, or something was killed
		return "", errNoLifeline
	case code != 0:
		return stdout, refusalOf("squeue", stderr, stdout, "exit status "+number)
	}
	return stdout, nil
}

func (l *Lifeline) start() error {
	if l.shell != nil {
		return nil
	}
	squeue, err := exec.LookPath(Program("squeue"))
	if err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", lifelineScript, "dispatch-lifeline", squeue}, jobQuery(l.Number))...)
	cmd.Dir, cmd.Env = "/", searchingOnly(queryEnvironment(os.Environ()), "/", squeue)
	questions, _ := cmd.StdinPipe() // without them, Start fails too
	output, _ := cmd.StdoutPipe()
	resident.BeforeFork()
	if err := cmd.Start(); err != nil {
		return err
	}
	l.shell = &lifelineShell{cmd: cmd, questions: questions, output: output, answers: bufio.NewReader(output)}
	return nil
}

func (l *Lifeline) stop() {
	if l.shell != nil {
		_ = l.shell.cmd.Process.Kill()
		_ = l.shell.cmd.Wait()
		l.shell = nil
	}
}

// searchingOnly leaves in env's PATH and LD_LIBRARY_PATH the folders that are on the file systems of the given paths.
func searchingOnly(env []string, paths ...string) []string {
	var needed []uint64
	for _, path := range paths {
		if device, ok := deviceOf(path); ok {
			needed = append(needed, device)
		}
	}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH"} {
		var kept []string
		for _, dir := range filepath.SplitList(Getenv(env, name)) {
			dir, _ = filepath.EvalSymlinks(dir) // a link may be on another file system than its folder
			if device, ok := deviceOf(dir); ok && filepath.IsAbs(dir) && slices.Contains(needed, device) {
				kept = append(kept, dir)
			}
		}
		env = append(env, name+"="+strings.Join(kept, ":"))
	}
	return env
}

func deviceOf(path string) (device uint64, ok bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return uint64(stat.Dev), err == nil //nolint:unconvert // it is 32 bits on macOS
}
