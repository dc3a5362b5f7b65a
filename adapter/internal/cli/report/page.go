package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/terminal"
)

//go:embed page.html.tmpl
var pageTemplate string

// manyPoints bounds the table of a sweep's points.
const manyPoints = 500

// These are what the template shows. Places are in percent of a chart's width and height.
type (
	pageStage struct {
		Name, Point, Share, Held, Phases, NoUsage string
		Best, StepWord                            string
		Plots                                     []pagePlot
		Sums                                      []pageSpan
		Timeline                                  []pageSpan
		From, To                                  string
		Charts                                    []pageChart
		Resources                                 string
		Notes                                     []string
		Attempts, Points                          pageTable
	}
	pageSpan struct {
		Kind        Kind
		Text        string
		Left, Width float64
	}
	pageChart struct {
		Name, Summary, Area, Line string
		Asked                     *pageMark
		Levels, Times             []pageMark
		Restarts                  []float64
		Readings                  []pageSpan
	}
	pageMark struct {
		At   float64
		Text string
	}
	pageTable struct {
		Headings []string
		Rows     [][]string
		More     string
	}
)

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r *Report) WriteHTML(out io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"clean": terminal.Clean}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	var stages []pageStage
	for _, stage := range r.Stages {
		stages = append(stages, stage.page(r.Time))
	}
	return page.Execute(out, struct {
		*Report
		Made   string
		Stages []pageStage
	}{r, r.Time.Format("2 Jan 2006 15:04 MST"), stages})
}

func percent(part, whole float64) float64 { return math.Round(1e4*part/whole) / 100 }

func (s *Stage) page(now time.Time) pageStage {
	unit := s.shown
	p := pageStage{Name: s.Name, Share: s.share(), Held: length(s.held()), Resources: strings.Join(s.resourceLines(), "\n"), Notes: s.Notes}
	for _, kind := range kinds {
		if kind != Startup || s.Seconds[kind] > 0 {
			p.Sums = append(p.Sums, pageSpan{Kind: kind, Text: length(s.Seconds[kind])})
		}
	}
	if p.Plots, p.StepWord = s.plots(), "in the order printed"; s.Best != nil {
		p.Best = s.Best.words()
	}
	if slices.ContainsFunc(s.Units, func(u *Unit) bool { return !u.series.Stepless }) {
		p.StepWord = "by step"
	}
	passed, whole := 0.0, unit.held()+unit.Seconds[Queue]
	for _, span := range unit.Timeline {
		text := fmt.Sprintf("%s: %s from %s", span.Kind.Name(), length(span.seconds()), terminal.Clock(span.Start, now))
		if span.Attempt != nil {
			text = fmt.Sprintf("attempt %d, %s", *span.Attempt, text)
		}
		p.Timeline, passed = append(p.Timeline, pageSpan{span.Kind, text, percent(passed, whole), percent(span.seconds(), whole)}), passed+span.seconds()
		p.From, p.To = terminal.Clock(unit.Timeline[0].Start, now), terminal.Clock(span.End, now)
	}
	if unit.Usage == nil {
		p.NoUsage = noUsage
	} else {
		p.Phases = unit.Usage.phaseWords()
		for _, line := range unit.Usage.lines() {
			p.Charts = append(p.Charts, line.chart(unit.Usage))
		}
	}
	p.Attempts.Headings = []string{"ATTEMPT", "STARTED", "NODES", "RESUMED FROM", "ENDED"}
	for _, attempt := range unit.attempts {
		row := []string{strconv.Itoa(attempt.Number), terminal.Clock(attempt.Start, now), terminal.Hosts(attempt.Nodes), "", ""}
		if from := attempt.Progress.ResumedFrom; from != nil {
			row[3] = filepath.Base(from.Path)
		}
		if attempt.Ending != nil {
			row[4] = attempt.Ending.Message
		}
		p.Attempts.Rows = append(p.Attempts.Rows, row)
	}
	if len(s.Units) > 1 {
		p.Point, p.Points.Headings = unit.pointName, pointHeadings
		for _, unit := range s.heaviest(manyPoints) {
			p.Points.Rows = append(p.Points.Rows, unit.pointRow())
		}
		if hidden := len(s.Units) - manyPoints; hidden > 0 {
			p.Points.More = "and " + terminal.Count(hidden, "smaller point")
		}
	}
	return p
}

func (l line) chart(u *Usage) pageChart {
	c := pageChart{Name: l.name, Summary: l.summary() + " " + l.scope}
	top := max(l.top(), 0.1)
	// The highest level leaves room for its label.
	height := func(value float64) float64 { return 100 - percent(value, 1.15*top) }
	for _, value := range []float64{0, top / 2, top} {
		c.Levels = append(c.Levels, pageMark{height(value), l.format(value)})
	}
	if l.Asked != nil && l.Measure != u.GPU {
		c.Asked = &pageMark{height(*l.Asked), "asked for " + l.format(*l.Asked)}
		if l.Measure == u.GPUMemory {
			c.Asked.Text = "the GPU has " + l.format(*l.Asked)
		}
	}
	for quarter := range 5 {
		c.Times = append(c.Times, pageMark{25 * float64(quarter), length(u.Seconds * float64(quarter) / 4)})
	}
	for _, start := range u.AttemptStarts[1:] {
		c.Restarts = append(c.Restarts, percent(start, u.Seconds))
	}
	var area, outline strings.Builder
	for i, value := range l.Series {
		if value == nil {
			continue
		}
		left, right, y := percent(float64(i), bins), percent(float64(i+1), bins), height(*value)
		if i == 0 || l.Series[i-1] == nil {
			fmt.Fprintf(&area, "M%g 100", left)
			fmt.Fprintf(&outline, "M%g %.2f", left, y)
		}
		step := fmt.Sprintf("V%.2fH%g", y, right)
		area.WriteString(step)
		outline.WriteString(step)
		if i == bins-1 || l.Series[i+1] == nil {
			area.WriteString("V100Z")
		}
		c.Readings = append(c.Readings, pageSpan{Text: l.format(*value) + " at " + length(u.Seconds*float64(i)/bins), Left: left, Width: percent(1, bins)})
	}
	c.Area, c.Line = area.String(), outline.String()
	return c
}
