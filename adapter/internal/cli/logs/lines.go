package logs

import (
	"bytes"
	"fmt"
)

// maxLine is where a line that never ends is broken.
const maxLine = 64 << 10

// A splitter turns bytes into lines, in bounded memory. Of a line that carriage returns redraw it keeps
// the last state, and binary data becomes a note of its size.
type splitter struct {
	emit    func(line []byte)
	partial []byte
	// shown is the state of the unfinished line that peek last gave out.
	shown  []byte
	binary int
}

func (s *splitter) write(chunk []byte) {
	for len(chunk) > 0 {
		line, rest, whole := bytes.Cut(chunk, []byte("\n"))
		chunk = rest
		if len(s.partial) > 0 || !whole {
			s.partial = append(s.partial, line...)
			line = s.partial
		}
		if !whole && !isBinary(line) {
			line = s.partial[:copy(s.partial, line[redrawn(line):])]
			s.partial = line
		}
		if whole || len(line) >= maxLine {
			s.end(line)
		}
	}
}

// redrawn returns where the last state of a line begins.
func redrawn(line []byte) int {
	if bytes.IndexByte(line, '\r') < 0 {
		return 0
	}
	return bytes.LastIndexByte(bytes.TrimRight(line, "\r"), '\r') + 1
}

// isBinary reports a line with more control characters than any text has. It counts NULs only where
// there is nothing else, since a file on NFS can have a hole of them in front of a line.
func isBinary(line []byte) bool {
	controls, nuls := 0, 0
	for _, b := range line {
		switch {
		case b >= ' ':
		case b == 0:
			nuls++
		case b < '\a' || b > '\r' && b != '\x1b':
			controls++
		}
	}
	return controls >= 3 && controls*32 > len(line)-nuls || nuls > 0 && nuls == len(line)
}

func (s *splitter) end(line []byte) {
	if isBinary(line) {
		s.binary += len(line) + 1
	} else if line = bytes.TrimRight(line[redrawn(line):], "\r"); s.shown == nil || !bytes.Equal(line, s.shown) {
		s.noteBinary()
		s.emit(line)
	}
	s.partial, s.shown = s.partial[:0], nil
}

func (s *splitter) noteBinary() {
	if s.binary > 0 {
		s.emit(fmt.Appendf(nil, "dispatch: about %d bytes of binary output are left out; --raw prints them", s.binary))
		s.binary = 0
	}
}

// peek gives out the unfinished line, such as a progress bar, if it has changed.
func (s *splitter) peek() {
	s.noteBinary()
	if line := bytes.TrimRight(s.partial, "\r"); len(line) > 0 && !bytes.Equal(line, s.shown) && !isBinary(line) {
		s.shown = bytes.Clone(line)
		s.emit(line)
	}
}

// flush gives out what is left.
func (s *splitter) flush() {
	if len(s.partial) > 0 {
		s.end(s.partial)
	}
	s.noteBinary()
}
