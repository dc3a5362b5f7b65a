package shell

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed setup.bash
var setupPreamble string

// The trap is read here because a function or a subshell would not see it. It is then cleared, to run
// after teardown.
const setupEnd = `

trap - ERR DEBUG; set +aeux; IFS=$' \t\n'; __dispatch_done "$(trap -p EXIT)"; trap - EXIT`

// Failure is a setup that did not reach its end.
type Failure struct {
	Code int
	// Line and Text name the command that failed. Line is 0 if setup ran exit, or was killed.
	Line int
	Text string
}

func (f *Failure) Error() string {
	if f.Line == 0 {
		return fmt.Sprintf("setup ended early with exit code %d", f.Code)
	}
	return fmt.Sprintf("setup failed with exit code %d at line %d: %s", f.Code, f.Line, f.Text)
}

// Setup runs text, and returns the session as it leaves it: variables, exported or not, functions,
// arrays, folder, umask and limits. Its first failing command ends it with a *Failure, which quotes
// that line of shown, the text as the user wrote it. Programs that it leaves running go on.
func (s Session) Setup(ctx context.Context, text, shown string, args []string, stdout, stderr *os.File) (Session, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return s, err
	}
	defer reader.Close()
	script := s.script(ctx, "setup", setupPreamble, text+setupEnd, args)
	script.Stdout, script.Stderr, script.ExtraFiles = stdout, stderr, []*os.File{writer}
	err = script.Start()
	writer.Close()
	if err != nil {
		return s, err
	}
	answer := make(chan []string)
	go func() { answer <- readAnswer(reader) }()
	code := ExitCode(script.Wait())
	// A program in the background may hold the pipe open.
	_ = reader.SetReadDeadline(time.Now().Add(5 * time.Second))
	switch fields := <-answer; {
	case len(fields) == 2 && fields[0] == "failed":
		failure := &Failure{Code: code}
		lines := strings.Split(shown, "\n")
		if line, _ := strconv.Atoi(fields[1]); line >= 1 && line <= len(lines) {
			failure.Line, failure.Text = line, strings.TrimSpace(lines[line-1])
		}
		return s, failure
	case len(fields) > envField && code == 0:
		after := Session{Env: fields[envField:], Dir: fields[1], limits: fields[2], exitTrap: fields[3], arrays: fields[4]}
		return after.Without("_", "SHLVL", "__dispatch_text", "__dispatch_preamble"), nil
	}
	return s, &Failure{Code: code}
}

// envField is where the environment starts in the answer of a setup that reached its end.
const envField = 5

// readAnswer returns the fields that setup.bash writes, or nil if they are cut short.
func readAnswer(r io.Reader) []string {
	var fields []string
	for reader := bufio.NewReader(r); ; {
		field, err := reader.ReadString(0)
		if err != nil {
			return nil
		}
		if field == "\x00" && len(fields) >= envField {
			return fields
		}
		if fields = append(fields, strings.TrimSuffix(field, "\x00")); len(fields) == 2 && fields[0] == "failed" {
			return fields
		}
	}
}

// ExitCode returns the code that a shell would give for the result of Run or Wait.
func ExitCode(err error) int {
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exited.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return 128 + int(status.Signal())
		}
		return exited.ExitCode()
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return 0
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist):
		return 127
	}
	return 126
}
