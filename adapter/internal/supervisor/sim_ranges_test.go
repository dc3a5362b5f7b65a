package supervisor

import (
	"slices"
	"testing"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// sizeOf returns the number of nodes that Slurm gives a job. With a range, every other job gets only its lower end.
func (s *sim) sizeOf(j *simJob) int {
	if least := s.work.Recovery.MinNodes; least > 0 && j.turn.Number%2 == 0 {
		return least
	}
	return s.nodes
}

// checkSizes holds a range to its promise: every attempt has all the nodes that are not known to be bad, and enough.
func (s *sim) checkSizes(jobs []record.Job) {
	least := s.work.Recovery.MinNodes
	for _, job := range jobs {
		for i, attempt := range job.Attempts {
			bad := recovery.BadNodes(record.Job{Attempts: job.Attempts[:i]})
			for _, node := range job.Nodes {
				if used := slices.Contains(attempt.Nodes, node); least > 0 && used == slices.Contains(bad, node) && !slices.Contains(job.DeadSpares, node) {
					s.violate("attempt %d has %v, and the bad nodes are %v", attempt.Number, attempt.Nodes, bad)
				}
			}
			if len(attempt.Nodes) < least {
				s.violate("attempt %d has %d nodes, and needs %d", attempt.Number, len(attempt.Nodes), least)
			}
		}
	}
}

func TestSomeHistoriesGoOnWithFewerNodes(t *testing.T) {
	for seed := range 5000 {
		if s := newSim(seed); s.work.Recovery.MinNodes > 0 {
			for i, attempts := 1, simulate(t, s).attempts; i < len(attempts); i++ {
				if attempts[i].j == attempts[i-1].j && len(attempts[i].Brief.Nodes) < len(attempts[i-1].Brief.Nodes) {
					return
				}
			}
		}
	}
	t.Error("no job went on in its allocation with fewer nodes")
}
