package workspace

import (
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

// Environment returns the session as the latest SetUp has left it, even one that failed. Before that it returns
// before. Unlike the other methods, it may be called at any time.
func (w *Workspace) Environment(before shell.Session) shell.Session {
	if session := w.afterSetUp.Load(); session != nil && session.Env != nil {
		return *session
	}
	return before
}
