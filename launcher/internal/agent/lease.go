package agent

import (
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"dispatch-slurm/launcher/internal/wire"
)

// Workers run only while their agent holds a lease. If it runs out while the agent is running, they are killed.
// If the agent was paused, it cannot know whether the whole job was suspended, or this node alone was frozen and
// has been written off. So it stops the workers, and asks: the coordinator's answer continues them.

const (
	// leastPause is how late a beat must be for the agent to have been paused.
	leastPause = time.Second
	// Overrun is how long after its lease the keeper kills an agent that has not acted on it.
	Overrun = 500 * time.Millisecond
	// wakeTime takes its place when the keeper has been paused too. The agent's memory may have been swapped out.
	wakeTime = 5 * time.Second
)

// noticePause must run at least once a beat.
func (a *Agent) noticePause() {
	now := time.Now()
	if now.Sub(a.awake) > a.welcome.Beat+min(leastPause, a.welcome.Lease/2) {
		a.woke = now
	}
	a.awake = now
}

func (a *Agent) beat() {
	a.noticePause()
	beat := wire.Beat{Clock: time.Since(a.born)}
	if last := a.Crew.LastOutput(); !last.IsZero() {
		beat.Quiet = time.Since(last)
	}
	a.conn.Send(wire.Up{Beat: &beat})
}

// renew counts the lease from when the answered message was sent. The coordinator counts from when it
// arrived, so however long either was under way, the lease ends here first.
func (a *Agent) renew(sent time.Duration) {
	from := a.born.Add(sent)
	left := time.Until(from.Add(a.welcome.Lease))
	if left <= 0 {
		return // it answers a beat from before a pause
	}
	a.extend(from)
	if a.held {
		a.held = false
		a.Crew.Hold(false)
	}
}

func (a *Agent) extend(from time.Time) {
	left := time.Until(from.Add(a.welcome.Lease))
	a.leaseFrom = from
	a.lease.Reset(left)
	a.Renewed(left)
}

func (a *Agent) leaseEnded() {
	a.noticePause()
	if a.woke.After(a.leaseFrom) && !a.alone {
		a.held = true
		a.Crew.Hold(true)
		a.extend(time.Now())
		a.beat()
		return
	}
	a.abandon(fmt.Sprintf("%s heard nothing from the coordinator for %v, and killed its workers", a.Node, a.welcome.Lease))
}

// enforce is the keeper's part. It kills an agent that is stopped or stuck when its lease runs out, since its
// workers are not.
func enforce(leases *os.File, agent *os.Process) {
	// The overrun is counted in slices, so that a pause can use up only one of them.
	const slice = Overrun / 5
	var deadline time.Time
	var overrun time.Duration // what is left of it
	for {
		var left time.Duration
		err := binary.Read(leases, binary.NativeEndian, &left)
		switch {
		case err == nil:
			deadline, overrun = time.Now().Add(left), Overrun
		case !os.IsTimeout(err):
			return // the pipe closes when the agent exits
		case time.Since(deadline) > Overrun: // this process was paused
			deadline, overrun = time.Now().Add(slice), wakeTime
		case overrun > 0:
			deadline, overrun = time.Now().Add(slice), overrun-slice
		default:
			_ = agent.Kill()
			return
		}
		_ = leases.SetReadDeadline(deadline)
	}
}
