// Package agent is the launcher's presence on one node: a loop that obeys the coordinator for as long
// as it holds a lease, and a keeper above it that cleans up if the loop's process dies.
package agent

import (
	"fmt"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

// Crew is the node's workers; see package worker. Only Release may block.
type Crew interface {
	Inspect(welcome wire.Welcome, report func(wire.Up))
	Start(wire.Start)
	Save(send bool)
	// Hold stops every process, or with false continues them.
	Hold(stop bool)
	Dump()
	Kill()
	LastOutput() time.Time
	Release(wire.Release)
}

// Signal is a signal from outside the launcher.
type Signal struct {
	Number syscall.Signal
	// Task says that it was sent to the scheduler's task, which is the keeper, and not to the agent.
	Task bool
}

// Agent is one node's loop.
type Agent struct {
	Node, Machine string
	Invitation    wire.Invitation
	Crew          Crew
	Signals       <-chan Signal
	// Orphaned is closed if the keeper dies.
	Orphaned <-chan struct{}
	// Renewed is told how long the lease has to run, each time that changes.
	Renewed func(time.Duration)

	conn    *wire.Conn
	welcome wire.Welcome
	born    time.Time
	state   state
	// lease fires a lease after leaseFrom.
	lease     *time.Timer
	leaseFrom time.Time
	// awake is when the agent last looked for a pause of its own, and woke when it last found one.
	awake, woke time.Time
	// held says that the workers are stopped until the lease is renewed.
	held bool
	// signalAt fires when the workers are due the save signal, unless the scheduler has sent it.
	signalAt <-chan time.Time
	seen     map[Signal]bool
	// alone says that the coordinator has nothing more to say.
	alone   bool
	release wire.Release
}

type state int

const (
	waiting state = iota // for Start
	running
	stopping // the save signal is due
	saving   // it has been sent
	killing
	done // no process is left
)

const (
	// expectTime is how long the scheduler's own signal may trail the coordinator's order.
	expectTime = time.Second
	// orderTime is how long a signalled agent waits for the order that makes all nodes act together.
	orderTime = 2 * time.Second
)

// Run returns when no worker is left and their output is written. It fails only if it cannot join.
func (a *Agent) Run() error {
	if err := a.join(); err != nil {
		return err
	}
	defer a.conn.Close()
	orders, reports, over := make(chan wire.Down), make(chan wire.Up), make(chan struct{})
	defer close(over)
	go a.listen(orders, over)
	a.Crew.Inspect(a.welcome, func(report wire.Up) {
		select {
		case reports <- report:
		case <-over:
		}
	})
	beats := time.NewTicker(a.welcome.Beat)
	defer beats.Stop()
	a.beat()
	for a.state != done || !a.alone {
		select {
		case order, ok := <-orders:
			if !ok {
				orders = nil
				a.abandon("")
			}
			a.obey(order)
		case report := <-reports:
			if a.conn.Send(report); report.Done {
				a.state = done
			}
		case signal := <-a.Signals:
			a.signalled(signal)
		case <-a.signalAt:
			a.save()
		case <-beats.C:
			a.beat()
		case <-a.lease.C:
			a.leaseEnded()
		case <-a.Orphaned:
			a.Orphaned = nil
			a.fail("the agent on " + a.Node + " was killed")
		}
	}
	// Writing the last output may take longer than the lease, and no longer needs one.
	a.Renewed(time.Minute)
	a.Crew.Release(a.release)
	a.conn.Flush()
	return nil
}

func (a *Agent) join() (err error) {
	for a.conn == nil {
		begun := time.Now()
		a.conn, err = a.Invitation.Dial(a.Machine)
		paused := time.Since(begun) > a.Invitation.Patience+leastPause
		if err != nil && !paused {
			return err
		}
	}
	a.born, a.awake = time.Now(), time.Now()
	a.conn.Send(wire.Up{Hello: &wire.Hello{Node: a.Node, Machine: a.Machine}})
	_ = a.conn.SetReadDeadline(a.born.Add(a.Invitation.Patience))
	var first wire.Down
	if err := a.conn.Receive(&first); err != nil || first.Welcome == nil {
		a.conn.Close()
		return fmt.Errorf("%s: the attempt is over, or has no place for this agent", a.conn.RemoteAddr())
	}
	_ = a.conn.SetReadDeadline(time.Time{})
	a.welcome, a.seen = *first.Welcome, map[Signal]bool{}
	a.lease = time.NewTimer(a.welcome.Lease)
	a.extend(a.born)
	return nil
}

func (a *Agent) listen(orders chan<- wire.Down, over <-chan struct{}) {
	defer close(orders)
	for {
		var order wire.Down
		if a.conn.Receive(&order) != nil {
			return
		}
		select {
		case orders <- order:
		case <-over:
			return
		}
	}
}

func (a *Agent) obey(order wire.Down) {
	switch {
	case order.Echo > 0 && !a.alone:
		a.renew(order.Echo)
	case order.Start != nil && a.state == waiting:
		a.state = running
		clear(a.seen) // no worker was there to get those
		a.Crew.Start(*order.Start)
	case order.Stop != nil && (a.state == running || a.state == stopping):
		if a.stop(expectTime); order.Stop.Later {
			a.signalAt = nil
		} else if !order.Stop.Expect {
			a.save()
		}
	case order.Dump && a.state == running:
		a.Crew.Dump()
	case order.Kill:
		a.kill()
	case order.Release != nil:
		a.release, a.alone = *order.Release, true
		a.kill()
	}
}

func (a *Agent) signalled(signal Signal) {
	if signal.Number != syscall.SIGTERM && signal.Number != syscall.SIGINT && signal.Number != a.welcome.Signal {
		return
	}
	if len(a.seen) == 0 {
		a.conn.Send(wire.Up{Signalled: signal.Number})
	}
	a.seen[signal] = true
	if a.state == running {
		a.stop(orderTime)
	}
}

func (a *Agent) stop(wait time.Duration) {
	a.state, a.signalAt = stopping, time.After(wait)
	a.Crew.Save(false)
}

// save sends the save signal, unless it has reached both the keeper and the agent: then the scheduler
// sent it to the whole tree, workers included.
func (a *Agent) save() {
	if a.state == stopping {
		a.state = saving
		a.Crew.Save(!a.seen[Signal{a.welcome.Signal, true}] || !a.seen[Signal{a.welcome.Signal, false}])
	}
}

func (a *Agent) kill() {
	if a.state < killing {
		a.state = killing
		a.Crew.Kill()
	}
}

func (a *Agent) fail(message string) {
	if a.state < killing && message != "" {
		a.conn.Send(wire.Up{Problem: &wire.Problem{Reason: link.WorkerFailed, Code: 128 + int(syscall.SIGKILL), Message: message}})
	}
	a.kill()
}

// abandon ends the node's part without the coordinator.
func (a *Agent) abandon(message string) {
	a.alone = true
	a.fail(message)
}
