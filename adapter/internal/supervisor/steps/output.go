package steps

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/launcher/stream"
)

const (
	keptLines   = 20
	longestLine = 16 << 10
	// logPatience is the longest that a hanging disk holds a step up, once.
	logPatience = 2 * time.Second
)

// transcript takes one step's output. A disk that is full or hangs does not disturb the step.
type transcript struct {
	log    io.Writer
	endLog func()
	prefix string
	// noticed gets what Slurm's own lines say.
	noticed func(allocation.Notice)

	// program keeps the program's last lines, and slurm Slurm's.
	program, slurm stream.Tail
	// mutex admits one outlet at a time.
	mutex sync.Mutex
	// closed says that the step has ended, and needs no further log.
	closed bool
}

// outlet is the standard output or error of a step.
type outlet struct {
	*transcript
	to      io.Writer
	partial []byte
}

func (s *outlet) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, _ = s.log.Write(data)
	var prefixed []byte
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n") + 1
		whole := end > 0
		if !whole {
			end = len(rest)
		}
		s.partial, rest = append(s.partial, rest[:end]...), rest[end:]
		if !whole && len(s.partial) >= longestLine {
			s.partial, whole = append(s.partial, '\n'), true
		}
		if whole {
			prefixed = s.endLine(prefixed)
		}
	}
	// Whole lines in one write do not mix with another step's.
	if s.prefix == "" {
		_, _ = s.to.Write(data)
	} else if len(prefixed) > 0 {
		_, _ = s.to.Write(prefixed)
	}
	return len(data), nil
}

func (s *outlet) endLine(prefixed []byte) []byte {
	line := strings.TrimRight(string(s.partial), "\r\n")
	if line != "" {
		prefixed = append(prefixed, s.prefix...)
	}
	prefixed = append(prefixed, s.partial...)
	if notice, ok := allocation.ReadNotice(line); ok {
		_, _ = s.slurm.Write(s.partial)
		s.noticed(notice)
	} else {
		_, _ = s.program.Write(s.partial)
	}
	s.partial = s.partial[:0]
	return prefixed
}

// close ends a last line that has no newline.
func (s *outlet) close() {
	if len(s.partial) > 0 {
		_, _ = s.Write([]byte("\n"))
	}
}

func (t *transcript) last() (lines, slurmLines []string) {
	return t.program.Lines(keptLines), t.slurm.Lines(keptLines)
}

// logFile returns a step's log, when the disk has opened it.
type logFile func() (*os.File, error)

func (open logFile) Write(p []byte) (int, error) {
	file, err := open()
	if err != nil {
		return 0, err
	}
	return file.Write(p)
}

// openLog gives a step its own log in this attempt's folder, in place of any in an earlier one's. Only other goroutines
// touch the disk.
func (r *runner) openLog(p *process) {
	open := sync.OnceValues(func() (*os.File, error) {
		return os.OpenFile(record.StepLog(r.Dir, p.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	})
	ended := make(chan struct{})
	go func() {
		if file, err := open(); err == nil {
			<-ended
			file.Close()
		}
	}()
	spool := stream.NewSpool(logFile(open), logPatience, 0)
	end := func() {
		spool.Flush()
		if err := spool.Err(); err != nil {
			r.notef("warning: the log of step %s is incomplete: %v", p.Name, err)
		}
		close(ended)
	}
	t := p.output
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.closed {
		t.log, t.endLog, end = spool, end, t.endLog
	}
	if end != nil {
		go end()
	}
}

func (t *transcript) closeLog() {
	t.mutex.Lock()
	t.closed = true
	t.mutex.Unlock()
	t.endLog()
}
