package why

import (
	"fmt"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// RoleFailure is the latest failure of a role that its attempt went on after.
type RoleFailure struct {
	Step    string `json:"step"`
	Attempt int    `json:"attempt"`
	Message string `json:"message"`
	// Restarts counts the times that the role was started again alone, in all attempts.
	Restarts  int      `json:"restarts"`
	LastLines []string `json:"lastLines"`
}

func roleFailures(unit *status.Unit) []*RoleFailure {
	var failures []*RoleFailure
	byName := map[string]*RoleFailure{}
	for _, attempt := range recovery.Attempts(unit.Jobs) {
		for _, role := range attempt.Roles {
			if len(role.Failures) == 0 {
				continue
			}
			if byName[role.Name] == nil {
				byName[role.Name] = &RoleFailure{Step: role.Name}
				failures = append(failures, byName[role.Name])
			}
			f, latest := byName[role.Name], role.Failures[len(role.Failures)-1]
			f.Attempt, f.Message, f.LastLines = attempt.Number, latest.Message, append([]string{}, latest.LastLines...)
			f.Restarts += role.Restarts
		}
	}
	return failures
}

func (e *Explanation) showRoles(page *terminal.Page) {
	for _, f := range e.Roles[:min(len(e.Roles), fewActions)] {
		outcome := "the others went on"
		if f.Restarts > 0 {
			outcome = "it has had " + terminal.Count(f.Restarts, "restart") + " of its own"
		}
		page.Field("role", fmt.Sprintf("in attempt %d, %s; %s", f.Attempt, f.Message, outcome))
		excerpt(page, "", f.LastLines[max(len(f.LastLines)-2, 0):])
	}
}

// keptRoles completes the account of a restart with the roles that ran on through it.
func keptRoles(next *record.Attempt) (text string) {
	for _, role := range next.Roles {
		if role.Start.Before(next.Start) {
			text += ", while " + role.Name + " kept running"
		}
	}
	return text
}
