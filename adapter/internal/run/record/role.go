package record

import (
	"path/filepath"
	"time"

	"dispatch-slurm/launcher/link"
)

// RoleState is where a step of a job with roles stands.
type RoleState string

// The states of a role. More may be added.
const (
	RoleStarting   RoleState = "starting" // it has yet to pass its ready check
	RoleRunning    RoleState = "running"
	RoleRestarting RoleState = "restarting"
	RoleSucceeded  RoleState = "succeeded"
	RoleFailed     RoleState = "failed"
	RoleStopped    RoleState = "stopped"
	// RoleKept is a role that was left running for the next attempt.
	RoleKept RoleState = "kept"
)

// Role is what one step did in an attempt of a job with roles.
type Role struct {
	Name  string    `json:"name"`
	State RoleState `json:"state"`
	Nodes []string  `json:"nodes"`
	// GPUs is what the step asked for, in all. With 0 it did not count them.
	GPUs int `json:"gpus,omitempty"`
	// Start is when the step first started, which for one that was kept is before its attempt did.
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
	// Restarts counts the times that it was started again alone in this attempt.
	Restarts int `json:"restarts,omitempty"`
	// Failures holds the latest of those that the attempt went on after, oldest first.
	Failures []Ending `json:"failures,omitempty"`
	// OwnFolder says that its ranks' logs are in [RoleDir].
	OwnFolder bool         `json:"ownFolder,omitempty"`
	Training  RoleTraining `json:"training,omitzero"`
}

// RoleTraining is what a role's launcher has reported.
type RoleTraining struct {
	WorldSize   int              `json:"worldSize,omitempty"`
	SharedLogs  bool             `json:"sharedLogs,omitempty"`
	ResumedFrom *link.Checkpoint `json:"resumedFrom,omitempty"`
	Published   *link.Checkpoint `json:"published,omitempty"` // the newest
}

// Checkpoint returns the newest save that the role has published or resumed from, or nil.
func (t RoleTraining) Checkpoint() *link.Checkpoint {
	if t.Published != nil {
		return t.Published
	}
	return t.ResumedFrom
}

// RoleDir returns the folder for the ranks' logs of a launch step that runs beside the attempt's main one.
func RoleDir(attemptDir, name string) string { return filepath.Join(attemptDir, "step-"+name) }

// Equal reports whether two reports say the same.
func (t RoleTraining) Equal(other RoleTraining) bool {
	same := func(a, b *link.Checkpoint) bool { return a == b || SameSave(a, b) }
	return t.WorldSize == other.WorldSize && t.SharedLogs == other.SharedLogs && same(t.ResumedFrom, other.ResumedFrom) && same(t.Published, other.Published)
}
