package statusview

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

const (
	// fewFinished is how many finished runs a list shows unless all are asked for.
	fewFinished = 10
	fewWarnings = 3
	barColumns  = 20
)

var indent = terminal.Span{Text: "  "}

// List shows runs, which are in the order of their submission. Those that are not done come last, next
// to the prompt, unless the page is one that a terminal cuts at the bottom.
func List(page *terminal.Page, runs []*status.Run, all, liveFirst bool, now time.Time) {
	var finished, live []*status.Run
	for _, run := range runs {
		if run.Done {
			finished = append(finished, run)
		} else {
			live = append(live, run)
		}
	}
	hidden := 0
	if !all {
		hidden = max(len(finished)-fewFinished, 0)
	}
	shown := slices.Concat(finished[hidden:], live)
	if liveFirst {
		slices.Reverse(shown)
	}
	var rows []terminal.Row
	for _, run := range shown {
		cells := slices.Concat([]terminal.Span{terminal.Bold.Of(run.ID), State(run.State)}, trainingCells(run.Units...), figuresOf(run.Units, now).cells(now))
		rows = append(rows, terminal.Row{Cells: cells, Below: func() { below(page, run, now) }})
	}
	page.Table(slices.Concat([]string{"RUN", "STATE"}, trainingHeadings, figureHeadings), rows)
	noteHidden(page, hidden, "older finished run")
	if i := slices.IndexFunc(runs, func(run *status.Run) bool { return run.SlurmError != nil }); i >= 0 {
		page.Paragraph(terminal.Yellow.Of("warning: "), terminal.Span{Text: "this is what the records last said: " + runs[i].SlurmError.Error()})
	}
}

func below(page *terminal.Page, run *status.Run, now time.Time) {
	if len(run.Units) > 1 {
		page.Line(append([]terminal.Span{indent}, stateBar(run.Units)...)...)
	}
	note := ""
	switch i := slices.IndexFunc(run.Units, func(u *status.Unit) bool { return u.State == status.Pending }); {
	case run.State == status.Pending && i >= 0:
		note = Doing(run.Units[i], now)
	case run.State == status.Running && (len(run.Units) > 1 || strings.HasPrefix(run.Message, "attempt ")):
	case run.State != status.Succeeded && !slices.Contains(run.Warnings, run.Message):
		note = run.Message
	}
	if note != "" {
		page.Paragraph(indent, terminal.Dim.Of(note))
	}
	noteStall(page, run.Units)
	if !run.Done || run.State == status.Succeeded {
		// One line at the end says for all runs that Slurm is silent.
		warn(page, "  ", slices.DeleteFunc(slices.Clone(run.Warnings), func(warning string) bool {
			return run.SlurmError != nil && strings.HasSuffix(warning, run.SlurmError.Error())
		}), fewWarnings)
	}
}

func warn(page *terminal.Page, margin string, warnings []string, most int) {
	for i, warning := range warnings {
		if i == most {
			page.Line(terminal.Yellow.Of(margin + "and " + terminal.Count(len(warnings)-most, "more warning")))
			break
		}
		page.Paragraph(terminal.Yellow.Of(margin+"warning: "), terminal.Span{Text: warning})
	}
}

// stateBar draws a bar of the units' states, and counts them.
func stateBar(units []*status.Unit) []terminal.Span {
	states := []status.State{status.Succeeded, status.Failed, status.Cancelled, status.Skipped, status.Unknown, status.Paused, status.Running, status.Pending}
	marks := []string{"█", "x", "-", "-", "?", "=", "▒", "·"}
	weights, done := make([]float64, len(states)), 0
	for _, unit := range units {
		if i := slices.Index(states, unit.State); i >= 0 {
			weights[i]++
		}
		if unit.Done {
			done++
		}
	}
	spans := []terminal.Span{{Text: "["}}
	var counts []string
	for i, share := range terminal.Shares(weights, barColumns) {
		if weights[i] > 0 {
			spans = append(spans, State(states[i]).Style.Of(strings.Repeat(marks[i], share)))
			counts = append(counts, fmt.Sprintf("%.0f %s", weights[i], states[i]))
		}
	}
	return append(spans, terminal.Span{Text: fmt.Sprintf("] %d/%d: %s", done, len(units), strings.Join(counts, ", "))})
}

// noteHidden ends a table from which count rows of a kind have been left out.
func noteHidden(page *terminal.Page, count int, kind string) {
	if count > 0 {
		page.Line(terminal.Dim.Of(fmt.Sprintf("and %s; --all shows them", terminal.Count(count, kind))))
	}
}
