package coordinator

import (
	"cmp"
	"fmt"
	"time"

	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

type nodeState int

const (
	absent   nodeState = iota // its agent has not connected
	joined                    // it holds a lease
	dropped                   // its connection broke, and its workers may be alive
	finished                  // it has no workers, and is alive
	lost                      // its lease has run out
	nodeStates
)

// leastJoinTime is how long a node may lag behind the one that joined before it. A site's Prolog, the import
// of an image or a slow file system can hold up a node that is healthy, and srun waits ten minutes for its tasks.
// srun itself reports a node that is dead.
const leastJoinTime = 10 * time.Minute

// maxRepeats is how often one note is shown, when a thousand nodes may send it.
const maxRepeats = 4

type node struct {
	name    string
	state   nodeState
	conn    *wire.Conn
	machine string
	// heard is when its lease began at the latest, and beat when it last said how its workers are.
	heard, beat time.Time
	ready       wire.Ready
	place       runner.Place
	dead        bool // in the scheduler's view
}

func (c *coordinator) move(n *node, state nodeState) {
	c.count[n.state]--
	c.count[state]++
	n.state = state
}

func (c *coordinator) hello(conn *wire.Conn, hello wire.Hello) {
	n := c.byName[hello.Node]
	switch {
	case n != nil && hello.Swept != nil && n.state < finished:
		c.move(n, finished)
		c.problem(n.name, *hello.Swept)
		conn.Close()
	case n == nil || n.state != absent || c.phase != gathering:
		conn.Close()
	default:
		c.move(n, joined)
		c.lastJoin = time.Now()
		n.conn, n.machine, n.heard = conn, hello.Machine, c.lastJoin
		conn.Send(wire.Down{Welcome: &wire.Welcome{
			Lease: c.Config.Train.Lease, Beat: c.beat(), Signal: c.Signal, Health: c.Config.GPU.Health,
			Dir: c.Brief.Dir, Head: n.place.Node == 0, Restart: c.Brief.Restarts > 0, Metrics: c.Brief.Metrics,
		}})
		go c.hear(n)
	}
}

func (c *coordinator) hear(n *node) {
	for {
		var message wire.Up
		if n.conn.Receive(&message) != nil {
			c.post(func() { c.broke(n) })
			return
		}
		c.post(func() { c.receive(n, message) })
	}
}

func (c *coordinator) receive(n *node, message wire.Up) {
	if n.state == lost {
		return
	}
	n.heard = time.Now()
	switch {
	case message.Beat != nil:
		n.conn.Send(wire.Down{Echo: message.Beat.Clock})
		n.beat = n.heard
		c.sawOutput(n.heard, message.Beat.Quiet)
	case message.Ready != nil && c.phase == gathering:
		n.ready = *message.Ready
		c.setHealth(n.name, n.ready.Health)
		if c.awaited--; c.awaited == 0 {
			c.resolve()
		}
	case message.Started:
		if c.started++; c.started == len(c.nodes) {
			c.progress.Started = n.heard
			c.report()
		}
		// A node that is being killed, or has no ranks left, says Started without running anything.
		if c.phase <= settling && len(n.place.Skip) < n.place.Count {
			c.evidence.found = true
		}
		c.abortIfAllAnswered()
	case len(message.Samples) > 0 && c.Samples != nil:
		c.Samples.Add(message.Samples...)
	case message.News != nil:
		c.progress.News++
		c.progress.HasStep = c.progress.HasStep || message.News.HasStep
	case message.Exit != nil:
		c.exited(n, *message.Exit)
	case message.Problem != nil && message.Problem.Code == codeNotFound && c.Brief.Worked:
		c.notFound(n, *message.Problem)
	case message.Problem != nil:
		c.problem(n.name, *message.Problem)
	case message.Suspicion != "":
		c.evidence.suspects = append(c.evidence.suspects, suspect{node: n.name, sign: message.Suspicion})
	case message.Note != "":
		if c.noted[message.Note]++; c.noted[message.Note] < maxRepeats {
			c.Note(n.name + ": " + message.Note)
		} else if c.noted[message.Note] == maxRepeats {
			c.Note(n.name + " and perhaps others: " + message.Note)
		}
	case message.Signalled != 0:
		c.interrupt(link.Order{Grace: c.Config.Signal.Grace, Delivered: true}, message.Signalled)
	case message.Dumped && c.phase == dumping:
		if c.awaited--; c.awaited == 0 {
			c.kill()
		}
	case message.Done && n.state == joined:
		c.move(n, finished)
	}
}

// broke leaves open whether the node died or only its agent. Its keeper or the step's end will say the
// latter, and the lease the former.
func (c *coordinator) broke(n *node) {
	n.conn.Close()
	if n.state != joined {
		return
	}
	c.move(n, dropped)
	if c.stepEnded {
		c.killedWithStep(n)
	}
	c.abort()
}

// killedWithStep trusts a step that has ended to have seen its tasks die, except on a node that it
// could not reach: there the lease must run out.
func (c *coordinator) killedWithStep(n *node) {
	if n.dead {
		return
	}
	c.move(n, finished)
	c.problem(n.name, wire.Problem{Reason: link.WorkerFailed, Code: codeKilled, Message: "the agent on " + n.name + " was killed"})
}

func (c *coordinator) lose(n *node, message string) {
	c.move(n, lost)
	if n.conn != nil {
		n.conn.Close()
	}
	c.problem(n.name, wire.Problem{Reason: link.NodeLost, Code: codeInterrupted, Message: message})
}

// checkJoins names the nodes that the others are waiting for, and in the end gives up on them.
func (c *coordinator) checkJoins(now time.Time) {
	if c.phase != gathering || c.count[absent] == 0 || c.count[absent] == len(c.nodes) {
		return
	}
	var late []*node
	for _, n := range c.nodes {
		if n.state == absent {
			late = append(late, n)
		}
	}
	lease := c.Config.Train.Lease
	waited, patience := now.Sub(c.lastJoin), cmp.Or(c.joinTime, max(leastJoinTime, 3*lease))
	switch {
	case waited > patience:
		for _, n := range late {
			c.lose(n, fmt.Sprintf("lost %s: its agent did not start within %v of the others", n.name, patience))
		}
	case waited > lease && !c.notedLate:
		c.notedLate = true
		names := late[0].name
		if len(late) > 1 {
			names += fmt.Sprintf(" and %d more", len(late)-1)
		}
		c.Note(fmt.Sprintf("waiting up to %v for %s; a Prolog, an image or a file system may be slow there", patience, names))
	}
}

func (c *coordinator) checkLeases(now time.Time) {
	lease := c.Config.Train.Lease
	for _, n := range c.nodes {
		if (n.state == joined || n.state == dropped) && now.Sub(n.heard) > lease+margin {
			c.lose(n, fmt.Sprintf("lost %s: nothing was heard from it for %v", n.name, lease))
		}
	}
}

// farewell takes an agent's last line of output, which tells of trouble if it could not connect.
func (c *coordinator) farewell(name, trouble string) {
	n := c.byName[name]
	if n == nil || trouble == "" {
		c.farewells++
		return
	}
	if c.phase != gathering {
		return
	}
	message := fmt.Sprintf("%s cannot reach the coordinator (%s)", name, trouble)
	for _, other := range c.nodes {
		if other.state == joined && other.machine != c.machine {
			c.lose(n, message+", though "+other.name+" can")
			return
		}
	}
	if c.Brief.Worked {
		c.lose(n, message+", though an earlier attempt ran")
		return
	}
	c.misconfigured(name, message+"; set train.address to an address or interface of "+c.nodes[0].name+" that all nodes can reach")
}

func (c *coordinator) stepEnd(end StepEnd) {
	c.stepEnded = true
	// A step that cannot start on one node kills the agents that it did start.
	unexplained := len(c.evidence.problems) == 0 && !c.evidence.interrupted
	for _, name := range end.Dead {
		if n := c.byName[name]; n != nil && n.state == absent && unexplained {
			c.lose(n, "lost "+name+": "+end.Message)
		} else if n != nil {
			n.dead = true
		}
	}
	if unexplained && c.count[absent] > 0 && c.count[lost] == 0 {
		problem := wire.Problem{Reason: link.WorkerFailed, Code: max(end.Code, 1), Message: "cannot start the agents: " + end.Message}
		if end.Refused {
			problem.Reason, problem.Code = link.BadConfig, codeUsage
		}
		c.problem("", problem)
	}
	for _, n := range c.nodes {
		if n.state == dropped {
			c.killedWithStep(n)
		}
	}
}
