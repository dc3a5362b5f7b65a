//go:build chaos

package proof

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The pace of the training, which the schedule needs in order to leave it steps for every fault.
const (
	stepTime  = 200 * time.Millisecond
	saveTime  = 800 * time.Millisecond
	saveEvery = 5
)

type kind string

const (
	killWorker       kind = "kill a worker"
	killAgent        kind = "kill an agent"
	killKeeper       kind = "kill a keeper"
	killSrun         kind = "kill srun"
	killLauncher     kind = "kill the coordinator"
	killSupervisor   kind = "kill the supervisor"
	crashNode        kind = "crash the other node"
	crashBatchNode   kind = "crash the batch node"
	cutNode          kind = "unplug the other node"
	cutBatchNode     kind = "unplug the batch node"
	preempt          kind = "preempt the job"
	restartCtld      kind = "restart the controller"
	killInOutage     kind = "kill a worker while the controller is away"
	failProlog       kind = "preempt the job, and fail the next one's Prolog"
	suspend          kind = "suspend the job"
	hang             kind = "stop a worker for good"
	limitSubmissions kind = "allow one job in the queue, and preempt twice"
	restart          kind = "dispatch restart"
	pause            kind = "dispatch pause, and resume"
)

// reasons are those that may be recorded for an attempt that a fault of this kind has met.
func (k kind) reasons() []string {
	switch k {
	case killWorker, killInOutage:
		return []string{"worker-failed"}
	case killAgent, killKeeper, killSrun, killLauncher:
		return []string{"worker-failed", "node-lost"}
	case killSupervisor:
		return []string{"supervisor-lost"}
	case crashNode, crashBatchNode, cutNode, cutBatchNode:
		return []string{"node-lost"}
	case preempt, failProlog, limitSubmissions:
		return []string{"preempted"}
	case hang:
		return []string{"hung"}
	case restart:
		return []string{"restarted"}
	case pause:
		return []string{"paused"}
	}
	return nil
}

// fatal reports that no attempt survives a fault of this kind. One may survive a short cut.
func (k kind) fatal() bool {
	return !slices.Contains([]kind{restartCtld, cutNode, cutBatchNode, suspend}, k)
}

type moment string

const (
	training moment = "in training"
	saving   moment = "in mid-save"
	starting moment = "during start-up" // of the attempt that recovers from the fault before
)

type fault struct {
	kind   kind
	moment moment
	step   int           // it is due once this step is done, unless its moment is starting
	rank   int           // whose process is killed
	lasts  time.Duration // how long a node, the controller or the job stays away
}

func (f fault) String() string {
	if f.lasts > 0 {
		return fmt.Sprintf("%s for %v, %s", f.kind, f.lasts, f.moment)
	}
	return fmt.Sprintf("%s, %s", f.kind, f.moment)
}

// schedule is all that a seed decides. Faults are tied to steps and not to the clock, so every contender
// meets the same ones at the same points of its training.
type schedule struct {
	faults    []fault
	steps     int
	spares    int
	proctrack string
}

func newSchedule(seed, count int) schedule {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s := schedule{spares: 1 - seed%2, proctrack: []string{"pgid", "linuxproc"}[seed/2%2]}
	// Kinds are dealt from shuffled decks, and the first is small, so that even seven faults are varied.
	deck := []kind{killWorker, killAgent, crashBatchNode, preempt, restartCtld, failProlog, suspend}
	var kinds []kind
	for len(kinds) < count {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		kinds = append(kinds, deck...)
		deck = []kind{
			killWorker, killWorker, killAgent, killKeeper, killSrun, killLauncher, killSupervisor, crashNode, crashNode,
			crashBatchNode, cutNode, cutBatchNode, preempt, restartCtld, killInOutage, failProlog, suspend,
			hang, limitSubmissions, restart, pause,
		}
	}
	for i, k := range kinds[:count] {
		f := fault{kind: k, moment: []moment{training, training, saving, saving, starting}[random.IntN(5)], rank: random.IntN(ranks)}
		if k == killWorker && !slices.Contains(kinds[:i], k) {
			f.moment, f.rank = saving, 0
		}
		if f.moment == starting && (i == 0 || !kinds[i-1].fatal() || s.faults[i-1].moment == starting) {
			f.moment = training
		}
		if f.moment != starting {
			s.steps += saveEvery + 1 + random.IntN(saveEvery)
		}
		f.step = s.steps
		switch k {
		case crashNode, crashBatchNode:
			// Some are back before Slurm has missed them. It overlooks a reboot within BatchStartTimeout and
			// MessageTimeout of its own restart, until the node registers again.
			f.lasts = time.Duration(max(8, 2+random.IntN(24))) * time.Second
		case suspend:
			f.lasts = lease + time.Duration(3+random.IntN(8))*time.Second
		case cutNode, cutBatchNode, failProlog:
			f.lasts = time.Duration(2+random.IntN(24)) * time.Second
		case restartCtld, killInOutage:
			f.lasts = time.Duration(1+random.IntN(8)) * time.Second
		}
		if k == limitSubmissions {
			// Training goes on until the standby is tried again.
			s.steps += 12 * saveEvery
		}
		if k == suspend {
			// Slurm takes two seconds to stop the job, and training goes on meanwhile.
			s.steps += 2 * saveEvery
		}
		if k == restartCtld {
			s.steps += int((f.lasts + 3*time.Second) / (stepTime + saveTime/saveEvery))
		}
		s.faults = append(s.faults, f)
	}
	s.steps += 4 * saveEvery
	return s
}
