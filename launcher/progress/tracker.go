package progress

import (
	"maps"
	"time"
)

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
	news     news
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
	case reading.Counter == BarCounter && reading.Step == 0 && len(reading.Metrics) == 0 && t.lead == before:
		// Lightning empties its bar before it names the next epoch, which would look like a step back.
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
	if next.Epoch == nil {
		next.Epoch, next.Epochs = own.Epoch, own.Epochs
	}
	if next.Total == 0 {
		next.Total = own.Total
	}
	if reading.Counter == BarCounter && reading.Epoch == nil && startsAgain(own.Position, next) {
		own.rounds++
		next.Epoch = new(own.rounds)
	}
	moved = !known || next.Step != own.Step || next.Epoch != nil && own.Epoch != nil && *next.Epoch != *own.Epoch
	own.Position = next
	if moved {
		t.advanced = now
		t.news.count++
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

// startsAgain tells a bar's next round from the same bar of a rank that is a little behind.
func startsAgain(last, next Position) bool {
	return 2*next.Step < last.Step && 2*last.Step >= last.Total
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
