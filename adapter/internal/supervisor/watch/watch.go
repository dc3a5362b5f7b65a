// Package watch keeps one small task, a watcher, on every node of a job. Watchers give a plain command what agents
// give a launch job: they find lost nodes, and kill an attempt that its supervisor can no longer reach.
//
// Each beat goes out on srun's input, and comes back from every node on its output, so no address and no secret is
// needed. A beat is "NUMBER RECOVERS": the running attempt, or 0, and whether the unit can go on after losing a node.
// A watcher answers "NODE NUMBER" when its node runs no other attempt, or "NODE SIGTERM" and the like when Slurm signals
// the steps.
package watch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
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
		(&roster{Options: options}).run(ctx, w.orders)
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

// roster is what the watchers have said. One goroutine owns it.
type roster struct {
	Options
	order    order
	working  []string // the nodes of the latest attempt
	lost     []string
	step     step
	failures int // of the watchers' srun, in a row
}

// step is one srun of watchers. Its zero value is none.
type step struct {
	began   time.Time
	beats   io.Writer
	answers <-chan string
	exited  <-chan error
	kill    context.CancelFunc
	// nodes holds those whose watcher has answered and is not lost. One that has yet to start is on no lease.
	nodes map[string]*node
	// lostNode says that this srun has a dead node, and must be replaced by one without it.
	lostNode bool
}

type node struct {
	lease   *Lease
	attempt int
}

func (r *roster) run(ctx context.Context, orders <-chan order) {
	defer r.quit()
	ticks, restart := time.Tick(Interval(r.Policy().Lease)), time.After(r.Delay)
	for {
		select {
		case <-ctx.Done():
			return
		case <-restart:
			r.start()
		case r.order = <-orders:
			if r.order.attempt > 0 {
				r.working = r.order.nodes
			}
			r.beat()
		case <-ticks:
			r.expire()
			r.beat()
		case line := <-r.step.answers:
			r.hear(line)
		case err := <-r.step.exited:
			restart = r.failed(err)
		}
		if r.order.clear != nil && !r.busy() {
			close(r.order.clear)
			r.order.clear = nil
		}
		if r.step.lostNode && !r.clearing() {
			r.quit()
			r.start()
		}
	}
}

func (r *roster) jobEnding() bool {
	select {
	case <-r.JobEnding:
		return true
	default:
		return false
	}
}

func (r *roster) start() {
	if r.jobEnding() {
		return
	}
	ctx, kill := context.WithCancel(context.Background())
	nodes := slices.DeleteFunc(slices.Clone(r.Nodes), func(name string) bool { return slices.Contains(r.lost, name) })
	options := []string{
		"--job-name=dispatch-watch", "--no-kill", "--kill-on-bad-exit=1", "--wait=0", "--gres=none", "--mem=0",
		"--input=all", "--chdir=/",
	}
	cmd := slurm.OnEach(ctx, nodes, r.Env, append(options, slurm.WithoutFabric(r.Env)...), r.Argv...)
	var complaints strings.Builder
	output, outputEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr = outputEnd, &complaints
	beats, _ := cmd.StdinPipe() // without one, Run fails too
	answers, exited := make(chan string), make(chan error, 1)
	go func() {
		defer outputEnd.Close()
		err := cmd.Run()
		exited <- fmt.Errorf("srun: %w: %s", err, strings.TrimSpace(complaints.String()))
	}()
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			select {
			case answers <- lines.Text():
			case <-ctx.Done():
			}
		}
		_, _ = io.Copy(io.Discard, output) // a task prolog may print a line of any length
	}()
	r.step = step{began: time.Now(), beats: beats, answers: answers, exited: exited, kill: kill, nodes: map[string]*node{}}
	r.beat()
}

// failed takes note of an srun that has ended by itself, and returns when to try again.
func (r *roster) failed(err error) <-chan time.Time {
	r.failures++
	if time.Since(r.step.began) > time.Minute {
		r.failures = 0
	}
	if r.failures == 3 && !r.jobEnding() {
		r.Post.Warnf("the nodes are not being watched, so only Slurm will notice a lost one: %v", err)
	}
	r.step.kill()
	r.step = step{}
	return time.After(min(time.Duration(r.failures*r.failures)*time.Second, 5*time.Minute))
}

func (r *roster) quit() {
	if r.step.kill == nil {
		return
	}
	r.say("quit")
	// srun does not return while one of its nodes is dead.
	for patience, waiting := time.After(time.Second), true; waiting; {
		select {
		case <-r.step.answers:
		case <-r.step.exited:
			waiting = false
		case <-patience:
			waiting = false
		}
	}
	r.step.kill()
	r.step = step{}
}

func (r *roster) beat() { r.say(r.order.attempt, recovers(r.Policy())) }

func (r *roster) say(words ...any) {
	if r.step.beats != nil {
		fmt.Fprintln(r.step.beats, words...)
	}
}

func (r *roster) hear(line string) {
	name, answer, _ := strings.Cut(line, " ")
	if strings.HasPrefix(answer, "SIG") {
		r.Post(event.StepsSignalled{Name: answer})
	}
	attempt, err := strconv.Atoi(answer)
	if err == nil && slices.Contains(r.Nodes, name) && !slices.Contains(r.lost, name) {
		lease := r.Policy().Lease
		r.step.nodes[name] = &node{lease: NewLease(lease+Margin(lease), time.Now()), attempt: attempt}
	}
}

// expire gives up on the nodes whose lease has run out, if the unit can do something about a lost node.
func (r *roster) expire() {
	for name, n := range r.step.nodes {
		if name != r.BatchNode && recovers(r.Policy()) && n.lease.Expired(time.Now()) {
			r.lost, r.step.lostNode = append(r.lost, name), true
			delete(r.step.nodes, name)
			r.Post(event.NodeLost{Node: name})
		}
	}
}

// recovers reports whether the unit can go on after losing a node.
func recovers(policy plan.Recovery) bool {
	return policy.ContinuesOn("node-lost") || policy.OutlivesNodes()
}

// busy reports whether a watcher has said that its node runs an attempt.
func (r *roster) busy() bool {
	return slices.ContainsFunc(r.working, func(name string) bool { return r.step.nodes[name] != nil && r.step.nodes[name].attempt > 0 })
}

// clearing reports whether an attempt has lost a node, and these watchers have yet to end it on the others.
func (r *roster) clearing() bool {
	hit := slices.ContainsFunc(r.lost, func(name string) bool { return slices.Contains(r.working, name) })
	return hit && (r.order.attempt > 0 || r.busy())
}
