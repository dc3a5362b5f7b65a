package joblog

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/launcher/stream"
)

// Relay carries a program's output to the job's unchanged, and keeps its end. The program never sees a write fail.
type Relay struct {
	// Stdout and Stderr are for the program. They are one pipe if the job's output is one file.
	Stdout, Stderr *os.File

	log     *Log
	copying sync.WaitGroup
	tail    stream.Tail
	last    atomic.Pointer[time.Time]
	// writing counts the pipes that are not being read, since their last text is waiting for room.
	writing atomic.Int32
}

// Relay returns a new way into the job's output. It does not touch the disk.
func (l *Log) Relay() (*Relay, error) { return l.WatchedRelay(func() io.Writer { return io.Discard }) }

// WatchedRelay is Relay, and shows each of its pipes' text to a writer that watcher returns, which must not block.
func (l *Log) WatchedRelay(watcher func() io.Writer) (*Relay, error) {
	r := &Relay{log: l}
	stdout, stderr := l.stdout.Load(), l.stderr.Load()
	var err error
	if r.Stderr, err = r.pipe(stderr.spool, watcher(), true); err != nil {
		return nil, err
	}
	if stdout == stderr {
		r.Stdout = r.Stderr
	} else if r.Stdout, err = r.pipe(stdout.spool, watcher(), false); err != nil {
		r.Stderr.Close()
		return nil, err
	}
	return r, nil
}

// pipe returns a way into a spool. In one that is shared with the supervisor's lines, it ends a last line that
// the program has left open.
func (r *Relay) pipe(to *stream.Spool, watcher io.Writer, shared bool) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r.copying.Go(func() {
		defer reader.Close()
		buffer, midLine := make([]byte, 64<<10), false
		for {
			n, err := reader.Read(buffer)
			if err != nil {
				break
			}
			midLine = buffer[n-1] != '\n'
			r.writing.Add(1)
			_, _ = r.tail.Write(buffer[:n])
			_, _ = watcher.Write(buffer[:n])
			_, _ = to.Write(buffer[:n])
			r.last.Store(new(time.Now()))
			r.writing.Add(-1)
		}
		if midLine && shared {
			_, _ = to.Write([]byte("\n"))
		}
	})
	return writer, nil
}

// Close waits at most patience for the programs to close their ends, and longer only for a slow disk to take
// what they have printed. A daemon's output is carried on after that.
func (r *Relay) Close(patience time.Duration) {
	r.Stdout.Close()
	r.Stderr.Close()
	copied := make(chan struct{})
	go func() { r.copying.Wait(); close(copied) }()
	select {
	case <-copied:
	case <-time.After(patience):
		if r.writing.Load() > 0 {
			r.log.Flush() // which makes more room than a pipe can fill
		}
	}
}

// LastOutput returns when the program last printed, or zero. A program that the disk holds up is printing now.
func (r *Relay) LastOutput() time.Time {
	if r.writing.Load() > 0 {
		return time.Now()
	}
	if last := r.last.Load(); last != nil {
		return *last
	}
	return time.Time{}
}

// LastLines returns the program's last 20 lines, fit for a message.
func (r *Relay) LastLines() []string { return r.tail.Lines(20) }
