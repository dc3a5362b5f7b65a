package status

import (
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

// Role is what one step did in an attempt of a job with roles.
type Role struct {
	Name  string           `json:"name"`
	State record.RoleState `json:"state"`
	Nodes []string         `json:"nodes"`
	GPUs  *int             `json:"gpus"`
	// Start is before the attempt's for a role that was kept from an earlier one.
	Start    time.Time  `json:"start"`
	End      *time.Time `json:"end"`
	Restarts int        `json:"restarts"`
	// Failures are the latest of those that the attempt went on after.
	Failures    []string `json:"failures"`
	WorldSize   *int     `json:"worldSize"`
	ResumedFrom *string  `json:"resumedFrom"`
	Checkpoint  *string  `json:"checkpoint"`
}

// rolesOf describes an attempt's roles. Those of one that was cut short have stopped with it.
func rolesOf(attempt *record.Attempt) []Role {
	var roles []Role
	for _, r := range attempt.Roles {
		role := Role{
			Name: r.Name, State: r.State, Nodes: r.Nodes, GPUs: optional(r.GPUs), Start: r.Start, End: optional(r.End), Restarts: r.Restarts,
			Failures: []string{}, WorldSize: optional(r.Training.WorldSize),
		}
		if attempt.Ending != nil && role.End == nil && role.State != record.RoleKept {
			role.State, role.End = record.RoleStopped, optional(attempt.Ending.Time)
		}
		for _, failure := range r.Failures {
			role.Failures = append(role.Failures, failure.Message)
		}
		if from := r.Training.ResumedFrom; from != nil {
			role.ResumedFrom = &from.Path
		}
		if newest := r.Training.Checkpoint(); newest != nil {
			role.Checkpoint = &newest.Path
		}
		roles = append(roles, role)
	}
	return roles
}
