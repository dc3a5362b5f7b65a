// Package coordinator leads one attempt: it gathers the agents, starts the workers, and decides when
// and why the attempt ends.
//
// One goroutine owns the state, and waits for nothing but events. Whatever can block (the file system,
// the scheduler, the job's output) happens elsewhere, so that none of it can cost a node its lease.
package coordinator

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"syscall"
	"time"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// Attempt is what a coordinator is to do, and its ties to the world. None of Note, Report and
// Conclude may block.
type Attempt struct {
	Config *launchfile.Config
	Brief  link.Brief
	// Author is who writes its saves, or nil.
	Author *checkpoint.Author
	ID     string
	// Job names the scheduler's job where there is no supervisor.
	Job string
	// Here is the coordinator's own node, if it is on one.
	Here   string
	Signal syscall.Signal
	// Agents runs an agent on each of Brief.Nodes until they have all ended or kill is closed. It calls
	// farewell for each one's last line.
	Agents func(kill <-chan struct{}, invitation wire.Invitation, farewell func(node, trouble string)) StepEnd
	// SignalsAll says whether the scheduler sends its TERM to every process, or why the attempt must not start.
	SignalsAll func() (bool, error)
	Orders     <-chan link.Order
	Note       func(message string)
	Report     func(link.Progress)
	// Samples, if set, gets the steps and metrics that the workers print.
	Samples *progress.Collector
	// Conclude is called once, as soon as no worker is alive.
	Conclude func(link.Report)
	// Hurry says that a restart may be waiting, so that a failed attempt does not wait for its step to end.
	Hurry bool

	startTime, joinTime time.Duration // in place of leastStartTime and leastJoinTime
}

// StepEnd says how the scheduler's step ended.
type StepEnd struct {
	Code    int
	Message string
	// Refused says that its options were wrong.
	Refused bool
	// Dead are nodes that the scheduler could not reach.
	Dead []string
}

type phase int

const (
	gathering phase = iota // agents join and inspect their nodes
	resolving              // the checkpoint is being chosen
	running
	settling // a worker has failed; the one that failed first may not have been heard yet
	saving   // the grace
	dumping  // hung workers give their stacks
	killing
	released // no agent that can be heard has workers
)

const (
	// margin is how long after a lease has run out its workers are sure to have been killed.
	margin = time.Second
	// flushTime bounds each of the waits that follow the workers' end.
	flushTime = 10 * time.Second
	// reportTime is the longest time between two reports.
	reportTime = 2 * time.Second
	// leastStartTime is how long the workers may take to start, however short the hang timeout is.
	leastStartTime = 15 * time.Minute
)

type coordinator struct {
	Attempt
	runner     runner.Runner
	invitation wire.Invitation
	machine    string
	// events are run by the goroutine that owns the state.
	events chan func()
	over   chan struct{}

	phase phase
	// deadline ends settling, saving and dumping.
	deadline *time.Timer
	until    time.Time
	nodes    []*node
	byName   map[string]*node
	count    [nodeStates]int
	// awaited counts the answers that this phase still needs.
	awaited               int
	started, farewells    int
	lastJoin, lastSave    time.Time
	begun, lastReport     time.Time
	signalsAll, stepEnded bool
	saves                 *saves
	progress              link.Progress
	// noted counts the nodes that have sent each note.
	noted    map[string]int
	evidence evidence
	// awake is when the loop last ran, and pauses are its gaps since the workers were last active.
	awake                 time.Time
	pauses                []pause
	notedPause, notedLate bool
}

// Run returns when the attempt has been concluded and the workers' output has arrived.
func Run(attempt Attempt) {
	c := &coordinator{
		Attempt: attempt, runner: runner.Named(attempt.Config.Train.Runner), machine: wire.Machine(),
		events: make(chan func(), 256), over: make(chan struct{}), deadline: time.NewTimer(time.Hour),
		byName: map[string]*node{}, noted: map[string]int{}, awaited: len(attempt.Brief.Nodes), begun: time.Now(), awake: time.Now(),
	}
	defer c.close()
	c.deadline.Stop()
	for i, name := range c.Brief.Nodes {
		c.nodes = append(c.nodes, &node{name: name, place: runner.Place{Node: i}})
		c.byName[name] = c.nodes[i]
	}
	c.count[absent] = len(c.nodes)
	listener, err := c.listen()
	if err == nil {
		defer listener.Close()
		c.saves, err = c.openSaves()
	}
	if err != nil {
		c.Conclude(link.Report{Result: &link.Result{Reason: link.BadConfig, ExitCode: codeUsage, Message: err.Error()}})
		return
	}
	c.invitation.Secret, c.invitation.Mark = rand.Text(), "launch-"+rand.Text()[:12]+":"
	go c.accept(listener)
	killStep := make(chan struct{})
	go func() {
		end := c.Agents(killStep, c.invitation, func(name, trouble string) { c.post(func() { c.farewell(name, trouble) }) })
		c.post(func() { c.stepEnd(end) })
	}()

	c.lead()
	c.await(flushTime, c.saves.finish())
	result := c.result()
	c.Conclude(link.Report{Progress: c.snapshot(), Result: &result})

	c.await(flushTime, func() bool { return c.stepEnded || c.farewells >= c.count[finished] })
	// A step with a node that never answered would hang. It has no workers, so it can be killed.
	whole := c.count[finished] == len(c.nodes)
	if whole && c.Hurry && result.Reason != link.Succeeded {
		return // the step ends by itself in a moment
	}
	c.await(flushTime, func() bool { return c.stepEnded || !whole })
	close(killStep)
	c.await(2*time.Second, func() bool { return c.stepEnded })
}

func (c *coordinator) close() {
	close(c.over)
	for _, n := range c.nodes {
		if n.conn != nil {
			n.conn.Close()
		}
	}
}

// lead runs the attempt until no worker can be alive.
func (c *coordinator) lead() {
	ticks := time.NewTicker(min(c.beat(), 250*time.Millisecond))
	defer ticks.Stop()
	for c.phase != released || c.count[dropped] > 0 {
		var event func()
		select {
		case event = <-c.events:
		case order := <-c.Orders:
			event = func() { c.interrupt(order, syscall.SIGTERM) }
		case <-c.deadline.C:
			event = c.expire
		case <-ticks.C:
			event = func() { c.tick(time.Now()) }
		}
		c.forgivePause(time.Now())
		event()
		if c.phase > resolving && c.phase < released && c.count[joined] == 0 {
			c.release()
		}
	}
}

// post hands an event to the goroutine that owns the state.
func (c *coordinator) post(event func()) {
	select {
	case c.events <- event:
	case <-c.over:
	}
}

// await handles events until done is true or patience is spent.
func (c *coordinator) await(patience time.Duration, done func() bool) {
	for spent := time.After(patience); !done(); {
		select {
		case event := <-c.events:
			event()
		case <-spent:
			return
		}
	}
}

func (c *coordinator) beat() time.Duration {
	beat := min(c.Config.Train.Lease/10, c.reportGap())
	if hang := c.Config.Train.HangTimeout; hang > 0 {
		beat = min(beat, max(hang/4, 10*time.Millisecond))
	}
	return beat
}

// reportGap is short enough that news is never so late as to look like a stall.
func (c *coordinator) reportGap() time.Duration {
	return min(reportTime, cmp.Or(c.Config.Train.StallAfter/8, reportTime))
}

func (c *coordinator) broadcast(order wire.Down) {
	for _, n := range c.nodes {
		if n.state == joined {
			n.conn.Send(order)
		}
	}
}

// enter begins a phase that lasts at most limit, or shortens it if it has begun.
func (c *coordinator) enter(next phase, limit time.Duration) {
	if until := time.Now().Add(limit); c.phase != next || until.Before(c.until) {
		c.phase, c.until = next, until
		c.deadline.Reset(limit)
	}
}

func (c *coordinator) expire() {
	if time.Now().Before(c.until) {
		return // a pause has moved it
	}
	if c.phase == saving {
		c.evidence.overran = true
	}
	c.kill()
}

func (c *coordinator) kill() {
	if c.phase < killing {
		c.phase = killing
		c.broadcast(wire.Down{Kill: true})
	}
}

// abort kills the workers, unless they are saving: that is worth finishing whatever else has happened.
func (c *coordinator) abort() {
	if c.phase != saving {
		c.kill()
	}
}

func (c *coordinator) release() {
	c.phase = released
	release := wire.Release{Blamed: -1}
	if result, blamed := c.evidence.judge(); c.count[dropped] > 0 {
		release.Failed = true
	} else if result.Reason != link.Succeeded && result.Reason != link.Interrupted && !c.runner.Independent {
		release.Failed = true
		if blamed != nil {
			release.Blamed = blamed.Process
		}
	}
	for _, n := range c.nodes {
		if n.state == finished && n.conn != nil {
			n.conn.Send(wire.Down{Release: &release})
		}
	}
}

// interrupt acts on an order, or on a stop signal that an agent got.
func (c *coordinator) interrupt(order link.Order, delivered syscall.Signal) {
	if c.phase == released {
		return
	}
	if !c.evidence.interrupted {
		c.evidence.interrupted = true
		c.report()
	}
	switch {
	case order.Grace <= 0 || c.phase < running:
		c.kill()
	case c.phase == saving:
		c.enter(saving, order.Grace)
	case c.phase < saving:
		c.Note(fmt.Sprintf("stopping: the workers get SIG%s and up to %v to save", c.Config.Signal.Name, order.Grace.Round(time.Second/10)))
		c.askForSave(wire.Stop{Expect: order.Delivered && c.signalsAll && c.Signal == delivered}, order.Grace)
	}
}

func (c *coordinator) exited(n *node, exit wire.Exit) {
	now := time.Now()
	c.sawOutput(now, exit.Quiet)
	late := c.evidence.interrupted || c.evidence.evacuated
	c.evidence.endings = append(c.evidence.endings, ending{Exit: exit, node: n.name, at: now, late: late})
	switch {
	case exit.Code == 0 || c.phase > settling:
	case c.runner.Independent:
		c.Note(fmt.Sprintf("rank %d on %s %s; the others go on", exit.Rank, n.name, describe(exit)))
	case n.name == c.Brief.Suspect && exit.Signal != syscall.SIGKILL:
		c.enter(settling, suspectSettleTime)
	default:
		c.enter(settling, settleTime(exit))
	}
}

func (c *coordinator) problem(name string, problem wire.Problem) {
	c.evidence.problems = append(c.evidence.problems, finding{Problem: problem, node: name})
	if problem.Reason == link.GPUFault {
		c.setHealth(name, "faulty")
	}
	if problem.SaveFirst {
		c.evacuate(problem.Message)
	}
	c.abort()
}

// misconfigured ends the attempt for a fault that only the user can mend. name is the node that has shown it, or "".
func (c *coordinator) misconfigured(name, message string) {
	c.problem(name, wire.Problem{Reason: link.BadConfig, Code: codeUsage, Message: message})
}

func (c *coordinator) sawOutput(now time.Time, quiet time.Duration) {
	if at := now.Add(-quiet); quiet > 0 && at.After(c.progress.LastOutput) {
		c.progress.LastOutput = at
	}
}

func (c *coordinator) tick(now time.Time) {
	c.checkJoins(now)
	c.checkLeases(now)
	c.checkStart(now)
	if c.phase == running && c.hung() {
		c.evidence.hungFor, c.awaited = c.Config.Train.HangTimeout, c.count[joined]
		c.broadcast(wire.Down{Dump: true})
		c.enter(dumping, 15*time.Second)
	}
	if now.Sub(c.lastReport) >= c.reportGap() {
		c.report()
	}
}

// hung needs every node's word: one that has fallen silent is lost, not hung.
func (c *coordinator) hung() bool {
	limit := c.Config.Train.HangTimeout
	if limit == 0 || c.progress.Started.IsZero() {
		return false
	}
	for _, n := range c.nodes {
		if n.state == joined && c.ranBetween(c.lastActivity(), n.beat) < limit {
			return false
		}
	}
	return true
}
