package statusview

import (
	"fmt"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// sizeChanges lists the latest changes of a unit's number of nodes.
func sizeChanges(unit *status.Unit, all bool) []string {
	var changes []string
	for i := 1; i < len(unit.Attempts); i++ {
		if before, now := len(unit.Attempts[i-1].Nodes), len(unit.Attempts[i].Nodes); before != now {
			changes = append(changes, fmt.Sprintf("from %d to %s in attempt %d", before, terminal.Count(now, "node"), i+1))
		}
	}
	if hidden := len(changes) - fewRows; hidden > 0 && !all {
		return append([]string{terminal.Count(hidden, "earlier change") + "; --all shows them"}, changes[hidden:]...)
	}
	return changes
}
