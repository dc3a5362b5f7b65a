package logs

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
)

// Format is how output is printed.
type Format int

// The formats.
const (
	Text Format = iota
	JSON        // an object for each line
	Raw         // the files' bytes
)

// redrawTime is how often a follower sees a line that is not finished.
const redrawTime = 5 * time.Second

// A printer prints what is new in parts of files.
type printer struct {
	run      *record.Run
	format   Format
	out      *bufio.Writer
	colour   bool
	labelled bool // lines name their unit
	titled   bool // attempts get a title
	files    map[string]*cursor
	buffer   []byte
	line     []byte
	// unreadable holds the errors of files that exist and cannot be read.
	unreadable map[string]error
	// feed is set if out leads to one, and earlier then holds the positions at which to go on.
	feed    Feed
	earlier map[string]int64
}

// A cursor is how far a file has been printed.
type cursor struct {
	splitter
	position int64
	begun    bool
	// rewound says that someone has emptied the file, so that the records' offsets mean nothing.
	rewound bool
	peeked  time.Time
}

func newPrinter(run *record.Run, format Format, out io.Writer) *printer {
	p := &printer{
		run: run, format: format, out: bufio.NewWriterSize(out, 64<<10),
		files: map[string]*cursor{}, buffer: make([]byte, maxLine), unreadable: map[string]error{},
	}
	if file, ok := out.(*os.File); ok {
		p.colour = terminal.ScreenOf(file).Colour
	} else if p.feed, ok = out.(Feed); ok {
		p.colour = p.feed.Screen().Colour
	}
	return p
}

func (p *printer) cursor(of part) *cursor {
	if p.files[of.path] == nil {
		c := &cursor{peeked: time.Now(), position: p.earlier[of.path], begun: p.earlier[of.path] > 0}
		label := ""
		if p.labelled && !of.shared {
			label = "[" + p.label(of.unit) + "] "
		}
		c.emit = func(line []byte) { p.emit(c, of, label, line) }
		p.files[of.path] = c
	}
	return p.files[of.path]
}

func (p *printer) label(key record.Key) string {
	switch {
	case key.Stage == "":
		return "point " + strconv.Itoa(key.Index)
	case len(p.run.Stage(key.Stage).Sweep) == 0:
		return key.Stage
	}
	return key.String()
}

func (p *printer) emit(c *cursor, of part, label string, line []byte) {
	if p.format == JSON {
		object := struct {
			Unit *string `json:"unit"`
			File string  `json:"file"`
			Text string  `json:"text"`
		}{nil, of.path, string(terminal.AppendClean(nil, line, false))}
		if !of.shared {
			object.Unit = new(p.run.UnitID(of.unit))
		}
		_ = json.NewEncoder(p.out).Encode(object) // p.out keeps the error
		return
	}
	if p.titled && of.attempt > 0 && !c.begun {
		fmt.Fprintf(p.out, "%sdispatch: attempt %d\n", label, of.attempt)
	}
	c.begun = true
	p.line = append(terminal.AppendClean(append(p.line[:0], label...), line, p.colour), '\n')
	_, _ = p.out.Write(p.line) // Flush reports the error
}

// openLog opens a regular file. Opening it anew for each look makes an NFS client ask for its size.
func openLog(path string) (*os.File, int64, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a file that keeps output", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// print prints what is new in a part. Only a failure to write is an error.
func (p *printer) print(ctx context.Context, of part) error {
	file, size, err := openLog(of.path)
	if delete(p.unreadable, of.path); err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			p.unreadable[of.path] = err
		}
		return nil
	}
	defer file.Close()
	c := p.cursor(of)
	if size < c.position {
		c.position, c.rewound = 0, true
	}
	if c.rewound {
		of.from, of.to = 0, open
	}
	start, end := max(c.position, of.from), min(size, of.to)
	for at := start; at < end && ctx.Err() == nil; {
		n, err := file.ReadAt(p.buffer[:min(int64(len(p.buffer)), end-at)], at)
		if at += int64(n); p.format == Raw {
			_, _ = p.out.Write(p.buffer[:n]) // Flush reports the error
		} else {
			c.write(p.buffer[:n])
		}
		if c.position = at; err != nil {
			if !errors.Is(err, io.EOF) {
				p.unreadable[of.path] = err
			}
			break
		}
		if err := p.flush(of.path); err != nil {
			return err
		}
	}
	if time.Since(c.peeked) > redrawTime {
		c.peeked = time.Now()
		c.peek()
	}
	return p.flush(of.path)
}

// skipToTail moves the cursors so that only the last lines of the parts, which are one unit's, are left.
func (p *printer) skipToTail(parts []part, lines int) {
	for i := len(parts) - 1; i >= 0; i-- {
		file, size, err := openLog(parts[i].path)
		if err != nil {
			continue
		}
		start, found := tailStart(file, parts[i].from, min(size, parts[i].to), lines)
		file.Close()
		if c := p.cursor(parts[i]); start > parts[i].from {
			c.position = max(c.position, start)
		}
		lines -= found
	}
}

// tailStart returns where the last lines of a stretch begin, and how many it found. It reads only the
// stretch's end: maxLine bytes without a newline count as a line.
func tailStart(file io.ReaderAt, from, to int64, lines int) (start int64, found int) {
	buffer := make([]byte, maxLine)
	for start = to; found < lines && start > from; {
		chunk := buffer[:min(maxLine, start-from)]
		base := start - int64(len(chunk))
		if _, err := file.ReadAt(chunk, base); err != nil {
			break
		}
		for first := true; found < lines && len(chunk) > 0; first = false {
			i := bytes.LastIndexByte(chunk[:len(chunk)-1], '\n')
			if i < 0 && !first {
				break // the line's start may be further back
			}
			chunk = chunk[:i+1]
			start, found = base+int64(len(chunk)), found+1
		}
	}
	return start, found
}
