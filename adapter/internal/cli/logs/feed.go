package logs

import (
	"io"

	"dispatch-slurm/adapter/internal/terminal"
)

// A Feed is a writer that leads to another machine. When its connection is lost, a later process goes on from the
// positions in the files up to which text had arrived.
type Feed interface {
	io.Writer
	Screen() terminal.Screen
	// Earlier returns the positions at which to go on, and whether this is such a later process.
	Earlier() (positions map[string]int64, begun bool)
	// Deliver sends what has been written, and the positions that follow it.
	Deliver(positions map[string]int64) error
}

// flush passes on what has been printed of a file.
func (p *printer) flush(path string) error {
	if err := p.out.Flush(); err != nil || p.feed == nil {
		return err
	}
	c := p.files[path]
	return p.feed.Deliver(map[string]int64{path: c.position - int64(len(c.partial))})
}

// start moves the cursors to where printing begins. That is where skip puts them, unless a feed has been further.
func (p *printer) start(skip func()) {
	if p.feed == nil {
		skip()
		return
	}
	var begun bool
	if p.earlier, begun = p.feed.Earlier(); begun {
		return
	}
	skip()
	positions := map[string]int64{}
	for path, c := range p.files {
		positions[path] = c.position
	}
	_ = p.feed.Deliver(positions) // the next flush reports the error
}
