package report

import (
	"maps"
	"math"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/cli/results"
	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/progress"
)

const (
	// A curve is drawn with at most finePoints, and all those of one chart together with about chartPoints.
	finePoints, chartPoints = 600, 30_000
	// fewCurves is how many metrics a terminal shows.
	fewCurves = 6
)

// readCurves gives the unit its series, and its metrics' summaries. points is the size of its sweep.
func (u *Unit) readCurves(dir string, points int) (err error) {
	u.series, err = progress.Load(dir)
	u.Metrics = map[string]results.Metric{}
	for name, curve := range u.series.Curves {
		u.Metrics[name] = results.Metric(curve.Summary())
		u.series.Curves[name] = curve.Thinned(min(max(chartPoints/points, 20), finePoints))
	}
	return err
}

// metricNames returns those of all the stage's units, the loss first.
func (s *Stage) metricNames() []string {
	names := map[string]bool{}
	for _, unit := range s.Units {
		for name := range unit.Metrics {
			names[name] = true
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	if i := slices.Index(sorted, progress.Loss); i > 0 {
		sorted = slices.Insert(slices.Delete(sorted, i, i+1), 0, progress.Loss)
	}
	return sorted
}

// Best is the point of a sweep that ended with the lowest value of a loss.
type Best struct {
	Index  int     `json:"index"`
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`

	unit *Unit
}

// best goes by a loss on other data than the training's, if there is one. Of other metrics it is not known which end is
// good. A point that has failed or is unfinished counts only if none has succeeded.
func (s *Stage) best() *Best {
	if len(s.Units) < 2 {
		return nil
	}
	losses := slices.DeleteFunc(s.metricNames(), func(name string) bool { return !isLoss(name) })
	for _, name := range slices.Concat([]string{"val_loss", "eval_loss"}, losses) {
		var best *Best
		for _, unit := range s.Units {
			metric, ok := unit.Metrics[name]
			if !ok || !metric.Last.Finite() {
				continue
			}
			if next := (&Best{unit.Index, name, float64(metric.Last), unit}); best == nil || next.beats(best) {
				best = next
			}
		}
		if best != nil {
			return best
		}
	}
	return nil
}

func isLoss(name string) bool { return strings.Contains(strings.ToLower(name), "loss") }

func (b *Best) beats(other *Best) bool {
	if succeeded := b.unit.State == status.Succeeded; succeeded != (other.unit.State == status.Succeeded) {
		return succeeded
	}
	return b.Value < other.Value
}

func (b *Best) words() string {
	return "point " + b.unit.pointName + ", with " + b.Metric + " " + progress.Value(b.Value).String()
}

// event is a save or a restart, at a step.
type event struct {
	step int64
	text string
}

// events places the unit's saves, and the attempts after its first, on its curves.
func (u *Unit) events() (saves, restarts []event) {
	if u.series.Stepless {
		return nil, nil
	}
	for i, attempt := range u.attempts {
		first, last, ok := u.series.Steps(attempt.Number)
		if !ok {
			continue
		}
		if i > 0 {
			restart := event{first, "restart"}
			if ending := u.attempts[i-1].Ending; ending != nil {
				restart.text += " after: " + ending.Message
			}
			restarts = append(restarts, restart)
			saves = slices.DeleteFunc(saves, func(save event) bool { return save.step > first })
		}
		for _, save := range attempt.Progress.Published {
			step, _ := u.series.StepAt(attempt.Number, save.Time)
			// A save's name may count other steps than the program prints.
			if tolerance := max((last-first)/20, 2); save.Step > 0 && max(save.Step-step, step-save.Step) <= tolerance {
				step = save.Step
			}
			saves = append(saves, event{step, "save: " + statusview.SaveName(&save)})
		}
	}
	return saves, restarts
}

func metricWords(m results.Metric) string {
	return "last " + m.Last.String() + ", lowest " + m.Min.String() + ", highest " + m.Max.String()
}

// showCurves draws each metric in one line.
func (u *Unit) showCurves(page *terminal.Page, names []string, columns int) {
	for _, name := range names[:min(len(names), fewCurves)] {
		curve := u.series.Curves[name]
		if len(curve) == 0 {
			continue
		}
		scale := scaleOf(name, curve)
		heights := make([]float64, min(columns, len(curve)))
		for column := range heights {
			point := curve[(column+1)*len(curve)/len(heights)-1]
			if heights[column] = math.NaN(); point.Mean.Finite() {
				heights[column] = scale.share(point.Mean)
			}
		}
		page.Line(terminal.Label(name), terminal.Cyan.Of(terminal.Sparkline(heights, 1)))
		page.Field("", metricWords(u.Metrics[name]))
	}
}

// A scale maps values to heights.
type scale struct {
	low, high   float64
	logarithmic bool
}

// scaleOf fits a metric's curves, less the values of a loss that has blown up.
func scaleOf(name string, curves ...progress.Curve) scale {
	var values []float64
	for _, curve := range curves {
		for _, point := range curve {
			if point.Mean.Finite() {
				values = append(values, float64(point.Mean))
			}
		}
	}
	if len(values) == 0 {
		return scale{high: 1}
	}
	slices.Sort(values)
	s := scale{low: values[0], high: values[len(values)-1]}
	// Curves start at about the same height, however they go on.
	var starts []float64
	for _, curve := range curves {
		if len(curve) > 0 && curve[0].Mean.Finite() {
			starts = append(starts, float64(curve[0].Mean))
		}
	}
	slices.Sort(starts)
	usual := values[len(values)/2]
	if len(starts) > 0 {
		usual = max(usual, starts[len(starts)/2])
	}
	if isLoss(name) && usual > 0 && s.high > 100*usual {
		i, _ := slices.BinarySearch(values, 2*usual)
		s.high = max(values[max(i-1, 0)], 1.2*usual)
	}
	// Far from overflow and underflow.
	const huge = 1e100
	s.low, s.high = min(max(s.low, -huge), huge), min(max(s.high, -huge), huge)
	if size := math.Abs(s.high); s.high-s.low < max(size/1e9, 1/huge) {
		margin := max(size/10, 1e-3)
		s.low, s.high = s.low-margin, s.high+margin
	}
	s.logarithmic = s.low > 0 && s.high > 50*s.low
	return s
}

// share is 0 at the bottom of the scale and 1 at its top. What lies beyond is kept near.
func (s scale) share(value progress.Value) float64 {
	x, low, high := float64(value), s.low, s.high
	if s.logarithmic {
		x, low, high = math.Log(max(x, low/2)), math.Log(low), math.Log(high)
	}
	return min(max((x-low)/(high-low), -1), 2)
}

// levels returns a few round values within the scale.
func (s scale) levels() (levels []float64) {
	if s.logarithmic {
		low, high := math.Ceil(math.Log10(s.low)), math.Log10(s.high)
		for power := low; power <= high; power += math.Ceil((high - low + 1) / 6) {
			levels = append(levels, math.Pow(10, power))
		}
		return levels
	}
	gap := roundGap(s.high - s.low)
	for n := math.Ceil(s.low / gap); n*gap <= s.high; n++ {
		levels = append(levels, n*gap+0) // adding 0 turns -0 into 0
	}
	return levels
}

// roundGap returns 1, 2 or 5 times a power of ten that divides a span into at most six parts.
func roundGap(span float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(span/6)))
	for _, gap := range []float64{power, 2 * power, 5 * power} {
		if span/gap <= 6 {
			return gap
		}
	}
	return 10 * power
}
