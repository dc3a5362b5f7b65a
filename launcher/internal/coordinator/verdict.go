package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

const (
	codeUsage       = 64
	codeInterrupted = 75
	codeHung        = 124 // as timeout(1) has it
	codeNotFound    = 127
	codeKilled      = 137
)

// evidence is all that is known of how an attempt went.
type evidence struct {
	endings  []ending
	problems []finding
	// missing are the nodes that cannot find a program that ran before, and found says that another can.
	missing  []finding
	found    bool
	suspects []suspect
	// evacuated says that the workers were asked to save because a GPU is failing.
	evacuated bool
	// overran says that the grace ran out.
	interrupted, overran bool
	hungFor              time.Duration
}

type ending struct {
	wire.Exit
	node string
	at   time.Time // when it was heard of
	late bool      // after a stop signal
}

// isOwnFailure reports whether the worker failed, and not for the loss of a peer. One that the launcher killed counts
// if it had raised an exception by then.
func (e ending) isOwnFailure() bool { return e.Code != 0 && (!e.Stopped || e.Raised > 0) && !e.Peer }

type finding struct {
	wire.Problem
	node string
}

// suspectSettleTime is how long the other nodes get to show that a failure on a suspect node is theirs too.
const suspectSettleTime = 10 * time.Second

// failedAlone reports whether no worker outside the node failed, other than for the loss of a peer.
func (e evidence) failedAlone(node string) bool {
	return !slices.ContainsFunc(e.endings, func(end ending) bool { return end.node != node && end.isOwnFailure() })
}

// settleTime is how long after this failure a report of an earlier one may still come.
func settleTime(exit wire.Exit) time.Duration {
	switch {
	case exit.Peer:
		return 2 * time.Second
	case exit.Signal != 0:
		return 0
	}
	return 50 * time.Millisecond
}

// firstFailure returns the ending that caused the others, or nil if no worker failed.
func firstFailure(endings []ending) *ending {
	failed := func(e ending) bool { return e.Code != 0 && !e.Stopped }
	if !slices.ContainsFunc(endings, failed) {
		return nil
	}
	// A worker that raised an exception and then hung on its way out is a suspect too.
	suspects := slices.DeleteFunc(slices.Clone(endings), func(e ending) bool {
		return !failed(e) && (!e.Stopped || e.Raised == 0 || e.Peer)
	})
	class := func(e ending) int {
		switch {
		case e.Peer:
			return 3
		case e.Stopped:
			return 2
		case e.OutOfMemory:
			return 0
		}
		return 1
	}
	began := func(e ending) time.Time {
		if e.Signal != 0 && !e.Stopped {
			// Nothing that a peer does kills by a signal, and a large process takes a while to die.
			return e.at.Add(-max(e.Raised, time.Second))
		}
		if e.Raised == 0 && e.Quiet < time.Second {
			// Its last words came before its sockets closed, whereas its exit races with its peers'.
			return e.at.Add(-e.Quiet)
		}
		return e.at.Add(-e.Raised)
	}
	return new(slices.MinFunc(suspects, func(a, b ending) int {
		return cmp.Or(cmp.Compare(class(a), class(b)), began(a).Compare(began(b)))
	}))
}

func describe(exit wire.Exit) string {
	switch {
	case exit.OutOfMemory:
		return "ran out of host memory; ask for more, or use less"
	case exit.Stopped:
		return "raised an exception"
	case exit.Signal != 0:
		return "was killed by " + cmp.Or(unix.SignalName(exit.Signal), exit.Signal.String()) + fmt.Sprintf(" (exit code %d)", exit.Code)
	}
	return fmt.Sprintf("exited with code %d", exit.Code)
}

// judge says why the attempt ended, and which worker is to blame if one is. A cause outranks what it
// causes, in whatever order they were heard of.
func (e evidence) judge() (link.Result, *ending) {
	result, blamed := e.judgeFacts()
	return e.weighSuspects(result, blamed), blamed
}

// judgeFacts leaves aside what is only suspected.
func (e evidence) judgeFacts() (link.Result, *ending) {
	for _, f := range e.missing {
		if f.Reason = link.WorkerFailed; e.found {
			f.Reason, f.Code = link.NodeLost, codeInterrupted
		}
		e.problems = append(slices.Clip(e.problems), f)
	}
	for _, reason := range []link.Reason{link.NodeLost, link.GPUFault, link.BadConfig, link.Hung} {
		if result, ok := e.problem(reason); ok {
			return result, nil
		}
	}
	switch {
	case e.hungFor > 0:
		return link.Result{Reason: link.Hung, ExitCode: codeHung,
			Message: fmt.Sprintf("hung: no rank printed anything, and no checkpoint appeared, for %v", e.hungFor)}, nil
	case e.overran:
		return link.Result{Reason: link.Interrupted, ExitCode: codeInterrupted, Message: "interrupted; the grace ran out, and the workers that were left were killed"}, nil
	case e.interrupted:
		return link.Result{Reason: link.Interrupted, ExitCode: codeInterrupted, Message: "interrupted"}, nil
	}
	first := firstFailure(e.endings)
	if first == nil || !first.OutOfMemory {
		for _, reason := range []link.Reason{link.OutOfMemory, link.WorkerFailed} {
			if result, ok := e.problem(reason); ok {
				return result, nil
			}
		}
	}
	if first == nil {
		return link.Result{Reason: link.Succeeded, Message: "succeeded"}, nil
	}
	result := link.Result{
		Reason: link.WorkerFailed, ExitCode: first.Code, Rank: &first.Rank, Node: first.node, LastLines: first.LastLines,
		Message: fmt.Sprintf("rank %d on %s %s", first.Rank, first.node, describe(first.Exit)),
	}
	if first.OutOfMemory {
		result.Reason = link.OutOfMemory
	} else if first.Stopped {
		result.ExitCode = 1 // what Python would have given
	}
	return result, first
}

// problem returns the first problem with this reason as a result.
func (e evidence) problem(reason link.Reason) (link.Result, bool) {
	i := slices.IndexFunc(e.problems, func(f finding) bool { return f.Reason == reason })
	if i < 0 {
		return link.Result{}, false
	}
	first := e.problems[i]
	result := link.Result{Reason: reason, ExitCode: first.Code, Message: first.Message, Node: first.node}
	for _, f := range e.problems {
		if f.Reason == link.NodeLost || f.Reason == link.GPUFault {
			result.BadNodes = append(result.BadNodes, f.node)
		}
	}
	slices.Sort(result.BadNodes)
	if result.BadNodes = slices.Compact(result.BadNodes); len(result.BadNodes) > 1 {
		result.Message += fmt.Sprintf(" (%d nodes have failed)", len(result.BadNodes))
	}
	return result, true
}

func (c *coordinator) result() link.Result {
	result, _ := c.evidence.judge()
	suspected := result.Reason == link.WorkerFailed && result.Rank != nil && result.Node == c.Brief.Suspect
	result.Alone = suspected && c.evidence.failedAlone(result.Node)
	if result.Reason == link.GPUFault {
		c.setHealth(result.Node, "faulty")
	}
	if !c.runner.Independent && (result.Reason != link.Hung || c.evidence.hungFor == 0) {
		return result
	}
	endings := map[int]ending{}
	for _, e := range c.evidence.endings {
		endings[e.Process] = e
	}
	for _, n := range c.nodes {
		for _, process := range c.runner.Processes(runner.Job{}, n.place) {
			rank := link.RankResult{Rank: process.Rank, Node: n.name, Device: process.Device}
			e, ok := endings[process.Rank]
			// Exit 0 after a stop signal is not success.
			if ok && !e.Stopped && !e.late {
				rank.ExitCode = &e.Code
			}
			if len(e.LastLines) > 0 {
				rank.LastLine, rank.LastOutput = e.LastLines[len(e.LastLines)-1], e.at.Add(-e.Quiet)
			}
			result.Ranks = append(result.Ranks, rank)
		}
		for _, done := range n.place.Skip {
			result.Ranks = append(result.Ranks, link.RankResult{Rank: done, Node: n.name, Device: n.place.Devices[done-n.place.First], ExitCode: new(0)})
		}
	}
	slices.SortFunc(result.Ranks, func(a, b link.RankResult) int { return a.Rank - b.Rank })
	return result
}
