package progress

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	// A Reader parses a burst, and then so many bytes a second. Of a flood beyond that it reads only the end, from time
	// to time, so that it never holds a worker up.
	burst, rate = 1 << 20, 64 << 10
	floodEnd    = 8 << 10
	// longestLine is how much of a line is read.
	longestLine = 4 << 10
)

// Reader follows the output of one process, which is written to it. It is safe for concurrent use, and never blocks.
type Reader struct {
	parser Parser
	rank   int
	to     *Collector
	now    func() time.Time

	mu        sync.Mutex
	inlets    []*inlet
	allowance float64
	refilled  time.Time
	tracker   tracker
}

// inlet splits one stream into lines.
type inlet struct {
	reader  *Reader
	partial []byte
	// unread is the end of a flood. midLine says that what comes next, there or in a write, is the rest of a lost line.
	unread  []byte
	midLine bool
	// drawn says that partial has been read as it is.
	drawn bool
	// seen is how long partial was at the last flush.
	seen int
}

// NewReader returns a Reader for the given rank. It hands its samples to a Collector, which may be nil.
func NewReader(parser Parser, rank int, to *Collector) *Reader {
	r := &Reader{parser: parser, rank: rank, to: to, now: time.Now}
	r.tracker.emit = r.emit
	r.inlets = []*inlet{{reader: r}}
	return r
}

func (r *Reader) emit(sample Sample) {
	if sample.Rank = r.rank; r.to != nil {
		r.to.Add(sample)
	}
}

// Write never fails.
func (r *Reader) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inlets[0].write(p)
	return len(p), nil
}

// Inlet returns a way in for a further stream of the same process, such as its standard error.
func (r *Reader) Inlet() io.Writer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inlets = append(r.inlets, &inlet{reader: r})
	return r.inlets[len(r.inlets)-1]
}

func (in *inlet) Write(p []byte) (int, error) {
	in.reader.mu.Lock()
	defer in.reader.mu.Unlock()
	in.write(p)
	return len(p), nil
}

// Activity says whether a process gets anywhere.
type Activity struct {
	// Step is the training step as it was last printed. HasStep is false if none has been.
	Step    int64
	HasStep bool
	// Advanced is when any count in the output last changed, be it the step's or that of an evaluation's bar. A process
	// that repeats its last step does not advance. It is zero if no count has been printed.
	Advanced time.Time
	// News grows whenever the process advances, or prints something else that it has not just printed.
	News int64
}

// Activity returns what the output has shown so far.
func (r *Reader) Activity() Activity {
	r.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	activity := Activity{Advanced: r.tracker.advanced, News: r.tracker.news.count}
	if lead := r.tracker.lead; lead != nil {
		activity.Step, activity.HasStep = lead.Step, true
	}
	return activity
}

// Flush reads what has been put off: the end of a flood, and a progress bar, which does not end its line.
func (r *Reader) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	for _, in := range r.inlets {
		in.catchUp(now)
		in.noteGrowth()
		if !in.drawn && bytes.HasSuffix(bytes.TrimRight(in.partial, " "), []byte("]")) {
			in.drawn = true
			r.tracker.take(in.parse(), now)
		}
	}
	r.tracker.release()
}

// Close reads a last line that has no end.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	for _, in := range r.inlets {
		in.catchUp(now)
		in.endLine(now)
	}
	r.tracker.release()
}

func (in *inlet) write(p []byte) {
	r := in.reader
	now := r.now()
	r.allowance, r.refilled = min(r.allowance+now.Sub(r.refilled).Seconds()*rate, burst), now
	if r.allowance > 0 {
		r.allowance -= float64(len(in.unread) + len(p))
		in.catchUp(now)
		in.split(p, now)
		return
	}
	if len(in.unread)+len(p) > 2*floodEnd {
		keep := max(floodEnd-len(p), 0)
		in.unread = in.unread[:copy(in.unread, in.unread[len(in.unread)-keep:])]
		p, in.partial, in.midLine = p[max(len(p)-floodEnd, 0):], in.partial[:0], true
	}
	in.unread = append(in.unread, p...)
}

func (in *inlet) catchUp(now time.Time) {
	in.split(in.unread, now)
	in.unread = in.unread[:0]
}

func (in *inlet) split(p []byte, now time.Time) {
	for len(p) > 0 {
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			in.extend(p)
			return
		}
		in.extend(p[:end])
		in.endLine(now)
		p = p[end+1:]
	}
}

func (in *inlet) extend(p []byte) {
	if len(p) > 0 {
		in.partial, in.drawn = append(in.partial, p[:min(len(p), longestLine-len(in.partial))]...), false
	}
}

func (in *inlet) endLine(now time.Time) {
	if r := in.reader; len(in.partial) > 0 && !in.midLine && !in.drawn {
		r.tracker.take(in.parse(), now)
	}
	in.partial, in.midLine, in.drawn, in.seen = in.partial[:0], false, false, 0
}
