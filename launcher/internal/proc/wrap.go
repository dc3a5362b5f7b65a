package proc

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Catchable lists the signals that signal.name allows, but URG, which Go's runtime sends itself.
var Catchable = []os.Signal{
	syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGWINCH,
}

// MayWrap reports whether argv may put a shell or a wrapper above the real program. Every word counts, since
// env, nice and their like become the program that they are given.
func MayWrap(argv []string) bool {
	known := func(word string) bool {
		return slices.Contains(shells, filepath.Base(word)) || slices.Contains(wrappers, filepath.Base(word))
	}
	return slices.ContainsFunc(argv, func(word string) bool {
		if known(word) {
			return true
		}
		path, err := exec.LookPath(word)
		if err != nil && !errors.Is(err, exec.ErrDot) {
			return false
		}
		line, isScript := strings.CutPrefix(string(firstLine(path)), "#!")
		return isScript && slices.ContainsFunc(strings.Fields(line), known)
	})
}

// LacksInterpreter reports whether a file is text with no #! line, which the kernel refuses to run.
func LacksInterpreter(path string) bool {
	line := firstLine(path)
	return line != nil && !bytes.HasPrefix(line, []byte("#!")) && bytes.IndexByte(line, 0) < 0
}

// firstLine returns nil if the file cannot be read.
func firstLine(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	buffer := make([]byte, 256)
	n, _ := file.Read(buffer)
	line, _, _ := bytes.Cut(buffer[:n], []byte("\n"))
	return line
}
