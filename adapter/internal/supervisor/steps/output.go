package steps

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"

	"dispatch-slurm/adapter/internal/slurm/allocation"
)

const (
	keptLines   = 20
	longestLine = 16 << 10
)

// transcript takes one step's output. A write that fails, as on a full disk, does not disturb the step.
type transcript struct {
	log    io.Writer
	prefix string
	// noticed gets what Slurm's own lines say.
	noticed func(allocation.Notice)

	mutex sync.Mutex
	// lines are the program's last ones, and slurmLines Slurm's.
	lines, slurmLines []string
}

// stream is the standard output or error of a step.
type stream struct {
	*transcript
	to      io.Writer
	partial []byte
	// redrawn says that the last line ended in a carriage return, as a progress bar's does.
	redrawn bool
}

func (s *stream) Write(data []byte) (int, error) {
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

func (s *stream) endLine(prefixed []byte) []byte {
	line := strings.TrimRight(string(s.partial), "\r\n")
	if line != "" {
		prefixed = append(prefixed, s.prefix...)
	}
	prefixed = append(prefixed, s.partial...)
	keep := func(lines []string) []string {
		return append(lines[max(len(lines)-keptLines+1, 0):], strings.ToValidUTF8(line[:min(len(line), 500)], "?"))
	}
	if notice, ok := allocation.ReadNotice(line); ok {
		s.slurmLines = keep(s.slurmLines)
		s.noticed(notice)
	} else if strings.TrimSpace(line) != "" {
		if s.redrawn {
			s.lines = s.lines[:len(s.lines)-1]
		}
		s.lines, s.redrawn = keep(s.lines), bytes.HasSuffix(s.partial, []byte("\r"))
	} else if bytes.HasSuffix(s.partial, []byte("\n")) {
		s.redrawn = false
	}
	s.partial = s.partial[:0]
	return prefixed
}

// close ends a last line that has no newline.
func (s *stream) close() {
	if len(s.partial) > 0 {
		_, _ = s.Write([]byte("\n"))
	}
}

func (t *transcript) last() (lines, slurmLines []string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.lines), slices.Clone(t.slurmLines)
}
