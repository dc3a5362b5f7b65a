// Package watch keeps one small task, a watcher, on every node of a job. Watchers give a plain command what agents
// give a launch job: they find lost nodes, and kill an attempt that its supervisor can no longer reach.
//
// Each beat goes out on srun's input, and comes back from every node on its output, so no address and no secret is
// needed. A beat is "NUMBER RECOVERS": the running attempt, or 0, and whether the unit can go on after losing a node.
// A watcher answers "NODE NUMBER" when its node runs no other attempt, or "NODE SIGTERM" and the like when Slurm signals
// the steps.
package watch

import (
	"context"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// Options describe the watchers of one Slurm job.
type Options struct {
	// Nodes get a watcher each, and come from [Nodes].
	Nodes     []string
	BatchNode string
	// Policy returns the unit's, whose budgets dispatch update can change at any time.
	Policy func() plan.Recovery
	// Delay comes before the first start.
	Delay time.Duration
	// Argv starts a watcher, and comes from [Argv].
	Argv, Env []string
	// JobEnding is closed when the job has begun to end. Watchers that have gone are then not started again.
	JobEnding <-chan struct{}
	// Post gets NodeLost, StepsSignalled and Warned.
	Post event.Post
}

// Watch is the supervisor's side of the watchers. A nil Watch has none.
type Watch struct {
	orders chan order
	stop   context.CancelFunc
	done   chan struct{}
}

// order announces an attempt, or with number 0 its end. clear is closed when no node runs it any more.
type order struct {
	attempt int
	nodes   []string
	clear   chan struct{}
}

// Nodes returns those of a job's nodes, of which the first is the batch node, on which a watcher would be of use.
func Nodes(work *plan.Work, nodes []string) []string {
	switch policy := work.Recovery; {
	case policy.OutlivesNodes():
		return nodes
	case work.OnlyLaunches() && recovers(policy):
		// Agents do the rest, but someone must tell Slurm when the batch node has died.
		return nodes[1:min(1+guards, len(nodes))]
	case work.OnlyLaunches() || len(nodes) == 1 && policy.MaxJobs <= 1 && !work.Saves():
		return nil
	}
	return nodes
}

// Start starts the watchers, and starts them again whenever their srun ends.
func Start(ctx context.Context, options Options) *Watch {
	w := &Watch{orders: make(chan order), done: make(chan struct{})}
	ctx, w.stop = context.WithCancel(ctx)
	go func() {
		defer close(w.done)
		(&roster{Options: options, unreached: map[string]time.Time{}}).run(ctx, w.orders)
	}()
	return w
}

// Begin has the watchers record an attempt's use of its nodes.
func (w *Watch) Begin(attempt int, nodes []string) { w.send(order{attempt: attempt, nodes: nodes}) }

// End waits until every node has said that the attempt is gone from it, or has been reported lost.
func (w *Watch) End(patience time.Duration) {
	if clear := make(chan struct{}); w.send(order{clear: clear}) {
		select {
		case <-clear:
		case <-time.After(patience):
		}
	}
}

func (w *Watch) send(o order) bool {
	if w == nil {
		return false
	}
	select {
	case w.orders <- o:
		return true
	case <-w.done:
		return false
	}
}

// Stop ends the watchers.
func (w *Watch) Stop() {
	if w != nil {
		w.stop()
		<-w.done
	}
}
