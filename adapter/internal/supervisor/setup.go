package supervisor

import (
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/workspace"
)

// setUpOnce runs setup and nodeSetup, and returns nil if enough nodes are ready.
func (l *loop) setUpOnce() *record.Ending {
	ctx := l.shutdown.begun
	if failure := callWorld(l, func(w *world) *record.Ending { return w.nodes.SetUp(ctx) }); failure != nil {
		return failure
	}
	// When setup runs again for a restart, the job may have lost nodes.
	nodes := recovery.GoodNodes(&l.job)
	for began := time.Now(); ; l.awaitController() {
		failure := callWorld(l, func(w *world) *workspace.NodeFailure { return w.nodes.SetUpNodes(ctx, nodes) })
		if failure == nil || l.doWithout(failure) {
			return nil
		}
		dead := slices.Concat(l.lost, slurm.UnreachedNodes(failure.LastLines, nodes))
		if gone := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !slices.Contains(dead, node) }); len(gone) > 0 {
			lost := recovery.Interruption(record.NodeLost, "node %s was lost during nodeSetup", strings.Join(gone, ", "))
			lost.BadNodes = gone
			return lost
		}
		// srun cannot start without the controller, and that is no fault of the job's.
		mayPass := !l.consult() || time.Since(began) < failure.RetryFor
		if !mayPass || !l.pause(time.Second) {
			return failure.Ending
		}
	}
}

// doWithout reports whether spares can take the place of the nodes on which nodeSetup has failed, and has them do so.
func (l *loop) doWithout(failure *workspace.NodeFailure) bool {
	// Only the launcher can leave the batch node out. Any other command runs there.
	needsBatchNode := slices.Contains(failure.OnlyOn, l.job.Nodes[0]) && !l.work.OnlyLaunches()
	without := l.job
	without.DeadSpares = slices.Concat(l.job.DeadSpares, failure.OnlyOn)
	if len(failure.OnlyOn) == 0 || recovery.WorkNodes(l.work.Recovery, &without) == nil || needsBatchNode || l.isEnding() {
		return false
	}
	l.job.DeadSpares = without.DeadSpares
	l.warnf("%s; the job goes on without %s", failure.Message, strings.Join(failure.OnlyOn, ", "))
	return true
}
