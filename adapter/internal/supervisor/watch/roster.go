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
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// roster is what the watchers have said. One goroutine owns it.
type roster struct {
	Options
	order    order
	working  []string // the nodes of the latest attempt
	lost     []string
	step     step
	failures int // of the watchers' srun, in a row
	// unreached says since when srun has been unable to start a node's watcher. That counts as its silence.
	unreached map[string]time.Time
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
	if r.noteUnreached(err.Error()) || time.Since(r.step.began) > time.Minute {
		r.failures = 0
	}
	if r.failures == 3 && !r.jobEnding() && len(r.unreached) == 0 {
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
		delete(r.unreached, name)
		lease := r.Policy().Lease
		r.step.nodes[name] = &node{lease: NewLease(lease+Margin(lease), time.Now()), attempt: attempt}
	}
}

// expire gives up on the nodes that have been silent for a lease.
func (r *roster) expire() {
	for name, n := range r.step.nodes {
		if r.mayLose(name) && n.lease.Expired(time.Now()) {
			r.step.lostNode = true
			r.lose(name)
		}
	}
}

// noteUnreached reads the complaints of an srun that has failed, and reports whether it has given up on a node. A node
// that srun has named once stays suspect until its watcher answers, since the words change when Slurm takes it from the job.
func (r *roster) noteUnreached(complaints string) (gaveUp bool) {
	if (allocation.Scheduler{}).Explain(complaints).RetryFor > 0 {
		return false // no node has been tried
	}
	for name, since := range r.unreached {
		if time.Since(since) > r.Policy().Lease {
			r.lose(name)
			gaveUp = true
		}
	}
	for _, name := range slurm.UnreachedNodes(strings.Split(complaints, "\n"), r.Nodes) {
		if _, known := r.unreached[name]; !known && r.mayLose(name) && !slices.Contains(r.lost, name) {
			r.unreached[name] = time.Now()
		}
	}
	return gaveUp
}

// mayLose reports whether the unit can do something about the loss of this node.
func (r *roster) mayLose(name string) bool { return name != r.BatchNode && recovers(r.Policy()) }

func (r *roster) lose(name string) {
	r.lost = append(r.lost, name)
	delete(r.step.nodes, name)
	delete(r.unreached, name)
	r.Post(event.NodeLost{Node: name})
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
