package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
)

// resolve gives each node its ranks, and has the checkpoint chosen for a world of that size.
func (c *coordinator) resolve() {
	c.phase = resolving
	for _, n := range c.nodes {
		count := c.runner.Count(c.Config.Train.ProcsPerNode, n.ready.Devices)
		if objection := c.runner.Objection(count, n.ready.Devices); objection != "" {
			c.misconfigured(n.name, n.name+" "+objection)
			return
		}
		n.place.First, n.place.Count, n.place.Devices, n.place.CPUs = c.progress.WorldSize, count, n.ready.Devices, n.ready.CPUs
		c.progress.WorldSize += count
	}
	request := checkpoint.RequestFor(c.Brief, c.Job)
	if !c.runner.Independent {
		request.WorldSize = c.progress.WorldSize
	}
	go func() {
		all, err := c.SignalsAll()
		if err != nil {
			c.post(func() { c.misconfigured("", err.Error()) })
			return
		}
		resolution, err := c.saves.resolve(request)
		c.post(func() { c.signalsAll = all; c.start(resolution, err) })
	}()
}

// Work returns what every node runs, less the shape and address of the world.
func (a Attempt) Work(store *checkpoint.Store, resolution checkpoint.Resolution) runner.Job {
	train := a.Config.Train
	job := runner.Job{
		Runner: train.Runner, Wrap: a.Brief.Wrap, Attempt: a.ID, Restarts: a.Brief.Restarts, Grace: a.Config.Signal.Grace,
		Payload: runner.Payload(train.Command.Argv, train.Command.Bash, slices.Concat(a.Brief.Args, resolution.Args)),
		Env:     []string{resolution.Variable(), "DISPATCH_ATTEMPT=" + a.ID},
		Nodes:   len(a.Brief.Nodes),
	}
	if store != nil {
		job.Env = append(job.Env, store.Environment()...)
	}
	return job
}

func (c *coordinator) start(resolution checkpoint.Resolution, err error) {
	if c.phase != resolving {
		return
	}
	resolution.Record(&c.progress)
	for _, note := range resolution.Notes() {
		c.Note(note)
	}
	if _, unusable := errors.AsType[*checkpoint.UnusableError](err); unusable {
		c.misconfigured("", err.Error())
		return
	} else if err != nil {
		c.problem("", wire.Problem{Reason: link.WorkerFailed, Code: 1, Message: err.Error()})
		return
	}
	if len(resolution.Args) > 0 && runner.DropsResume(c.Config.Train.Command.Bash) {
		c.Note(`warning: train.command uses neither "$@" nor $DISPATCH_RESUME, so the program is not told to resume; add "$@" after its arguments`)
	}
	job := c.Work(c.saves.store, resolution)
	c.progress.SharedLogs = c.runner.Nested
	job.World, job.Address, job.Port = c.progress.WorldSize, masterAddress(c.routes(), c.invitation.Hosts), c.nodes[0].ready.Port
	for _, n := range c.nodes {
		job.Layout = job.Layout.With(n.place.Count)
	}
	c.phase = running
	for _, n := range c.nodes {
		for _, rank := range c.Brief.DoneRanks {
			if c.runner.Independent && rank >= n.place.First && rank < n.place.First+n.place.Count {
				n.place.Skip = append(n.place.Skip, rank)
			}
		}
		n.conn.Send(wire.Down{Start: &wire.Start{Job: job, Place: n.place}})
	}
	c.saves.watch()
}

// notFound takes the word of a node that cannot find a program that ran before. Whether the node is at
// fault depends on the others, so they get a moment to answer.
func (c *coordinator) notFound(n *node, problem wire.Problem) {
	c.evidence.missing = append(c.evidence.missing, finding{Problem: problem, node: n.name})
	if c.phase <= settling {
		c.enter(settling, flushTime)
	}
	c.abortIfAllAnswered()
}

func (c *coordinator) abortIfAllAnswered() {
	if missing := len(c.evidence.missing); missing > 0 && c.started+missing == len(c.nodes) {
		c.abort()
	}
}

// checkStart ends an attempt that is stuck where the workers' output cannot show it.
func (c *coordinator) checkStart(now time.Time) {
	hang := c.Config.Train.HangTimeout
	limit := max(hang, cmp.Or(c.startTime, leastStartTime))
	if hang == 0 || c.phase > running || !c.progress.Started.IsZero() || now.Sub(c.begun) < limit {
		return
	}
	stuck := map[phase]string{
		gathering: "not every node's agent was ready", resolving: "the checkpoint was still being chosen", running: "the program was still being loaded",
	}[c.phase]
	c.problem("", wire.Problem{Reason: link.Hung, Code: codeHung, Message: fmt.Sprintf("hung: the workers had not started after %v; %s", limit, stuck)})
}

func (c *coordinator) setHealth(name, health string) {
	if c.progress.Health == nil {
		c.progress.Health = map[string]string{}
	}
	c.progress.Health[name] = health
}

// snapshot returns a Progress that another goroutine may keep.
func (c *coordinator) snapshot() link.Progress {
	progress := c.progress
	progress.Interrupted = c.evidence.interrupted
	progress.Health, progress.Published = maps.Clone(progress.Health), slices.Clone(progress.Published)
	return progress
}

func (c *coordinator) report() {
	c.lastReport = time.Now()
	c.Report(c.snapshot())
}
