// Package results lists the parameters and metrics of a run's points, as a table, CSV or JSON.
package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/progress"
	"dispatch-slurm/launcher/yamlfile"
)

// readers is how many points are read at once, so that a file server's delays overlap.
const readers = 16

// Table is what results --json prints.
type Table struct {
	Version int      `json:"version"`
	Points  []*Point `json:"points"`

	columns []column
	// sortedBy names a column, or is empty.
	sortedBy string
}

// Point is one stage at one sweep point.
type Point struct {
	Stage   string            `json:"stage"`
	Index   int               `json:"index"`
	Params  map[string]any    `json:"params"`
	State   status.State      `json:"state"`
	Metrics map[string]Metric `json:"metrics"`
	// Step is the last that was printed, or nil.
	Step *int64 `json:"step"`
}

// Metric sums up a curve. In JSON, a value that is not finite is null.
type Metric progress.Summary

// MarshalJSON implements [json.Marshaler].
func (m Metric) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Last *float64 `json:"last"`
		Min  *float64 `json:"min"`
		Max  *float64 `json:"max"`
	}{m.Last.OrNil(), m.Min.OrNil(), m.Max.OrNil()})
}

// Read returns the results of a run's units, and what could not be read of them.
func Read(run *status.Run) (*Table, []error) {
	t := &Table{Version: 1, Points: make([]*Point, len(run.Units))}
	problems := make([]error, len(run.Units))
	var group errgroup.Group
	group.SetLimit(readers)
	for i, unit := range run.Units {
		point := &Point{Stage: unit.Stage, Index: unit.Index, Params: unit.Params, State: unit.State, Metrics: map[string]Metric{}}
		if training := unit.Training(); training != nil {
			point.Step = training.Step
		}
		t.Points[i] = point
		group.Go(func() error {
			summaries, err := progress.Summarize(run.Record.UnitDir(unit.Key()))
			for name, summary := range summaries {
				point.Metrics[name] = Metric(summary)
			}
			problems[i] = cmp.Or(unit.Damage, err)
			return nil
		})
	}
	_ = group.Wait() // each keeps its own error
	t.columns = columnsOf(t.Points)
	return t, slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// HasMetrics reports whether any point has one.
func (t *Table) HasMetrics() bool {
	return slices.ContainsFunc(t.Points, func(p *Point) bool { return len(p.Metrics) > 0 })
}

// A column is one thing that is known of each point.
type column struct {
	name string
	of   func(*Point) cell
	// extreme marks a metric's lowest or highest value.
	extreme bool
}

func columnsOf(points []*Point) []column {
	params, metrics := map[string]bool{}, map[string]bool{}
	for _, point := range points {
		for name := range point.Params {
			params[name] = true
		}
		for name := range point.Metrics {
			metrics[name] = true
		}
	}
	columns := []column{
		{name: "stage", of: func(p *Point) cell { return cell{text: p.Stage} }},
		{name: "index", of: func(p *Point) cell { return textCell(fmt.Sprint(p.Index)) }},
		{name: "state", of: func(p *Point) cell { return cell{text: string(p.State)} }},
	}
	taken := func(name string) bool { return slices.Contains([]string{"stage", "index", "state", "step"}, name) }
	for _, name := range slices.Sorted(maps.Keys(params)) {
		heading := name
		if taken(name) || metrics[name] {
			heading = "params." + name
		}
		columns = append(columns, column{name: heading, of: func(p *Point) cell { return paramCell(p.Params[name]) }})
	}
	columns = append(columns, column{name: "step", of: func(p *Point) cell {
		if p.Step == nil {
			return cell{}
		}
		return textCell(fmt.Sprint(*p.Step))
	}})
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		heading := name
		if taken(name) {
			heading = "metrics." + name
		}
		columns = append(columns,
			column{name: heading, of: metricCells(name, func(m Metric) progress.Value { return m.Last })},
			column{name: heading + ".min", of: metricCells(name, func(m Metric) progress.Value { return m.Min }), extreme: true},
			column{name: heading + ".max", of: metricCells(name, func(m Metric) progress.Value { return m.Max }), extreme: true})
	}
	return columns
}

// Sort orders the points by a column, and with a minus sign before its name, largest first. Either way numbers come
// before other text, and what is missing or not finite comes last.
func (t *Table) Sort(by string) error {
	name, descending := strings.CutPrefix(by, "-")
	var names []string
	for _, column := range t.columns {
		names = append(names, column.name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		i = slices.Index(names, strings.TrimSuffix(name, ".last"))
	}
	switch near := yamlfile.Closest(name, names); {
	case i < 0 && !t.HasMetrics() && name != "":
		return nil // it may be one that has yet to be printed
	case i < 0 && near != "":
		return fmt.Errorf("there is no %q; did you mean %q?", name, near)
	case i < 0:
		return fmt.Errorf("there is no %q; choose from %s", name, strings.Join(names, ", "))
	}
	t.sortedBy = names[i]
	cells := make(map[*Point]cell, len(t.Points))
	for _, point := range t.Points {
		cells[point] = t.columns[i].of(point)
	}
	slices.SortStableFunc(t.Points, func(p, q *Point) int {
		a, b := cells[p], cells[q]
		if a.class() != b.class() || a.class() == missing {
			return cmp.Compare(a.class(), b.class())
		}
		if descending {
			a, b = b, a
		}
		if a.class() == numeric {
			return cmp.Compare(*a.number, *b.number)
		}
		return strings.Compare(a.text, b.text)
	})
	return nil
}
