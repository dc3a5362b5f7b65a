package coordinator

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

// A suspect is a node whose GPUs gave a sign of trouble that healthy nodes give too.
type suspect struct {
	node, sign string
}

// evacuate asks running workers to save, since a GPU that still works is about to be given up.
func (c *coordinator) evacuate(why string) {
	grace := c.Config.Signal.Grace
	if c.phase != running || grace <= 0 {
		return
	}
	c.evidence.evacuated = true
	c.askForSave(wire.Stop{}, grace)
	c.Note(fmt.Sprintf("%s; the workers get SIG%s and up to %v to save", why, c.Config.Signal.Name, grace.Round(time.Second/10)))
}

// weighSuspects turns a failure or a hang into a GPU fault where a suspect explains it. first is the worker
// that failed first, if one did.
func (e evidence) weighSuspects(result link.Result, first *ending) link.Result {
	crashed := result.Reason == link.WorkerFailed && first != nil
	hung := result.Reason == link.Hung && e.hungFor > 0
	culprit := -1
	switch {
	case crashed && !first.Peer:
		culprit = slices.IndexFunc(e.suspects, func(s suspect) bool { return e.failedByItself(s.node) })
	case (crashed || hung) && len(e.suspects) == 1:
		// The workers do not show where the trouble began, and a sign that several nodes give does not either.
		culprit = 0
	}
	if culprit < 0 {
		return result
	}
	s := e.suspects[culprit]
	if result.Node != s.node {
		result.Rank = nil
	}
	result.Reason, result.ExitCode, result.Node, result.BadNodes = link.GPUFault, codeInterrupted, s.node, []string{s.node}
	result.Message = fmt.Sprintf("%s: %s, and the workers failed (%s)", s.node, s.sign, result.Message)
	return result
}

// failedByItself reports whether a worker on the node failed, and not for the loss of a peer.
func (e evidence) failedByItself(node string) bool {
	return slices.ContainsFunc(e.endings, func(end ending) bool { return end.node == node && end.isOwnFailure() })
}
