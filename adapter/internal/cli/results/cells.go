package results

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/progress"
)

// A cell is one point's value in one column.
type cell struct {
	// text is the whole value, and is empty if there is none or it is not finite.
	text string
	// number is nil unless text is one.
	number *float64
	// brief, if set, is shown in a terminal in place of text.
	brief string
}

// The classes of cell, in the order in which they are sorted.
const (
	numeric = iota
	textual
	missing
)

func (c cell) class() int {
	switch {
	case c.number != nil:
		return numeric
	case c.text != "":
		return textual
	}
	return missing
}

func textCell(text string) cell {
	// ParseFloat also reads inf, 0x10 and others that a spreadsheet does not.
	if number, err := strconv.ParseFloat(text, 64); err == nil && strings.Trim(text, "0123456789.eE+-") == "" {
		return cell{text: text, number: &number}
	}
	return cell{text: text}
}

func paramCell(value any) cell {
	switch value := value.(type) {
	case nil:
		return cell{}
	case []string:
		return cell{text: strings.Join(value, " "), brief: terminal.Count(len(value), "file")}
	}
	return textCell(fmt.Sprint(value))
}

func metricCells(name string, pick func(Metric) progress.Value) func(*Point) cell {
	return func(p *Point) cell {
		metric, ok := p.Metrics[name]
		if !ok {
			return cell{}
		}
		value := pick(metric)
		c := cell{number: value.OrNil(), brief: value.String()}
		if c.number != nil {
			c.text = strconv.FormatFloat(*c.number, 'g', -1, 64)
		}
		return c
	}
}

// Show shows each metric's last value, and the column that the table is sorted by.
func (t *Table) Show(page *terminal.Page) {
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.extreme && c.name != t.sortedBy })
	var headings []string
	for _, column := range columns {
		headings = append(headings, column.name)
	}
	rows := make([]terminal.Row, len(t.Points))
	for i, point := range t.Points {
		for _, column := range columns {
			value := column.of(point)
			span := terminal.Span{Text: terminal.Shorten(terminal.Clean(cmp.Or(value.brief, value.text)), 40)}
			if column.name == "state" {
				span = statusview.State(point.State)
			}
			rows[i].Cells = append(rows[i].Cells, span)
		}
	}
	page.Table(headings, rows)
}

// WriteCSV writes every column, under a line of their names.
func (t *Table) WriteCSV(out io.Writer) error {
	lines := make([][]string, 1+len(t.Points))
	for _, column := range t.columns {
		lines[0] = append(lines[0], cell{text: column.name}.forSpreadsheet())
		for i, point := range t.Points {
			lines[i+1] = append(lines[i+1], column.of(point).forSpreadsheet())
		}
	}
	return csv.NewWriter(out).WriteAll(lines)
}

// formulaStarts are the characters with which a spreadsheet begins a formula, and their full-width forms.
const formulaStarts = "=+-@＝＋－＠"

// forSpreadsheet puts an apostrophe before whatever could be taken for a formula. Where lists are parted by semicolons,
// a spreadsheet starts a new cell after each of those too.
func (c cell) forSpreadsheet() string {
	if c.number != nil {
		return c.text
	}
	parts := strings.Split(terminal.Clean(strings.ReplaceAll(c.text, "\t", " ")), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if strings.IndexAny(start, formulaStarts) == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
