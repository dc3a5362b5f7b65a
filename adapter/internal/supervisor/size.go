package supervisor

import "dispatch-slurm/adapter/internal/run/record"

// noteNewSize says so if an attempt has another number of nodes than the one before it.
func (l *loop) noteNewSize(earlier []record.Attempt, nodes int) {
	if n := len(earlier); n > 0 && len(earlier[n-1].Nodes) != nodes {
		l.logf("the number of nodes changes from %d to %d, and with it the world size and the global batch", len(earlier[n-1].Nodes), nodes)
	}
}
