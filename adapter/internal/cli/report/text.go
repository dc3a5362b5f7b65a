package report

import (
	"math"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/terminal"
)

const fewPoints = 10

var marks = map[Kind]terminal.Span{Queue: terminal.Dim.Of("·"), Setup: terminal.Blue.Of("▒"), Startup: terminal.Yellow.Of("░"), Work: terminal.Green.Of("█"), Lost: terminal.Red.Of("x")}

// Show shows the report in a terminal.
func (r *Report) Show(page *terminal.Page) {
	page.Line(terminal.Bold.Of(r.Run), terminal.Span{Text: "  "}, statusview.State(r.State))
	columns := 60
	if page.Columns > 0 {
		columns = min(max(page.Columns-20, 10), 100)
	}
	for _, stage := range r.Stages {
		if stage.Name != "" {
			page.Line()
			page.Line(terminal.Bold.Of("stage " + stage.Name))
		}
		if len(stage.Units) > 1 {
			stage.showPoints(page)
		}
		stage.shown.show(page, columns)
		if featured := stage.featured(); featured != nil && len(featured.Metrics) > 0 {
			if page.Line(); stage.Best != nil {
				page.Field("best", stage.Best.words())
			}
			featured.showCurves(page, stage.metricNames(), columns)
		}
		if lines := stage.resourceLines(); lines != nil {
			page.Line()
			label := "next time"
			for _, text := range lines {
				page.Line(terminal.Label(label), terminal.Span{Text: text})
				label = ""
			}
		}
		page.Field("note", stage.Notes...)
	}
	page.Field("warning", r.Warnings[:min(len(r.Warnings), 5)]...)
}

func (s *Stage) showPoints(page *terminal.Page) {
	s.show(page)
	page.Line()
	var rows []terminal.Row
	for _, unit := range s.heaviest(fewPoints) {
		var row terminal.Row
		for _, text := range unit.pointRow() {
			row.Cells = append(row.Cells, terminal.Span{Text: text})
		}
		row.Cells[1] = statusview.State(unit.State)
		rows = append(rows, row)
	}
	page.Table(pointHeadings, rows)
	if hidden := len(s.Units) - len(rows); hidden > 0 {
		page.Line(terminal.Dim.Of("and " + terminal.Count(hidden, "smaller point")))
	}
	page.Line()
	page.Line(terminal.Bold.Of("point "+s.shown.pointName), terminal.Dim.Of(", the largest; --point picks another"))
}

func (t Totals) show(page *terminal.Page) {
	legend := []terminal.Span{terminal.Label("time")}
	for _, kind := range kinds {
		if kind == Startup && t.Seconds[kind] == 0 {
			continue
		}
		legend = append(legend, marks[kind], terminal.Span{Text: " " + kind.Name() + " " + length(t.Seconds[kind])}, terminal.Span{Text: "   "})
	}
	page.Line(legend[:len(legend)-1]...)
	if t.Productive != nil {
		page.Line(terminal.Label("productive"), terminal.Bold.Of(t.share()), terminal.Span{Text: " of " + length(t.held()) + " in allocations"})
	}
}

func (u *Unit) show(page *terminal.Page, columns int) {
	if len(u.Timeline) > 0 {
		page.Line(append([]terminal.Span{terminal.Label("timeline")}, timelineBar(u.Timeline, columns)...)...)
	}
	u.Totals.show(page)
	u.showRoles(page)
	if u.Usage == nil {
		page.Field("usage", noUsage)
		return
	}
	page.Line()
	for _, line := range u.Usage.lines() {
		// Eight levels show no shape far below what was asked for.
		top := line.top()
		if line.Measure == u.Usage.Memory && line.Peak < top/2 {
			top = line.Peak
		}
		page.Line(terminal.Label(line.name), terminal.Cyan.Of(terminal.Sparkline(narrow(line.Series, columns), top)), terminal.Dim.Of(" 0-"+line.format(top)))
		page.Field("", line.summary()+" "+line.scope)
		if line.Measure == u.Usage.Memory {
			page.Field("", u.Usage.phaseWords())
		}
	}
}

// timelineBar gives each span a column or more, unless they are too many for that.
func timelineBar(spans []Span, columns int) []terminal.Span {
	var order []Kind
	var weights []float64
	for _, span := range spans {
		order, weights = append(order, span.Kind), append(weights, span.seconds())
	}
	if len(spans) > columns/2 {
		// One mark a column, for the span that covers its middle.
		total, bar := totalsOf(spans), []terminal.Span{}
		width := (total.held() + total.Seconds[Queue]) / float64(columns)
		for column, i, passed := 0, 0, 0.0; column < columns; column++ {
			for ; i < len(spans)-1 && passed+weights[i] < (float64(column)+0.5)*width; i++ {
				passed += weights[i]
			}
			bar = append(bar, marks[order[i]])
		}
		return bar
	}
	var bar []terminal.Span
	for i, share := range terminal.Shares(weights, columns) {
		mark := marks[order[i]]
		bar = append(bar, mark.Style.Of(strings.Repeat(mark.Text, share)))
	}
	return bar
}

// narrow keeps the highest value of each column.
func narrow(series []*float64, columns int) []float64 {
	values := slices.Repeat([]float64{math.NaN()}, columns)
	for i, value := range series {
		if column := i * columns / len(series); value != nil && !(values[column] >= *value) {
			values[column] = *value
		}
	}
	return values
}
