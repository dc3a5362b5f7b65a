// Package joblog writes a job's output: the supervisor's own lines, and what its programs print. A disk that is
// full or hangs costs some of that text, and stops nobody.
package joblog

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/stream"
)

// patience is the longest that a hanging disk holds a program up, once.
const patience = 5 * time.Second

// Log is where the job's text goes: Slurm's files, unless the job file names others that Slurm cannot open.
// It is safe for concurrent use.
type Log struct {
	// They are one destination if they are one file.
	stdout, stderr atomic.Pointer[destination]
}

type destination struct {
	file  *os.File
	spool *stream.Spool
}

// New returns a Log that writes to this process's standard output and error.
func New() *Log { return newLog(os.Stdout, os.Stderr) }

func newLog(stdout, stderr *os.File) *Log {
	l := &Log{}
	l.stdout.Store(destinationOf(stdout, nil))
	l.stderr.Store(destinationOf(stderr, l.stdout.Load()))
	return l
}

// destinationOf returns other if that is the same file, so that one spool keeps the file's text in order.
func destinationOf(file *os.File, other *destination) *destination {
	if other != nil {
		info, err := file.Stat()
		otherInfo, otherErr := other.file.Stat()
		if err == nil && otherErr == nil && os.SameFile(info, otherInfo) {
			return other
		}
	}
	return &destination{file, stream.NewSpool(file, patience, 0)}
}

// Printf adds a line of the supervisor's own to the standard error. It never blocks.
func (l *Log) Printf(format string, args ...any) {
	fmt.Fprintf(l.stderr.Load().spool.Impatient(), "dispatch: %s\n", fmt.Sprintf(format, args...))
}

// Flush waits for the text so far, so that it comes before what another process writes next. It gives up
// on a disk that has hung for five seconds.
func (l *Log) Flush() {
	l.stdout.Load().spool.Flush()
	l.stderr.Load().spool.Flush()
}

// RedirectOutput appends the standard output to a file from now on. As with sbatch, errors go with it unless
// they have a file of their own.
func (l *Log) RedirectOutput(path string) error {
	to, err := l.open(path, l.stderr.Load())
	if err == nil {
		l.stderr.CompareAndSwap(l.stdout.Swap(to), to)
	}
	return err
}

// RedirectError appends the standard error to a file from now on.
func (l *Log) RedirectError(path string) error {
	to, err := l.open(path, l.stdout.Load())
	if err == nil {
		l.stderr.Store(to)
	}
	return err
}

func (l *Log) open(path string, other *destination) (*destination, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	l.Flush()
	to := destinationOf(file, other)
	if to == other {
		file.Close()
	}
	return to, nil
}

// Files returns the files themselves, for a program that writes to them directly. Flush first.
func (l *Log) Files() (stdout, stderr *os.File) { return l.stdout.Load().file, l.stderr.Load().file }

// Places returns where the two files end at present, without what has yet to be flushed. The second is zero if
// they are one file. It asks the disk, and so hangs if that does.
func (l *Log) Places() (stdout, stderr record.Output) {
	out, errOut := l.Files()
	if errOut != out {
		stderr = place(errOut)
	}
	return place(out), stderr
}

func place(file *os.File) record.Output {
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
	info, statErr := file.Stat()
	if err != nil || statErr != nil || !info.Mode().IsRegular() {
		return record.Output{}
	}
	return record.Output{Path: path, Offset: info.Size()}
}
