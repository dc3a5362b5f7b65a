package supervisor

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// output is where the job's text goes: Slurm's files, unless the job file names others that Slurm cannot open.
type output struct {
	stdout, stderr atomic.Pointer[os.File]
	// lines are written by a goroutine, so that a disk that hangs holds nobody up. A nil line marks a flush.
	lines chan line
}

type line struct {
	text    string
	flushed chan struct{}
}

func newOutput() *output {
	o := &output{lines: make(chan line, 256)}
	o.stdout.Store(os.Stdout)
	o.stderr.Store(os.Stderr)
	go func() {
		for line := range o.lines {
			if line.flushed != nil {
				close(line.flushed)
			} else {
				fmt.Fprintln(o.stderr.Load(), line.text)
			}
		}
	}()
	return o
}

func (o *output) logf(format string, args ...any) {
	select {
	case o.lines <- line{text: "dispatch: " + fmt.Sprintf(format, args...)}:
	default:
	}
}

// flush waits a moment for the lines so far, so that they come before what another process writes next.
func (o *output) flush() {
	flushed := make(chan struct{})
	select {
	case o.lines <- line{flushed: flushed}:
		select {
		case <-flushed:
		case <-time.After(2 * time.Second):
		}
	default:
	}
}

// redirect appends one of the streams to a file from now on. As with sbatch, errors go with the output
// unless they have a file of their own.
func (o *output) redirect(stream *atomic.Pointer[os.File], path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	o.flush()
	if stream == &o.stdout && o.joined() {
		o.stderr.Store(file)
	}
	stream.Store(file)
	return nil
}

func (o *output) joined() bool {
	out, err1 := o.stdout.Load().Stat()
	errOut, err2 := o.stderr.Load().Stat()
	return err1 == nil && err2 == nil && os.SameFile(out, errOut)
}

// places returns where the two streams end at present. The second is zero if they share a file.
func (o *output) places() (stdout, stderr record.Output) {
	if !o.joined() {
		stderr = place(o.stderr.Load())
	}
	return place(o.stdout.Load()), stderr
}

func place(file *os.File) record.Output {
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
	info, statErr := file.Stat()
	if err != nil || statErr != nil || !info.Mode().IsRegular() {
		return record.Output{}
	}
	return record.Output{Path: path, Offset: info.Size()}
}

// relay carries a program's output to the job's, and keeps its end. The program never sees a write fail,
// so a full disk costs it some lines and not its life.
type relay struct {
	stdout, stderr *os.File // for the program
	copying        sync.WaitGroup

	mu   sync.Mutex
	tail []byte
	last time.Time
}

const tailSize = 16 << 10

func (o *output) relay() (*relay, error) {
	o.flush()
	r := &relay{}
	var err error
	r.stdout, err = r.pipe(o.stdout.Load(), o.joined())
	if r.stderr = r.stdout; err == nil && !o.joined() {
		r.stderr, err = r.pipe(o.stderr.Load(), true)
	}
	return r, err
}

// pipe returns a way into a file. In one that gets our lines too, it ends a line that the program left open.
func (r *relay) pipe(to io.Writer, ours bool) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r.copying.Go(func() {
		defer reader.Close()
		buffer := make([]byte, 256<<10)
		for midLine := false; ; {
			n, err := reader.Read(buffer)
			if err != nil {
				if midLine && ours {
					_, _ = io.WriteString(to, "\n")
				}
				return
			}
			midLine = buffer[n-1] != '\n'
			r.mu.Lock()
			r.tail = append(r.tail, buffer[max(0, n-tailSize):n]...)
			if len(r.tail) > 2*tailSize {
				r.tail = append(r.tail[:0], r.tail[len(r.tail)-tailSize:]...)
			}
			r.last = time.Now()
			r.mu.Unlock()
			_, _ = to.Write(buffer[:n])
		}
	})
	return writer, nil
}

// close waits at most patience for the programs' last output. A daemon's is carried on after that.
func (r *relay) close(patience time.Duration) {
	r.stdout.Close()
	r.stderr.Close()
	copied := make(chan struct{})
	go func() { r.copying.Wait(); close(copied) }()
	select {
	case <-copied:
	case <-time.After(patience):
	}
}

func (r *relay) lastOutput() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// lastLines returns the last 20 lines, each as a terminal would show it after its carriage returns.
func (r *relay) lastLines() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for text := range bytes.Lines(r.tail) {
		text = bytes.TrimRight(text, "\r\n")
		if text = text[bytes.LastIndexByte(text, '\r')+1:]; len(bytes.TrimSpace(text)) > 0 {
			lines = append(lines, strings.ToValidUTF8(string(text[:min(len(text), 500)]), "?"))
		}
	}
	return lines[max(0, len(lines)-20):]
}
