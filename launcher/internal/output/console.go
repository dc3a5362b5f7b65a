package output

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"dispatch-slurm/launcher/internal/lines"
)

const (
	// A process whose log holds everything may print a burst to the job's output, and then so many bytes a second.
	burst, rate = 1 << 20, 64 << 10
	// maxLine is where a line that never ends is broken.
	maxLine = 64 << 10
	// holdTime is how long a traceback waits to see whether it is the first failure or a consequence of it.
	holdTime, maxHeld = 3 * time.Second, 256 << 10
	// redrawTime is how often a line that is not finished, such as a progress bar, is shown.
	redrawTime = 5 * time.Second
)

// console turns one process's output into whole lines of the job's output.
type console struct {
	to     io.Writer
	prefix string
	// log names the file that holds the whole output; "" if none does.
	log string

	partial      []byte
	partialSince time.Time
	midLine      bool // the start of the current line was left out
	allowance    float64
	refilled     time.Time
	omitted      int
	held         []byte
	heldSince    time.Time
	frozen       bool // the attempt is ending, so what is held stays held
	ready        []byte
}

func (c *console) write(chunk []byte, now time.Time) {
	c.allowance = min(c.allowance+now.Sub(c.refilled).Seconds()*rate, burst)
	c.refilled = now
	for len(chunk) > 0 {
		// After a gap, wait for a second's allowance: a note for every other line would help nobody.
		if c.log != "" && (c.allowance <= 0 || c.omitted > 0 && c.allowance < rate) {
			c.omitted += len(c.partial) + len(chunk)
			c.partial, c.midLine = c.partial[:0], chunk[len(chunk)-1] != '\n'
			break
		}
		line, rest, whole := bytes.Cut(chunk, []byte("\n"))
		if chunk = rest; c.midLine {
			if c.omitted, c.midLine = c.omitted+len(line), !whole; whole {
				c.omitted++
			}
			continue
		}
		if len(c.partial) == 0 {
			c.partialSince = now
		}
		c.partial = append(c.partial, line...)
		if !whole {
			c.partial = c.partial[:copy(c.partial, c.partial[bytes.LastIndexByte(bytes.TrimRight(c.partial, "\r"), '\r')+1:])]
		}
		if whole || len(c.partial) >= maxLine {
			c.endLine(now)
		}
	}
	c.tick(now)
}

func (c *console) endLine(now time.Time) {
	line := lines.Visible(c.partial)
	c.partial = c.partial[:0]
	c.allowance -= float64(len(c.prefix) + len(line) + 1)
	c.noteOmitted()
	if c.heldSince.IsZero() && (containsAny(line, crashTexts) || containsAny(line, peerTexts)) {
		c.heldSince = now
	}
	to := &c.ready
	if !c.heldSince.IsZero() {
		to = &c.held
	}
	*to = append(lines.AppendClean(append(*to, c.prefix...), line, true), '\n')
}

func (c *console) noteOmitted() {
	if c.omitted > 0 {
		c.ready = fmt.Appendf(c.ready, "%slaunch: %d bytes are left out here; all output is in %s\n", c.prefix, c.omitted, c.log)
		c.omitted = 0
	}
}

// waiting reports whether a later tick may have something to show.
func (c *console) waiting() bool { return len(c.partial) > 0 || len(c.held) > 0 }

func (c *console) tick(now time.Time) {
	if len(c.partial) > 0 && now.Sub(c.partialSince) >= redrawTime {
		c.endLine(now)
	}
	if len(c.held) > maxHeld || !c.frozen && now.Sub(c.heldSince) >= holdTime {
		c.ready, c.held, c.heldSince = append(c.ready, c.held...), nil, time.Time{}
	}
	if len(c.ready) > 0 {
		_, _ = c.to.Write(c.ready)
		c.ready = c.ready[:0]
	}
}

// close shows what is left. A bystander's traceback is dropped if a log has it or it only blames a peer.
func (c *console) close(bystander bool, now time.Time) {
	if len(c.partial) > 0 {
		c.endLine(now)
	}
	c.noteOmitted()
	if !bystander || c.log == "" && !containsAny(c.held, peerTexts) {
		c.ready = append(c.ready, c.held...)
	}
	c.held = nil
	c.tick(now)
}
