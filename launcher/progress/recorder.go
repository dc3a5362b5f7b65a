package progress

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"sync"
	"time"
)

// Options say where a Recorder writes, and what it goes on from.
type Options struct {
	// Dir is the attempt's folder.
	Dir string
	// Earlier is the status of the last attempt that had one, or nil.
	Earlier *Status
}

// Recorder turns an attempt's samples into its Status and its file. It writes the file in the background: soon at
// first, and later every half minute. It is safe for concurrent use, and only Close waits for the disk.
type Recorder struct {
	write func(*file) error
	start time.Time
	// writing admits one write at a time.
	writing sync.Mutex

	mu      sync.Mutex
	history history
	// timer is set while there is something to write.
	timer *time.Timer
}

// NewRecorder returns a Recorder that has no samples, and writes no file until it has.
func NewRecorder(options Options) *Recorder {
	r := &Recorder{start: time.Now(), history: newHistory(options)}
	var earlier past
	r.write = func(f *file) error {
		f.Joined = earlier.join(options.Dir, f)
		return f.write(filepath.Join(options.Dir, attemptFile))
	}
	return r
}

// Add takes samples in the order in which they were printed.
func (r *Recorder) Add(samples ...Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sample := range samples {
		r.history.add(sample)
	}
	if len(samples) > 0 && r.timer == nil {
		r.timer = time.AfterFunc(min(time.Second+time.Since(r.start)/10, 30*time.Second), func() { _ = r.flush() })
	}
}

// Status returns nil before the first sample.
func (r *Recorder) Status() *Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history.status()
}

func (r *Recorder) flush() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	if r.timer != nil {
		r.timer.Stop()
	}
	f := r.history.file()
	r.timer = nil
	r.mu.Unlock()
	if f == nil {
		return nil
	}
	return r.write(f)
}

// Close waits at most patience for the file to be written.
func (r *Recorder) Close(patience time.Duration) error {
	done := make(chan error, 1)
	go func() { done <- r.flush() }()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return errors.New("the disk is slow to take them")
	}
}

// history is all that is kept of an attempt's samples.
type history struct {
	options Options
	start   time.Time // of the first sample
	curves  map[string]*builder
	latest  map[string]Value
	loss    lossWatch
	// sure says that a loss has gone with the count. Until then another count may take its place.
	sure bool
	// firstBegan is when the first of the counts before this one began, or zero.
	firstBegan time.Time
	counting
}

// counting is the part of a history that depends on which count is the step.
type counting struct {
	hasStep     bool
	step, total int64
	epochs      Epochs
	clock       builder
	pace        pace
	// first is the first step that was worked for, or nil.
	first           *Mark
	began, advanced time.Time
}

func newHistory(options Options) history {
	h := history{options: options, curves: map[string]*builder{}, latest: map[string]Value{}}
	if options.Earlier != nil {
		maps.Copy(h.latest, options.Earlier.Metrics)
		maps.DeleteFunc(h.latest, func(_ string, value Value) bool { return !value.Finite() })
	}
	h.startCounting()
	return h
}

func (h *history) startCounting() {
	earlier := cmp.Or(h.options.Earlier, &Status{})
	h.firstBegan = cmp.Or(h.firstBegan, h.began)
	h.counting = counting{epochs: earlier.Epochs, pace: pace{usual: earlier.UsualRate, inherited: earlier.UsualRate > 0}}
}

func (h *history) add(sample Sample) {
	if h.start.IsZero() {
		h.start = sample.Time
	}
	if sample.Position != nil {
		h.count(sample)
	}
	for name, value := range sample.Metrics {
		if h.curves[name] == nil {
			h.curves[name] = &builder{}
		}
		at := Mark{h.step, sample.Time}
		if !h.hasStep {
			at.Step = h.curves[name].next()
		}
		h.curves[name].add(at.Step, value)
		if h.latest[name] = value; name == Loss {
			h.loss.add(at, value)
			h.worked(at)
		}
	}
}

func (h *history) count(sample Sample) {
	p := *sample.Position
	if last := h.epochs.Last; h.hasStep && !h.sure && (p.Total != last.Total || 2*p.Step < last.Step && p.Epoch == nil) {
		h.startCounting() // that was a count of other work
	}
	step, total := h.epochs.count(p)
	moved := !h.hasStep || step != h.step
	h.hasStep, h.sure, h.step, h.total = true, sample.Sure, step, total
	// A bar is drawn empty before the first step, and before it jumps to the step that was resumed from.
	if moved && (p.Step > 0 || len(sample.Metrics) > 0) {
		at := Mark{step, sample.Time}
		h.clock.add(step, Value(sample.Time.Sub(h.start).Round(time.Millisecond).Seconds()))
		h.worked(at)
		h.pace.add(at)
	}
}

// worked notes a step. The first one was begun about as long before it was printed as the second took.
func (h *history) worked(at Mark) {
	switch {
	case h.first == nil:
		h.first = &at
	case h.began.IsZero() && at.Step != h.first.Step:
		h.began = h.first.Time.Add(-at.Time.Sub(h.first.Time))
	}
	h.advanced = at.Time
}

func (h *history) status() *Status {
	if h.start.IsZero() {
		return nil
	}
	s := &Status{
		Total: h.total, Rate: h.pace.rate(), Metrics: maps.Clone(h.latest), Began: h.began, Advanced: h.advanced,
		Diverged: h.loss.diverged(), Slow: h.pace.slowdown(), UsualRate: h.pace.usual, Epochs: h.epochs,
	}
	if h.hasStep {
		s.Step = new(h.step)
	}
	// With no loss to tell which count was the training, any may have been, and this may not be the one of earlier attempts.
	if !h.sure {
		if s.Began = cmp.Or(h.firstBegan, h.began); h.pace.inherited {
			s.Slow = nil
		}
	}
	return s
}

// file returns nil before the first sample, and otherwise shares nothing with h.
func (h *history) file() *file {
	if h.start.IsZero() {
		return nil
	}
	f := &file{header{Stepless: !h.hasStep}, body{Curves: map[string]Curve{}, First: map[string]int64{}, Start: h.start.UTC(), Clock: h.clock.curve()}}
	for name, b := range h.curves {
		f.Curves[name], f.First[name] = b.curve(), b.first()
	}
	if len(f.Clock) > 0 {
		f.First[clockName] = h.clock.first()
	}
	return f
}
