package why

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// These keep an answer on one screen.
const fewLines, fewActions, fewRanks, fewOthers = 5, 3, 4, 5

// Show shows the first explanation in full, and the others in a line each.
func Show(page *terminal.Page, run *status.Run, all []*Explanation) {
	e := all[0]
	if len(run.Units) > 1 && e.State == status.Succeeded && e.Failure == nil {
		page.Line(terminal.Bold.Of(run.ID), terminal.Span{Text: "  "}, statusview.State(run.State))
		page.Field("ended", run.Message)
		return
	}
	title := []terminal.Span{terminal.Bold.Of(e.address), {Text: "  "}, statusview.State(e.State)}
	if code := e.unit.ExitCode; e.State == status.Failed && code != nil {
		title = append(title, terminal.Span{Text: fmt.Sprintf(", exit code %d", *code)})
	}
	page.Line(title...)
	page.Field("point", e.params)
	if len(e.Alike) > 0 {
		page.Field("and alike", "points "+terminal.Shorten(slurm.FormatRanges(e.alikePoints), 60))
	}
	if !e.unit.Done {
		page.Field("now", e.Message)
		statusview.ShowStall(page, e.unit, time.Now())
	} else if e.Failure == nil && len(e.Roles) == 0 {
		page.Field("ended", "nothing went wrong")
	}
	if e.Failure != nil {
		e.showFailure(page)
	}
	e.showRoles(page)
	actions := e.Actions
	if hidden := len(actions) - fewActions; hidden > 0 {
		actions = append([]string{fmt.Sprintf("went on after %s, then:", terminal.Count(hidden, "earlier attempt"))}, actions[hidden:]...)
	}
	page.Field("dispatch", actions...)
	page.Field("warning", e.unit.Warnings[:min(len(e.unit.Warnings), fewActions)]...)
	if run.SlurmError != nil {
		page.Field("warning", "this is what the records last said: "+run.SlurmError.Error())
	}
	if e.Log != nil {
		page.Field("log", *e.Log)
	}
	page.Field("try", e.Advice...)

	for i, other := range all[1:] {
		if i == 0 {
			page.Line()
		} else if i == fewOthers {
			page.Field("", "and "+terminal.Count(len(all)-1-i, "more kind")+" of failure; --json lists all")
			break
		}
		page.Field("also", fmt.Sprintf("%s: %s ('dispatch why %s')", terminal.Count(len(other.Alike)+1, "unit"), other.headline(), other.address))
	}
}

func (e *Explanation) headline() string {
	switch f := e.Failure; {
	case f != nil && f.Cause != nil:
		return *f.Cause
	case f != nil && f.Exception != nil:
		return terminal.Shorten(terminal.Clean(*f.Exception), 80)
	}
	return e.Message
}

func (e *Explanation) showFailure(page *terminal.Page) {
	f, label, message := e.Failure, "cause", e.Failure.Message
	if !e.unit.Done || e.State == status.Succeeded {
		label = "earlier"
	}
	if label == "earlier" && f.Attempt != nil {
		message = fmt.Sprintf("in attempt %d, %s", *f.Attempt, message)
	}
	if f.Cause != nil {
		page.Paragraph(terminal.Label(label), terminal.Bold.Of(*f.Cause))
		page.Field("", message)
	} else {
		page.Paragraph(terminal.Label(label), terminal.Bold.Of(message))
	}
	if f.Exception != nil {
		page.Paragraph(terminal.Label("error"), terminal.Red.Of(terminal.Shorten(terminal.Clean(*f.Exception), 260)))
	}
	lines := f.LastLines
	if n := len(lines); n > 0 && f.Exception != nil && prefixes().ReplaceAllString(lines[n-1], "") == *f.Exception {
		lines = lines[:n-1]
	}
	if label == "cause" {
		excerpt(page, "last lines", lines[max(len(lines)-fewLines, 0):])
	}
	if ranks := f.ranks; len(ranks) > fewRanks {
		excerpt(page, "ranks", append(slices.Clone(ranks[:fewRanks]), "and "+terminal.Count(len(ranks)-fewRanks, "more rank")))
	} else {
		excerpt(page, "ranks", ranks)
	}
	f.showStall(page)
	if len(f.stacks) > 0 {
		page.Field("stacks", filepath.Join(filepath.Dir(f.stacks[0]), "stacks-*.txt"))
	}
}

func excerpt(page *terminal.Page, label string, lines []string) {
	for _, line := range lines {
		page.Line(terminal.Label(label), terminal.Span{Text: terminal.Shorten(terminal.Clean(line), 200)})
		label = ""
	}
}
