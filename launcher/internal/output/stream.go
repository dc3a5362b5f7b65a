// Package output carries what workers print to their logs and to the job's output.
package output

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"dispatch-slurm/launcher/stream"
)

const (
	// GatherTime is the least time between two small writes of the launcher's spools.
	GatherTime = 250 * time.Millisecond
	// floodSize is how much is read at once from a process that has filled its pipe.
	floodSize = 256 << 10
	// logPatience is the longest that a hanging disk holds a worker up, once.
	logPatience = 2 * time.Second
)

// Options say where a Stream goes.
type Options struct {
	Console io.Writer
	Prefix  string
	Log     string // a file's path, or ""
	// Watch, if set, sees the output as it arrives.
	Watch func(chunk []byte)

	// patience takes the place of logPatience, in tests.
	patience time.Duration
}

// Stream is the standard output and error of one process.
type Stream struct {
	pipe   *os.File
	file   *File
	log    *stream.Spool
	tail   stream.Tail
	watch  func([]byte)
	synced chan struct{}
	ended  chan struct{}
	// syncing admits one Sync at a time.
	syncing sync.Mutex

	// showing guards the console, which may block; mu guards the rest, and is never held for long.
	showing sync.Mutex
	console console
	timer   *time.Timer

	mu           sync.Mutex
	last, raised time.Time
}

// NewStream returns a Stream and the pipe that feeds it, which the caller must close.
func NewStream(options Options) (*Stream, *os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	s := &Stream{pipe: r, watch: options.Watch, synced: make(chan struct{}), ended: make(chan struct{})}
	s.console = console{to: options.Console, prefix: options.Prefix, log: options.Log}
	if options.Log != "" {
		s.file = &File{Path: options.Log}
		s.log = stream.NewSpool(s.file, cmp.Or(options.patience, logPatience), GatherTime)
	}
	go s.read()
	return s, w, nil
}

func (s *Stream) read() {
	defer close(s.ended)
	buffer := make([]byte, 16<<10)
	for hurried := 0; ; {
		began := time.Now()
		n, err := readPipe(s.pipe, buffer)
		if hurried++; time.Since(began) > time.Millisecond {
			hurried = 0
		}
		s.take(buffer[:n])
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			_ = s.pipe.SetReadDeadline(time.Time{})
			s.readWaiting(buffer)
			s.synced <- struct{}{}
		case err != nil:
			return
		case n == len(buffer) && n < floodSize:
			buffer = make([]byte, floodSize)
			widen(s.pipe)
		case n < 16<<10 && hurried > 16:
			// In a flood, waking for every line would cost both sides more than the line does.
			time.Sleep(500 * time.Microsecond)
		}
	}
}

// readWaiting takes what the pipe holds now, even if somebody keeps filling it.
func (s *Stream) readWaiting(buffer []byte) {
	raw, err := s.pipe.SyscallConn()
	for n, total := 1, 0; err == nil && n > 0 && total < 1<<20; total += n {
		n = 0
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
		s.take(buffer[:max(n, 0)])
	}
}

func (s *Stream) take(chunk []byte) {
	if len(chunk) == 0 {
		return
	}
	now := time.Now()
	s.mu.Lock()
	s.last = now
	s.mu.Unlock()
	_, _ = s.tail.Write(chunk)
	if s.watch != nil {
		s.watch(chunk)
	}
	if s.log != nil {
		_, _ = s.log.Write(chunk)
	}
	s.show(func() {
		s.console.write(chunk, now)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.raised = s.console.heldSince
	})
}

// show runs one operation on the console, and arranges for what it leaves waiting.
func (s *Stream) show(operation func()) {
	s.showing.Lock()
	defer s.showing.Unlock()
	if s.console.log != "" {
		if err := s.log.Err(); err != nil {
			s.console.noteOmitted()
			fmt.Fprintf(s.console.to, "%slaunch: %s is incomplete (%v); training goes on\n", s.console.prefix, s.console.log, err)
			s.console.log = ""
		}
	}
	operation()
	if s.timer == nil && s.console.waiting() {
		s.timer = time.AfterFunc(time.Second, func() {
			s.show(func() { s.timer = nil; s.console.tick(time.Now()) })
		})
	}
}

// Sync returns when everything that was printed before the call has been read. Waiting for the end of
// the pipe would not do, since a grandchild may hold it open.
func (s *Stream) Sync() {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	_ = s.pipe.SetReadDeadline(time.Unix(1, 0))
	select {
	case <-s.synced:
	case <-s.ended:
	}
}

// Times returns when the process last printed, and when it began a traceback that it has not
// printed beyond. Either may be zero.
func (s *Stream) Times() (last, raised time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.raised
}

// Tail returns the end of the output.
func (s *Stream) Tail() []byte { return s.tail.Bytes() }

// Freeze keeps tracebacks off the console until Close.
func (s *Stream) Freeze() { s.show(func() { s.console.frozen = true }) }

// Close writes what is left. A bystander is a process other than the one that failed first.
func (s *Stream) Close(bystander bool) {
	s.Sync()
	s.pipe.Close()
	<-s.ended
	if s.log != nil {
		s.log.Flush()
	}
	s.show(func() { s.console.close(bystander, time.Now()) })
	if s.log != nil && s.log.Err() == nil {
		Within(logPatience, func() { s.file.Close() })
	}
}
