package remote

import (
	"fmt"
	"os"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/terminal"
)

// A bar shows how many bytes have been written to it: on a terminal as a bar, and elsewhere in a note now and then.
type bar struct {
	notef       func(string, ...any)
	done, total int64
	columns     int
	shown       time.Time
}

func newBar(notef func(string, ...any), doing string, total int64) *bar {
	notef("%s (%s)", doing, terminal.Bytes(float64(total)))
	b := &bar{notef: notef, total: total, columns: terminal.ScreenOf(os.Stderr).Columns}
	if b.columns == 0 {
		b.shown = time.Now()
	}
	return b
}

func (b *bar) Write(p []byte) (int, error) {
	b.done += int64(len(p))
	switch waited := time.Since(b.shown); {
	case b.columns > 0 && waited > 100*time.Millisecond:
		const width = 30
		full := int(min(width, width*b.done/max(b.total, 1)))
		line := fmt.Sprintf("[%s%s] %s", strings.Repeat("#", full), strings.Repeat("-", width-full), b.figures())
		fmt.Fprintf(os.Stderr, "\r%s"+terminal.EraseRest, terminal.Shorten(line, b.columns-1))
	case waited > 10*time.Second:
		b.notef("copied %s", b.figures())
	default:
		return len(p), nil
	}
	b.shown = time.Now()
	return len(p), nil
}

func (b *bar) figures() string {
	return terminal.Bytes(float64(b.done)) + " of " + terminal.Bytes(float64(b.total))
}

func (b *bar) end() {
	if b.columns > 0 {
		fmt.Fprint(os.Stderr, "\r"+terminal.EraseRest)
	}
}
