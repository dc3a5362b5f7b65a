package supervisor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/usage"
)

// watch is the supervisor's side of the watchers: one small task on every node, which gives a plain
// command what agents give a launch job. Each beat goes out on srun's input, and comes back from every node
// on its output, so no address and no secret is needed.
//
// A beat is the number of the running attempt, or 0. A watcher answers "NODE NUMBER" when its node runs
// no other attempt, or "NODE SIGTERM" and the like when Slurm signals the steps.
type watch struct {
	s *supervisor
	// lost carries nodes whose lease has run out, if the unit can do something about that.
	lost   chan string
	beat   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	recorder *usage.Recorder // the batch node's, where no watcher runs
	oomKills int

	mu      sync.Mutex
	attempt int
	working []string // the nodes of the latest attempt
	// nodes holds those with a watcher that has answered or is expected to.
	nodes map[string]*watched
	gone  []string
}

type watched struct {
	heard   time.Time
	attempt int // -1 before the first answer
}

func startWatch(ctx context.Context, s *supervisor) *watch {
	w := &watch{s: s, lost: make(chan string, 16), beat: make(chan struct{}, 1), done: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	nodes, policy := s.journal.read().Nodes, s.work.Recovery
	if policy.SpareNodes == 0 && (s.launches() || len(nodes) == 1 && policy.MaxJobs == 1 && !s.work.Saves()) {
		close(w.done)
		return w
	}
	go func() {
		defer close(w.done)
		for failures := 0; ctx.Err() == nil; {
			began := time.Now()
			err := w.step(ctx)
			select {
			case <-s.monitor.over:
				return
			default:
			}
			if failures++; time.Since(began) > time.Minute || err == nil {
				failures = 0
			} else if failures == 3 && ctx.Err() == nil {
				s.warn("the nodes are not being watched, so only Slurm will notice a lost one: %v", err)
			}
			slurm.Pause(ctx, min(time.Duration(failures*failures)*time.Second, 5*time.Minute))
		}
	}()
	return w
}

func (w *watch) active() bool {
	select {
	case <-w.done:
		return false
	default:
		return true
	}
}

// step runs one srun of watchers. It returns nil when it has to be started again on fewer nodes.
func (w *watch) step(ctx context.Context) error {
	s := w.s
	job := s.journal.read()
	w.mu.Lock()
	nodes := slices.DeleteFunc(slices.Clone(job.Nodes), func(node string) bool { return slices.Contains(w.gone, node) })
	w.nodes = map[string]*watched{}
	for _, node := range nodes {
		w.nodes[node] = &watched{attempt: -1}
	}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.nodes = nil
	}()

	stepCtx, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	options := []string{"--job-name=dispatch-watch", "--no-kill", "--kill-on-bad-exit=1", "--wait=0", "--gres=none", "--mem=0", "--mpi=none", "--input=all", "--chdir=/"}
	cmd := slurm.OnEach(stepCtx, nodes, s.submitEnv, options, s.run.Binary, "watch", s.run.Dir, s.key.Stage, strconv.Itoa(s.key.Index), s.turn.String(), strconv.FormatBool(!s.launches()))
	var complaints strings.Builder
	answers, answered := io.Pipe()
	defer answered.Close()
	cmd.Stdout, cmd.Stderr = answered, &complaints
	beats, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	go w.listen(answers)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	lease := s.work.Recovery.Lease
	ticker := time.NewTicker(fenceTick(lease))
	defer ticker.Stop()
	for last, shrunk := time.Now(), false; ; {
		paused := time.Since(last) > lease/2
		last = time.Now()
		w.mu.Lock()
		attempt := w.attempt
		w.mu.Unlock()
		fmt.Fprintln(beats, attempt)
		var outcome error
		select {
		case err := <-exited:
			return fmt.Errorf("srun: %w: %s", err, strings.TrimSpace(complaints.String()))
		case <-w.beat:
			continue
		case <-ticker.C:
			if shrunk = w.expire(paused || time.Since(last) > lease/2) || shrunk; !shrunk || w.clearing() {
				continue
			}
		case <-ctx.Done():
			outcome = ctx.Err()
		}
		fmt.Fprintln(beats, "quit")
		// srun does not return while one of its nodes is dead.
		select {
		case <-exited:
		case <-time.After(time.Second):
		}
		return outcome
	}
}

func (w *watch) listen(answers io.Reader) {
	for lines := bufio.NewScanner(answers); lines.Scan(); {
		node, word, _ := strings.Cut(lines.Text(), " ")
		if strings.HasPrefix(word, "SIG") {
			w.s.signalled.Store(&sighting{word, time.Now()})
			w.s.monitor.nudge()
		}
		attempt, err := strconv.Atoi(word)
		w.mu.Lock()
		if state := w.nodes[node]; state != nil && err == nil {
			state.heard, state.attempt = time.Now(), attempt
		}
		w.mu.Unlock()
	}
	_, _ = io.Copy(io.Discard, answers) // a task prolog may print anything
}

// expire gives up on the nodes whose lease has run out, and reports whether there were any. A node whose
// watcher has yet to start is not on a lease. Nor does silence count while this process was paused.
func (w *watch) expire(paused bool) bool {
	policy := w.s.work.Recovery
	if policy.MaxJobs == 1 && policy.SpareNodes == 0 {
		return false
	}
	batch := w.s.journal.read().Nodes[0]
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(w.gone)
	for node, state := range w.nodes {
		switch {
		case state.heard.IsZero() || node == batch:
		case paused:
			state.heard = time.Now()
		case time.Since(state.heard) > policy.Lease+leaseMargin(policy.Lease):
			w.gone = append(w.gone, node)
			delete(w.nodes, node)
			offer(w.lost, node)
		}
	}
	return len(w.gone) > before
}

// clearing reports that an attempt has lost a node, and that these watchers have yet to end it on the others.
func (w *watch) clearing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.gone, func(node string) bool { return slices.Contains(w.working, node) }) && (w.attempt > 0 || w.busy())
}

// busy reports that a watcher has said that its node runs an attempt. The caller holds mu.
func (w *watch) busy() bool {
	return slices.ContainsFunc(w.working, func(node string) bool { return w.nodes[node] != nil && w.nodes[node].attempt > 0 })
}

func (w *watch) announce(attempt int) {
	w.mu.Lock()
	w.attempt = attempt
	w.mu.Unlock()
	offer(w.beat, struct{}{})
}

// begin has the attempt's use of its nodes recorded, where agents do not.
func (w *watch) begin(a *attempt) {
	if w.s.launches() {
		return
	}
	w.oomKills = usage.OOMKills()
	w.mu.Lock()
	w.working = a.nodes
	w.mu.Unlock()
	w.announce(a.number)
	if !w.active() && w.s.work.Launch == "" {
		w.recorder = usage.Start(usage.Options{Dir: a.dir, Node: a.nodes[0], Processes: usage.WithEnvironment("DISPATCH_ATTEMPT", a.id)})
	}
}

// outOfMemory reports that the kernel has killed a process of the batch step since the attempt began.
func (w *watch) outOfMemory() bool { return !w.s.launches() && usage.OOMKills() > w.oomKills }

// end waits until every node has said that the attempt is gone from it, or has been lost. It returns
// the attempt's nodes that have been.
func (w *watch) end(ctx context.Context, a *attempt) (lost []string) {
	if w.recorder != nil {
		_ = w.recorder.Stop(2 * time.Second) // a report without samples says so
	}
	w.announce(0)
	lease := w.s.work.Recovery.Lease
	for deadline := time.Now().Add(2 * lease); !w.s.launches() && time.Now().Before(deadline); slurm.Pause(ctx, 5*time.Millisecond) {
		w.mu.Lock()
		busy := w.busy()
		w.mu.Unlock()
		if !busy {
			break
		}
	}
	return slices.DeleteFunc(w.lostNodes(), func(node string) bool { return !slices.Contains(a.nodes, node) })
}

func (w *watch) lostNodes() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.gone)
}

func (w *watch) stop() {
	w.cancel()
	<-w.done
}
