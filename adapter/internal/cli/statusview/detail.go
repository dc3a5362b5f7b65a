package statusview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// fewRows is how many points or attempts are listed unless all are asked for.
const fewRows = 12

// Detail shows one run.
func Detail(page *terminal.Page, run *status.Run, all bool, now time.Time) {
	title := []terminal.Span{terminal.Bold.Of(run.ID), indent, State(run.State)}
	if len(run.Units) == 1 {
		title[0].Text = Address(run, run.Units[0])
	}
	if run.State == status.Failed && run.ExitCode != nil {
		title = append(title, terminal.Span{Text: fmt.Sprintf(", exit code %d", *run.ExitCode)})
	}
	page.Line(title...)
	if run.Record != nil {
		page.Field("submitted", terminal.Clock(*run.Created, now)+", "+terminal.Ago(*run.Created, now))
		page.Field("job file", run.Record.File)
		if snapshot := latestSnapshot(run); snapshot != nil && snapshot.Dirty {
			page.Field("snapshot", snapshot.Dir, "of commit "+snapshot.Commit+", with changes")
		} else if snapshot != nil && snapshot.Commit != "" {
			page.Field("snapshot", snapshot.Dir, "of commit "+snapshot.Commit)
		} else if snapshot != nil {
			page.Field("snapshot", snapshot.Dir)
		}
	}
	givenFields(page, run, now)
	page.Field("records", run.Dir)
	if len(run.Units) == 1 {
		unitFields(page, run.Units[0], now)
		page.Field("size", sizeChanges(run.Units[0], all)...)
		roleTable(page, run.Units[0], now)
		attemptTable(page, run.Units[0], all, now)
	} else if run.Record != nil {
		for _, stage := range run.Record.Stages {
			units := slices.DeleteFunc(slices.Clone(run.Units), func(u *status.Unit) bool { return u.Stage != stage.Name })
			if len(units) > 0 {
				stageSection(page, units, all, now)
			}
		}
	}
	evaluationSection(page, run, all, now)
	if len(run.Warnings) > 0 {
		page.Line()
		warn(page, "", run.Warnings, fewRows)
	}
	if slices.ContainsFunc(run.Units, func(u *status.Unit) bool { return u.State == status.Failed }) {
		page.Line()
		page.Line(terminal.Dim.Of("'dispatch why " + run.ID + "' says what went wrong, and what to try"))
	}
}

func unitFields(page *terminal.Page, unit *status.Unit, now time.Time) {
	f := figuresOf([]*status.Unit{unit}, now)
	page.Field("point", Params(unit))
	if !unit.Done {
		page.Field("now", Doing(unit, now))
		ShowStall(page, unit, now)
	} else if unit.State != status.Succeeded {
		page.Field("ended", unit.Message)
	}
	if unit.SlurmJob != nil {
		text := *unit.SlurmJob
		if len(f.nodes) > 0 {
			text += " on " + terminal.Hosts(f.nodes)
		}
		if unit.Standby != nil {
			text += "; standby " + *unit.Standby + " is queued behind it"
		}
		page.Field("Slurm job", text)
	}
	if f.used > 0 {
		text := terminal.Duration(f.used) + " used"
		if !f.limit.IsZero() {
			text += ", " + terminal.Duration(f.limit.Sub(now)) + " left in this Slurm job"
		}
		page.Field("time", text)
	}
	trainingFields(page, unit)
	if f.checkpoint != nil {
		page.Field("checkpoint", f.checkpoint.Path+", "+terminal.Ago(f.checkpoint.Time, now))
	}
	for _, job := range slices.Backward(unit.Jobs) {
		if job.Worked {
			written := ""
			if !f.output.IsZero() {
				written = "last written " + terminal.Ago(f.output, now)
			}
			page.Field("output", job.Output.Path, job.Error.Path, written)
			break
		}
	}
}

func attemptTable(page *terminal.Page, unit *status.Unit, all bool, now time.Time) {
	var rows []terminal.Row
	for i, attempt := range recovery.Attempts(unit.Jobs) {
		cells := []terminal.Span{
			{Text: strconv.Itoa(attempt.Number)}, {Text: unit.Attempts[i].SlurmJob}, {Text: nodesCell(attempt.Nodes)},
			{Text: terminal.Clock(attempt.Start, now)}, {}, {}, State(unit.State),
		}
		if from := attempt.Progress.ResumedFrom; from != nil {
			cells[5].Text = SaveName(from)
		}
		row := terminal.Row{Cells: cells}
		if ending := attempt.Ending; ending != nil {
			if !ending.Time.IsZero() {
				cells[4].Text = terminal.Duration(ending.Time.Sub(attempt.Start))
			}
			if cells[6] = State(status.State(ending.Reason)); string(ending.Reason) != string(status.Succeeded) {
				cells[6].Style = terminal.Yellow
				row.Below = func() { page.Paragraph(indent, terminal.Dim.Of(ending.Message)) }
			}
		} else if !unit.Done {
			cells[4].Text = terminal.Duration(now.Sub(attempt.Start))
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return
	}
	page.Line()
	hidden := 0
	if !all {
		hidden = max(len(rows)-fewRows, 0)
	}
	page.Table([]string{"ATTEMPT", "JOB", "NODES", "STARTED", "TOOK", "RESUMED", "RESULT"}, rows[hidden:])
	noteHidden(page, hidden, "earlier attempt")
}

func stageSection(page *terminal.Page, units []*status.Unit, all bool, now time.Time) {
	page.Line()
	var title []terminal.Span
	if units[0].Stage != "" {
		title = append(title, terminal.Bold.Of("stage "+units[0].Stage))
	}
	if len(units) > 1 {
		if title != nil {
			title = append(title, indent)
		}
		title = append(title, stateBar(units)...)
	}
	page.Line(title...)

	shown := units
	if !all && len(units) > fewRows {
		urgency := []status.State{status.Paused, status.Pending, status.Running, status.Unknown, status.Failed}
		shown = slices.SortedStableFunc(slices.Values(units), func(a, b *status.Unit) int {
			return cmp.Or(stalledFirst(a, b), cmp.Compare(slices.Index(urgency, b.State), slices.Index(urgency, a.State)))
		})[:fewRows]
		slices.SortFunc(shown, func(a, b *status.Unit) int { return a.Index - b.Index })
	}
	var rows []terminal.Row
	said := ""
	for _, unit := range shown {
		row := terminal.Row{Cells: slices.Concat([]terminal.Span{{}, State(unit.State)}, trainingCells(unit), figuresOf([]*status.Unit{unit}, now).cells(now))}
		if len(unit.Params) > 0 {
			row.Cells[0].Text = PointName(unit)
		}
		if note := Doing(unit, now); unit.State != status.Succeeded && unit.State != status.Running && note != said {
			said, row.Below = note, func() { page.Paragraph(indent, terminal.Dim.Of(note)) }
		} else if unit.Stalled != nil {
			row.Below = func() { noteStall(page, []*status.Unit{unit}) }
		}
		rows = append(rows, row)
	}
	page.Table(slices.Concat([]string{"POINT", "STATE"}, trainingHeadings, figureHeadings), rows)
	noteHidden(page, len(units)-len(shown), "more point")
}
