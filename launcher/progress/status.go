package progress

import (
	"slices"
	"time"
)

// Status is where an attempt's training stands. It is stored in run records, so its fields may only be added to.
type Status struct {
	// Step is nil if the program prints none. Total and Rate, in steps a second, are 0 where they are not known.
	Step    *int64           `json:"step,omitempty"`
	Total   int64            `json:"total,omitempty"`
	Rate    float64          `json:"rate,omitempty"`
	Metrics map[string]Value `json:"metrics,omitempty"`
	// Began is when the work began that the first step stands for; zero until there has been a second.
	Began time.Time `json:"began,omitzero"`
	// Advanced is when the step last changed.
	Advanced time.Time `json:"advanced,omitzero"`
	// Diverged is set while the loss stays NaN or infinite.
	Diverged *Divergence `json:"diverged,omitempty"`
	// Slow is set while the rate stays at about half of UsualRate, or less.
	Slow      *Slowdown `json:"slow,omitempty"`
	UsualRate float64   `json:"usualRate,omitempty"`
	// Epochs lets the next attempt count its steps as this one did.
	Epochs Epochs `json:"epochs,omitzero"`
}

// Mark is a moment of training. Without steps, Step counts the losses that have been printed.
type Mark struct {
	Step int64     `json:"step"`
	Time time.Time `json:"time"`
}

// Divergence is a stretch in which no loss was finite.
type Divergence struct {
	From Mark `json:"from"`
	// LastFinite is nil if the attempt has had no finite loss.
	LastFinite *Mark `json:"lastFinite,omitempty"`
}

// Slowdown is a stretch in which training has been slow.
type Slowdown struct {
	From Mark    `json:"from"`
	Rate float64 `json:"rate"`
}

// Under mixed precision a few steps may overflow. A loss has stayed bad when it has been printed so many times in a
// row, and over so many steps or so long.
const (
	badLosses = 3
	badSteps  = 10
	badTime   = 5 * time.Minute
)

// lossWatch finds a loss that stays bad.
type lossWatch struct {
	Divergence
	// bad counts the steps with a bad loss since the last finite one, the latest of which is last.
	bad  int
	last Mark
	// A progress bar repeats a loss until the program sets the next. shown is the latest finite one, which has been there
	// since the step changed, and period is the fewest steps that one has lasted.
	shown           Value
	changed, period int64
}

func (w *lossWatch) add(at Mark, loss Value) {
	switch {
	case loss.Finite():
		if lasted := at.Step - w.changed; w.LastFinite != nil && loss != w.shown && lasted > 0 && (w.period == 0 || lasted < w.period) {
			w.period = lasted
		}
		if w.LastFinite == nil || loss != w.shown {
			w.shown, w.changed = loss, at.Step
		}
		w.LastFinite, w.bad = &at, 0
	case w.bad == 0:
		w.From, w.bad = at, 1
	case at.Step != w.last.Step:
		w.bad++
	}
	w.last = at
}

func (w *lossWatch) diverged() *Divergence {
	steps := w.last.Step - w.From.Step + 1
	repeated := w.bad >= badLosses && steps > (badLosses-1)*w.period
	if !repeated || steps < badSteps && w.last.Time.Sub(w.From.Time) < badTime {
		return nil
	}
	return new(w.Divergence)
}

// Epochs turns a count that starts again in each epoch into one that goes on.
type Epochs struct {
	// First is the number of the first epoch, and Steps the length of one: 0 until the count has started again.
	First int64 `json:"first,omitempty"`
	Steps int64 `json:"steps,omitempty"`
	// CountsOn says that a new epoch has begun and the count has not.
	CountsOn bool `json:"countsOn,omitempty"`
	// Last is the position that was printed last.
	Last *Position `json:"last,omitempty"`
}

// count returns the step and the total over all epochs.
func (e *Epochs) count(p Position) (step, total int64) {
	epoch := func(p Position) int64 {
		if p.Epoch == nil {
			return e.First
		}
		return *p.Epoch
	}
	switch last := e.Last; {
	case last == nil || last.Epoch == nil && last.Total != p.Total:
		e.First = min(epoch(p), 1)
	case e.Steps > 0 || epoch(p) <= epoch(*last):
	case p.Step < last.Step || p.Step == last.Step && p.Step == p.Total:
		e.Steps = max(last.Total, last.Step-min(p.Step, 1)+1)
	default:
		e.CountsOn = true
	}
	e.Last = &p
	switch {
	case e.Steps == 0 && p.Epochs > 1 && !e.CountsOn:
		return p.Step, 0 // the total may be that of one epoch
	case e.Steps == 0 || p.Epoch == nil || epoch(p) > mostSteps/max(e.Steps, p.Step):
		return p.Step, p.Total
	}
	e.Steps = max(e.Steps, p.Step)
	step = max(epoch(p)-e.First, 0)*e.Steps + p.Step
	if p.Total == 0 || p.Epochs > mostSteps/e.Steps {
		return step, 0
	}
	return step, p.Epochs * e.Steps
}

const (
	// slowLaps laps in a row at slowShare of the usual rate, or less, are a slowdown. An evaluation or a save, however
	// long, makes only one lap slow.
	slowLaps  = 5
	slowShare = 0.55
	// usualLaps is how many laps the usual rate is the median of.
	usualLaps = 360
	// A lap is a twentieth of the time so far, within these bounds, so that a short run is judged too.
	shortestLap, longestLap = 3 * time.Second, time.Minute
	// After so long at one rate, a lower one no longer becomes the usual one.
	settleTime = 5 * time.Minute
)

// pace measures the rate in laps, each of which ends with a step.
type pace struct {
	// steady is how long the laps that were not slow have taken. inherited says that usual is an earlier attempt's.
	steady    time.Duration
	inherited bool
	start     time.Time
	// marks are the starts of the latest laps, and last is the highest step.
	marks []Mark
	last  Mark
	rates []float64 // of the laps that make the usual rate
	usual float64
	// slow are the starts of the slow laps in a row, up to slowLaps of them.
	slow []Mark
}

func speed(from, to Mark) float64 {
	if seconds := to.Time.Sub(from.Time).Seconds(); seconds > 0 {
		return float64(to.Step-from.Step) / seconds
	}
	return 0
}

func (p *pace) add(at Mark) {
	switch {
	case len(p.marks) == 0 || at.Step < p.marks[len(p.marks)-1].Step-1 && at.Step <= p.marks[0].Step:
		p.start, p.marks, p.last, p.slow = at.Time, []Mark{at}, at, nil
		return
	case at.Step <= p.last.Step:
		return // ranks that share an output print a little out of order
	}
	p.last = at
	start := p.marks[len(p.marks)-1]
	lapTime := min(max(at.Time.Sub(p.start)/20, shortestLap), longestLap)
	if p.inherited {
		lapTime = longestLap // a program warms up after a restart
	}
	if at.Time.Sub(start.Time) < lapTime {
		return
	}
	p.marks = append(p.marks[max(len(p.marks)-slowLaps, 0):], at)
	rate := speed(start, at)
	slow := rate <= slowShare*p.usual
	if !slow {
		p.steady, p.slow = p.steady+at.Time.Sub(start.Time), nil
	} else if len(p.slow) < slowLaps {
		p.slow = append(p.slow, start)
	}
	if !slow || p.steady < settleTime && !p.inherited {
		p.rates = append(p.rates[max(len(p.rates)-usualLaps, 0):], rate)
	}
	if len(p.rates) >= slowLaps {
		p.usual, p.inherited = slices.Sorted(slices.Values(p.rates))[len(p.rates)/2], false
	}
}

func (p *pace) rate() float64 {
	if len(p.marks) == 0 {
		return 0
	}
	return speed(p.marks[0], p.last)
}

func (p *pace) slowdown() *Slowdown {
	if len(p.slow) < slowLaps {
		return nil
	}
	return &Slowdown{From: p.slow[0], Rate: p.rate()}
}
