package statusview

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// fewEvaluations is how many are listed unless all are asked for.
const fewEvaluations = 5

// evaluationSection counts a run's evaluations, and lists the latest if it has one unit.
func evaluationSection(page *terminal.Page, run *status.Run, all bool, now time.Time) {
	counts := map[status.State]int{}
	for _, unit := range run.Units {
		for _, e := range unit.Evaluations {
			counts[e.State]++
		}
	}
	var words []string
	for _, state := range []status.State{status.Succeeded, status.Failed, status.Cancelled, status.Skipped, status.Unknown, status.Running, status.Pending} {
		if counts[state] > 0 {
			words = append(words, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	if len(words) == 0 {
		return
	}
	page.Line()
	page.Field("evaluations", strings.Join(words, ", "))
	if len(run.Units) > 1 {
		return
	}
	shown := run.Units[0].Evaluations
	if !all {
		shown = shown[max(len(shown)-fewEvaluations, 0):]
	}
	var rows []terminal.Row
	for _, e := range shown {
		rows = append(rows, evaluationRow(page, e, now))
	}
	page.Table([]string{"SAVE", "STEP", "JOB", "STATE"}, rows)
	noteHidden(page, len(run.Units[0].Evaluations)-len(shown), "earlier evaluation")
}

func evaluationRow(page *terminal.Page, e status.Evaluation, now time.Time) terminal.Row {
	row := terminal.Row{Cells: []terminal.Span{{Text: filepath.Base(e.Checkpoint)}, {}, {}, State(e.State)}}
	if e.Step != nil {
		row.Cells[1].Text = fmt.Sprint(*e.Step)
	}
	if e.SlurmJob != nil {
		row.Cells[2].Text = *e.SlurmJob
	}
	note := e.Message
	if e.Unit != nil {
		note = Doing(e.Unit, now)
	}
	if e.State != status.Succeeded && e.State != status.Running {
		row.Below = func() { page.Paragraph(indent, terminal.Dim.Of(note)) }
	}
	return row
}
