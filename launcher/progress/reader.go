package progress

import (
	"bytes"
	"io"
	"maps"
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
}

// Activity returns what the output has shown so far.
func (r *Reader) Activity() Activity {
	r.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	activity := Activity{Advanced: r.tracker.advanced}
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
		if !in.drawn && bytes.HasSuffix(bytes.TrimRight(in.partial, " "), []byte("]")) {
			in.drawn = true
			r.tracker.take(r.parser.Parse(string(in.partial)), now)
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
		r.tracker.take(r.parser.Parse(string(in.partial)), now)
	}
	in.partial, in.midLine, in.drawn = in.partial[:0], false, false
}

// tracker tells the training step from the other counts that a process prints. The step is the count that the loss
// goes with. Until a loss is printed, it is whichever count is moving.
type tracker struct {
	emit   func(Sample)
	counts map[countName]*counted
	// lead is the training step, and latest the last count to have moved that could be it. Either may be nil.
	lead, latest *counted
	// sure says that a loss has gone with lead.
	sure     bool
	advanced time.Time
	// held has metrics that wait for the next drawing of the bar.
	held *Sample
}

// countName tells counts apart. Bars differ by their totals.
type countName struct {
	Counter
	total int64
}

type counted struct {
	Counter
	Position
	// rounds is how often a bar that names no epoch has started again, and moves how often it has moved since lead did.
	rounds, moves int64
}

const mostCounts = 64

func (t *tracker) take(reading Reading, now time.Time) {
	if reading.Counter == NoCounter && len(reading.Metrics) == 0 {
		return
	}
	own, moved := t.follow(reading, now)
	before := t.lead
	t.choose(own, reading)
	sample := Sample{Time: now, Metrics: reading.Metrics, Sure: t.sure}
	if t.lead != nil {
		sample.Position = new(t.lead.Position)
	}
	if t.held != nil && own == t.lead {
		t.held.Position = sample.Position
	}
	t.release()
	switch {
	case reading.beforeBar && t.lead != nil && t.lead.Counter == BarCounter:
		t.held = &sample
	case len(reading.Metrics) > 0, t.lead != before, moved && own == t.lead:
		t.emit(sample)
	}
}

func (t *tracker) release() {
	if t.held != nil {
		t.emit(*t.held)
		t.held = nil
	}
}

// follow returns the reading's own count, or nil, and whether it has changed.
func (t *tracker) follow(reading Reading, now time.Time) (own *counted, moved bool) {
	if reading.Counter == NoCounter {
		return nil, false
	}
	name := countName{Counter: reading.Counter}
	if reading.Counter == BarCounter || reading.Counter == SideCounter {
		name.total = reading.Total
	}
	own, known := t.counts[name]
	if !known {
		if t.counts == nil {
			t.counts = map[countName]*counted{}
		} else if len(t.counts) >= mostCounts {
			maps.DeleteFunc(t.counts, func(_ countName, c *counted) bool { return c != t.lead })
		}
		own = &counted{Counter: reading.Counter}
		t.counts[name] = own
	}
	next := reading.Position
	if reading.Counter == BarCounter {
		if next.Epoch == nil && next.Step == 0 && own.Step > 0 {
			own.rounds++
		}
		if next.Epoch == nil && own.rounds > 0 {
			next.Epoch = new(own.rounds)
		}
		next.WithinEpoch = next.Epoch != nil && next.Step == 0 && own.rounds == 0
	}
	if next.Total == 0 && reading.Counter != BarCounter {
		next.Total = own.Total
	}
	moved = !known || next.Step != own.Step || next.Epoch != nil && own.Epoch != nil && *next.Epoch != *own.Epoch
	own.Position = next
	if moved {
		t.advanced = now
		own.moves++
	}
	if reading.Counter > EpochCounter && (moved || own == t.lead) {
		t.latest = own
	}
	if moved && own == t.lead {
		for _, c := range t.counts {
			c.moves = 0
		}
	}
	return own, moved
}

// choose decides which count leads, after a reading whose own count may be nil.
func (t *tracker) choose(own *counted, reading Reading) {
	if own == nil && reading.hasLoss() {
		own = t.latest
	}
	switch {
	case own == nil || own.Counter == SideCounter:
	case reading.hasLoss():
		if !t.sure || own.Counter >= t.lead.Counter {
			t.lead, t.sure = own, true
		}
	case t.sure:
	case own.Counter == EpochCounter && (len(reading.Metrics) == 0 && own.moves < 2 || t.lead != nil):
		// "epoch 3" alone may be a setting, and any finer count says more.
	case t.lead == nil, own.moves >= 2:
		t.lead = own
	}
}
