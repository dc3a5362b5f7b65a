package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/progress"
)

// These are what the template shows of one metric. Places are in percent of the plot's width and height.
type (
	pagePlot struct {
		Name, Summary string
		Levels, Steps []pageMark
		// Others are a sweep's curves, and Featured is the best of them or the only one. Band is its spread.
		Others          []pageCurve
		Featured        *pageCurve
		Band            string
		Saves, Restarts []pageMark
		// Gaps are where the featured curve is not finite.
		Gaps []pageSpan
	}
	pageCurve struct {
		Text, Line string
		// Dots are the points that no line joins.
		Dots string
	}
)

// plotter places steps and values.
type plotter struct {
	scale
	last int64 // the step at the right edge
}

func (p plotter) x(step int64) float64 { return percent(float64(step), float64(p.last)) }

// y leaves a margin above and below.
func (p plotter) y(value progress.Value) float64 { return math.Round(9600-9200*p.share(value)) / 100 }

// featured returns the unit whose curves are picked out, or nil.
func (s *Stage) featured() *Unit {
	if s.Best != nil {
		return s.Best.unit
	} else if len(s.Units) == 1 {
		return s.Units[0]
	}
	return nil
}

func (s *Stage) plots() (plots []pagePlot) {
	// All plots share their steps.
	p := plotter{last: 1}
	for _, unit := range s.Units {
		for _, curve := range unit.series.Curves {
			p.last = max(p.last, curve[len(curve)-1].Step)
		}
	}
	for _, name := range s.metricNames() {
		plots = append(plots, s.plot(name, p))
	}
	return plots
}

func (s *Stage) plot(name string, p plotter) pagePlot {
	var curves []progress.Curve
	for _, unit := range s.Units {
		curves = append(curves, unit.series.Curves[name])
	}
	p.scale = scaleOf(name, curves...)
	plot := pagePlot{Name: name, Levels: p.levelMarks(), Steps: p.stepMarks()}
	for i, unit := range s.Units {
		if len(curves[i]) == 0 {
			continue
		}
		drawn := p.draw(curves[i])
		if drawn.Text = metricWords(unit.Metrics[name]); len(s.Units) > 1 {
			drawn.Text = "point " + unit.pointName + ": " + drawn.Text
		}
		if unit != s.featured() {
			plot.Others = append(plot.Others, drawn)
			continue
		}
		plot.Featured, plot.Summary, plot.Band, plot.Gaps = &drawn, metricWords(unit.Metrics[name]), p.band(curves[i]), p.gaps(curves[i])
		saves, restarts := unit.events()
		plot.Saves, plot.Restarts = p.marks(saves), p.marks(restarts)
	}
	if p.logarithmic {
		plot.Summary = strings.TrimPrefix(plot.Summary+"; logarithmic", "; ")
	}
	return plot
}

func (p plotter) levelMarks() (marks []pageMark) {
	for _, level := range p.levels() {
		marks = append(marks, pageMark{p.y(progress.Value(level)), strconv.FormatFloat(level, 'g', 6, 64)})
	}
	return marks
}

func (p plotter) stepMarks() (marks []pageMark) {
	for step := int64(0); step <= p.last; step += max(int64(roundGap(float64(p.last))), 1) {
		marks = append(marks, pageMark{p.x(step), strconv.FormatInt(step, 10)})
	}
	return marks
}

func (p plotter) draw(curve progress.Curve) pageCurve {
	var line, dots strings.Builder
	for i, point := range curve {
		if !point.Mean.Finite() {
			continue
		}
		place := fmt.Sprintf("%g %g", p.x(point.Step), p.y(point.Mean))
		switch {
		case i > 0 && curve[i-1].Mean.Finite():
			line.WriteString("L" + place)
		case i+1 < len(curve) && curve[i+1].Mean.Finite():
			line.WriteString("M" + place)
		default:
			dots.WriteString("M" + place + "h0")
		}
	}
	return pageCurve{Line: line.String(), Dots: dots.String()}
}

// band spans the lowest and the highest value behind each point.
func (p plotter) band(curve progress.Curve) string {
	var band strings.Builder
	for i := 1; i < len(curve); i++ {
		if point := curve[i]; point.Min < point.Max {
			fmt.Fprintf(&band, "M%g %gH%gV%gH%[1]gZ", p.x(curve[i-1].Step), p.y(point.Min), p.x(point.Step), p.y(point.Max))
		}
	}
	return band.String()
}

func (p plotter) gaps(curve progress.Curve) (gaps []pageSpan) {
	for i := 0; i < len(curve); i++ {
		if curve[i].Mean.Finite() {
			continue
		}
		from := curve[i]
		for i+1 < len(curve) && !curve[i+1].Mean.Finite() {
			i++
		}
		left := min(p.x(from.Step), 99.7)
		gaps = append(gaps, pageSpan{
			Text: fmt.Sprintf("%v from step %d to %d", from.Mean, from.Step, curve[i].Step), Left: left, Width: max(math.Round(100*(p.x(curve[i].Step)-left))/100, 0.3),
		})
	}
	return gaps
}

func (p plotter) marks(events []event) (marks []pageMark) {
	for _, e := range events {
		marks = append(marks, pageMark{min(p.x(e.step), 100), e.text})
	}
	return marks
}
