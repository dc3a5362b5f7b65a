package logs

import (
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
)

// roleRankLog is [RankLog] for the ranks of one launch step. It returns "" if the attempt had no such role.
func roleRankLog(attemptDir string, attempt *record.Attempt, step string, rank int) string {
	i := slices.IndexFunc(attempt.Roles, func(role record.Role) bool { return role.Name == step && role.Training.WorldSize > 0 })
	if i < 0 {
		return ""
	}
	role := attempt.Roles[i]
	if role.OwnFolder {
		attemptDir = record.RoleDir(attemptDir, step)
	}
	own := record.Attempt{Nodes: role.Nodes}
	own.Progress.WorldSize, own.Progress.SharedLogs = role.Training.WorldSize, role.Training.SharedLogs
	return RankLog(attemptDir, &own, rank)
}
