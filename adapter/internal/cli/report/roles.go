package report

import (
	"slices"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// Role sums up one step of a job with roles, over all attempts.
type Role struct {
	Name string `json:"name"`
	// Nodes are all that it has run on.
	Nodes []string `json:"nodes"`
	// Starts counts its processes, and Restarts those of them that began while the other roles went on.
	Starts   int `json:"starts"`
	Restarts int `json:"restarts"`
	// Seconds is for how long it was part of an attempt.
	Seconds float64 `json:"seconds"`
}

func rolesOf(unit *status.Unit, now time.Time) []*Role {
	var roles []*Role
	for _, attempt := range unit.Attempts {
		for _, r := range attempt.Roles {
			i := slices.IndexFunc(roles, func(role *Role) bool { return role.Name == r.Name })
			if i < 0 {
				i, roles = len(roles), append(roles, &Role{Name: r.Name})
			}
			role, from, to := roles[i], r.Start, now
			role.Nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(role.Nodes, r.Nodes))))
			role.Starts, role.Restarts = role.Starts+r.Restarts, role.Restarts+r.Restarts
			if from.Before(attempt.Start) {
				from = attempt.Start
			} else {
				role.Starts++
			}
			if r.End != nil {
				to = *r.End
			} else if attempt.End != nil {
				to = *attempt.End
			}
			role.Seconds += max(to.Sub(from), 0).Seconds()
		}
	}
	return roles
}

func (u *Unit) showRoles(page *terminal.Page) {
	var rows []terminal.Row
	for _, role := range u.Roles {
		rows = append(rows, terminal.Row{Cells: []terminal.Span{
			{Text: role.Name}, {Text: terminal.Shorten(terminal.Hosts(role.Nodes), 40)}, {Text: length(role.Seconds)},
			{Text: strconv.Itoa(role.Starts)}, {Text: strconv.Itoa(role.Restarts)},
		}})
	}
	if len(rows) > 0 {
		page.Line()
		page.Table([]string{"ROLE", "NODES", "RAN", "STARTS", "ALONE"}, rows)
	}
}
