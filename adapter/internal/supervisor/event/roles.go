package event

import "dispatch-slurm/adapter/internal/run/record"

// RoleChanged is all that is known of a step in the latest attempt, but for its Training.
type RoleChanged struct{ Role record.Role }

// RoleTrained is what the launcher of such a step has reported.
type RoleTrained struct {
	Name     string
	Training record.RoleTraining
}
