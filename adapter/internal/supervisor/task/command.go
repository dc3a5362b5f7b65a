package task

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/watch"
	"dispatch-slurm/launcher/usage"
)

// command is a plain command. It runs in the batch step, and reaches other nodes through sruns of its own.
type command struct {
	watched
	// mayBlockSteps reports whether one of its sruns holds resources for itself alone.
	mayBlockSteps func() bool
}

func newCommand(b *base) command {
	mayBlockSteps := b.hideSpares()
	return command{watched: newWatched(b), mayBlockSteps: mayBlockSteps}
}

func (c command) Run() recovery.Exit {
	resume, failure := c.saves.begin()
	if failure != nil {
		return recovery.Exit{Code: *failure.ExitCode, Failure: failure}
	}
	args := c.Work.Args
	if plan.TakesArguments(c.Work.Command) {
		args = slices.Concat(args, resume.args)
	}
	return c.runCommand(c.Session.With(resume.env...), args)
}

func (c command) Save(stop Stop) {
	c.saves.stop()
	c.signalBatchStep(stop)
	if c.stepsNeedSignal(stop) && !stop.Training {
		_ = slurm.Client{}.SignalSteps(c.ctx, c.ID, c.Work.Signal.Name) // fails where there is no step
	}
}

func (c command) Confirm(reported bool) recovery.Remains {
	remains := c.watched.Confirm(reported)
	remains.MayBlockSteps = c.mayBlockSteps()
	return remains
}

// watched is the part of a task that no launcher answers for, so that the supervisor and its watchers must.
type watched struct {
	*base
	saves          *saves
	oomKillsBefore int
	recorder       *usage.Recorder // where no watcher does the recording
}

func newWatched(b *base) watched {
	w := watched{base: b, saves: newSaves(b), oomKillsBefore: usage.OOMKills()}
	nodes := b.attempt.Brief.Nodes
	b.Watch.Begin(b.attempt.Number, nodes)
	if b.Watch == nil && b.Work.Launch == "" {
		unit, _ := b.Session.Lookup("DISPATCH_UNIT")
		processes := usage.WithEnvironment(b.mark.Variable, b.mark.Value).Or(watch.ServiceVariable, unit)
		w.recorder = usage.Start(usage.Options{Dir: b.dir, Node: nodes[0], Processes: processes})
	}
	return w
}

func (w watched) Forward(signal syscall.Signal) { w.mark.Signal(signal) }

// signalBatchStep gives the save signal to the programs that run outside srun. It comes before the signal to the
// steps, and first waits for a save in progress.
func (w watched) signalBatchStep(stop Stop) {
	w.saves.awaitSave(stop)
	name := w.Work.Signal.Name
	if stop.Training || stop.Forwarded || w.slurmHasSignalled(stop) {
		return
	}
	for _, script := range w.mark.Signal(unix.SignalNum("SIG" + name)) {
		w.Log.Printf("%s has no trap for SIG%s, so any lines after its program will run; to stop it there, give it: trap 'exit 75' %[2]s", script, name)
	}
}

// slurmHasSignalled reports whether the batch step's programs have had the save signal from Slurm. When it ends a job,
// it sends TERM to them too, except under proctrack/cgroup.
func (b *base) slurmHasSignalled(stop Stop) bool {
	return b.Work.Signal.Name == "TERM" && stop.JobEnding && b.Site.Proctrack != "cgroup"
}

// stepsNeedSignal reports whether srun's tasks get the save signal from here, and not from Slurm.
func (w watched) stepsNeedSignal(stop Stop) bool {
	return stop.Grace > 0 && !stop.JobEnding && (w.Work.Signal.Name != "TERM" || !stop.StepsGotTerm)
}

func (w watched) Confirm(bool) recovery.Remains {
	// A shell may have ended while the programs that it put in the background are still saving.
	for w.ctx.Err() == nil && w.mark.Alive() {
		slurm.Pause(w.ctx, 100*time.Millisecond)
	}
	remains := recovery.Remains{Unkillable: !w.killAll()}
	if w.recorder != nil {
		_ = w.recorder.Stop(diskPatience) // a report without samples says so
	}
	w.Watch.End(2 * w.Work.Recovery.Lease)
	w.saves.finish()
	w.relay.Close(5 * time.Second)
	w.training.finish()
	remains.LastLines, remains.OutOfMemory = w.relay.LastLines(), usage.OOMKills() > w.oomKillsBefore
	return remains
}
