package statusview

import (
	"path/filepath"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

var roleStyles = map[record.RoleState]terminal.Style{
	record.RoleSucceeded: terminal.Green, record.RoleFailed: terminal.Red, record.RoleRestarting: terminal.Yellow,
}

// roleTable lists the roles of a unit's latest attempt.
func roleTable(page *terminal.Page, unit *status.Unit, now time.Time) {
	if len(unit.Attempts) == 0 {
		return
	}
	var rows []terminal.Row
	for _, role := range unit.Attempts[len(unit.Attempts)-1].Roles {
		state, end := role.State, now
		if role.End != nil {
			end = *role.End
		} else if last := unit.Attempts[len(unit.Attempts)-1].End; unit.Done && last != nil {
			state, end = record.RoleStopped, *last
		}
		row := terminal.Row{Cells: []terminal.Span{
			{Text: role.Name}, roleStyles[state].Of(string(state)), {Text: nodesCell(role.Nodes)}, {},
			{Text: terminal.Duration(end.Sub(role.Start))}, {}, {},
		}}
		if role.GPUs != nil {
			row.Cells[3].Text = strconv.Itoa(*role.GPUs)
		}
		if role.Restarts > 0 {
			row.Cells[5].Text = strconv.Itoa(role.Restarts)
		}
		if role.Checkpoint != nil {
			row.Cells[6].Text = terminal.Clean(filepath.Base(*role.Checkpoint))
		}
		if n := len(role.Failures); n > 0 {
			row.Below = func() { page.Paragraph(indent, terminal.Dim.Of(role.Failures[n-1])) }
		}
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		page.Line()
		page.Table([]string{"ROLE", "STATE", "NODES", "GPUS", "RAN", "RESTARTS", "CHECKPOINT"}, rows)
	}
}
