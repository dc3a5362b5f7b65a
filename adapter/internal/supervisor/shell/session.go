// Package shell runs a job's bash text, and carries what setup leaves behind to the programs after it.
package shell

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Session is the state in which a job's programs start.
type Session struct {
	Env []string
	Dir string
	// limits, arrays and exitTrap are bash text that restores what no variable can carry.
	limits, arrays, exitTrap string
}

// Lookup returns a variable's value.
func (s Session) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(s.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// With returns the session with NAME=value entries set.
func (s Session) With(entries ...string) Session {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		s = s.Without(name)
		s.Env = append(s.Env, entry)
	}
	return s
}

// Without returns the session with variables unset.
func (s Session) Without(names ...string) Session {
	s.Env = slices.DeleteFunc(slices.Clone(s.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
	return s
}

// WithPath returns the session with dir at the front of PATH.
func (s Session) WithPath(dir string) Session {
	path, ok := s.Lookup("PATH")
	if !ok {
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	if strings.HasPrefix(path, dir+":") {
		return s
	}
	return s.With("PATH=" + dir + ":" + path)
}

// Abs resolves a path as the session's programs do.
func (s Session) Abs(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Dir, path)
}

// LookPath finds a program on the session's PATH.
func (s Session) LookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(s.Abs(name))
	}
	path, _ := s.Lookup("PATH")
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(s.Abs(filepath.Join(dir, name))); err == nil {
			return found, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// Command prepares argv in the session. If the program is missing, Start says so.
func (s Session) Command(ctx context.Context, argv ...string) *exec.Cmd {
	path, err := s.LookPath(argv[0])
	awaitServer(path, s.Dir)
	if err == nil && s.limits != "" {
		path, argv = bash(), slices.Concat([]string{"bash", "-c", s.limits + `exec -a "$0" -- "$@"`, argv[0], path}, argv[1:])
	}
	cmd := exec.CommandContext(ctx, "/")
	cmd.Path, cmd.Args, cmd.Err, cmd.Env, cmd.Dir = path, argv, err, s.Env, s.Dir
	return cmd
}

// awaitServer opens files, so that a file server that hangs holds up this goroutine alone. Were it to hang
// between a fork and its exec, Go's next garbage collection would stop the whole process. A stat is not enough,
// since NFS answers that from its cache.
func awaitServer(paths ...string) {
	for _, path := range paths {
		if file, err := os.Open(path); err == nil {
			file.Close()
		}
	}
}

// Script is bash text that is ready to start. Its text travels through pipes, so it has no limit on its
// size and does not show in ps. One with no text is just its Cmd.
type Script struct {
	*exec.Cmd
	texts []string
}

// StopTrap begins bash text, on the same line so that bash's numbers stay the user's. On the stop signal the
// shell then lets its foreground command finish, and starts no other.
func StopTrap(stopSignal string) string { return "trap 'exit 75' TERM " + stopSignal + "; " }

// Bash prepares text, which bash's messages call name, with errexit, pipefail and StopTrap.
func (s Session) Bash(ctx context.Context, name, text string, args []string, stopSignal string) *Script {
	script := s.script(ctx, name, "set -e -o pipefail", text, args)
	// Beside an EXIT trap, the sender of the signal can see this one only in the shell's arguments.
	script.Args[2] = StopTrap(stopSignal) + script.Args[2]
	return script
}

// Teardown prepares text whose commands all run, followed by any EXIT trap that setup has set. It
// returns nil if there is neither.
func (s Session) Teardown(ctx context.Context, text string, args []string) *Script {
	if text == "" && s.exitTrap == "" {
		return nil
	}
	return s.script(ctx, "teardown", s.exitTrap, text, args)
}

func (s Session) script(ctx context.Context, name, preamble, text string, args []string) *Script {
	// One line, so that bash numbers the lines of text as the user does.
	const loader = `__dispatch_text=$(</dev/fd/4); __dispatch_preamble=$(</dev/fd/3); exec 3<&- 4<&-; eval "$__dispatch_preamble"; eval "$__dispatch_text"`
	cmd := exec.CommandContext(ctx, bash(), slices.Concat([]string{"-c", loader, name}, args)...)
	awaitServer(s.Dir)
	cmd.Env, cmd.Dir = s.Env, s.Dir
	return &Script{cmd, []string{s.limits + s.arrays + "\n" + preamble, text}}
}

// Start starts the shell.
func (s *Script) Start() error {
	var readers []*os.File
	for _, text := range s.texts {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		defer reader.Close()
		readers = append(readers, reader)
		go func() {
			defer writer.Close()
			_, _ = writer.WriteString(text) // fails only if the shell has gone
		}()
	}
	s.ExtraFiles = append(readers, s.ExtraFiles...)
	return s.Cmd.Start()
}

// Run starts the shell and waits for it.
func (s *Script) Run() error {
	if err := s.Start(); err != nil {
		return err
	}
	return s.Wait()
}

// Argv returns the arguments that run text as Bash does, for srun to start on another node.
func Argv(name, text string, args []string) []string {
	return slices.Concat([]string{"bash", "-e", "-o", "pipefail", "-c", text, name}, args)
}

// bash is found on this process's PATH, since setup may leave none.
func bash() string {
	if path, err := exec.LookPath("bash"); err == nil {
		return path
	}
	return "/bin/bash"
}
