package task

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/resume"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/checkpoint"
)

const (
	pollInterval = time.Second
	// lastPollPatience is how long a root that hangs may hold up the end of an attempt. The next attempt publishes
	// what that poll would have.
	lastPollPatience = 10 * time.Second
)

// saves does for a job's own checkpoint section what the launcher does for the launch document's: it chooses the save
// to resume from, and publishes new ones. In a job without one it does nothing.
type saves struct {
	*base
	// stopped is closed by stop.
	stopped chan struct{}
	stop    func()
	// over is closed when nothing of the attempt is alive, and released when the root has been let go after that.
	over, released chan struct{}
	// watcher is nil until the command starts.
	watcher atomic.Pointer[checkpoint.Watcher]
}

// resumption is what a program is told about the save to resume from.
type resumption struct {
	env, args []string
}

func newSaves(b *base) *saves {
	stopped := make(chan struct{})
	return &saves{base: b, stopped: stopped, stop: sync.OnceFunc(func() { close(stopped) }), over: make(chan struct{}), released: make(chan struct{})}
}

// begin chooses the save and starts to watch the root. With an ending, the command must not start.
func (s *saves) begin() (resumption, *record.Ending) {
	if s.Work.Checkpoint == "" {
		return resumption{}, nil
	}
	config, err := roots.Of(s.Work, s.Session.Values(s.Values), s.Session.Dir)
	if err != nil {
		return resumption{}, record.Misconfigured(err)
	}
	store, err := checkpoint.Open(*config)
	if err != nil {
		return resumption{}, record.Misconfigured(err)
	}
	store.SetAuthor(resume.Author(s.Work, s.Values))
	choices := make(chan choice, 1)
	go s.keep(store, choices)
	select {
	case c := <-choices:
		return s.announce(store, c)
	case <-s.stopped: // a root that hangs must not hold the job's end up
	case <-s.ctx.Done():
	}
	return resumption{}, recovery.Interruption(record.Interrupted, "the attempt was stopped while its checkpoint was being chosen")
}

// announce tells the supervisor of a choice, and returns what to tell the program.
func (s *saves) announce(store *checkpoint.Store, c choice) (resumption, *record.Ending) {
	resolution, err := c.resolution, c.err
	chosen := event.SaveChosen{Attempt: s.attempt.Number, Resolution: resolution}
	if err == nil {
		chosen.Started = time.Now()
	}
	s.Post(chosen)
	if _, unusable := errors.AsType[*checkpoint.UnusableError](err); unusable {
		return resumption{}, record.Misconfigured(err)
	} else if err != nil {
		return resumption{}, record.NewEnding(record.WorkerFailed, exit.Failure, "%v", err)
	}
	s.watcher.Store(c.watcher)
	return resumption{env: slices.Concat(store.Environment(), []string{resolution.Variable()}), args: resolution.Args}, nil
}

// awaitSave waits for a save in progress, which the save signal would tear in a program that has no handler.
func (s *saves) awaitSave(stop Stop) {
	watcher := s.watcher.Load()
	if watcher == nil || stop.Forwarded || s.slurmHasSignalled(stop) {
		return
	}
	watcher.AwaitSave(s.ctx, stop.Grace, func(note string) { s.Log.Printf("%s", note) })
}

// rootInUse is held by the attempt that is working on the root. One that has given up on a call that hangs keeps it
// until that returns, since two that put a backup back at once could lose it.
var rootInUse sync.Mutex

// choice is what [checkpoint.Store.Begin] returns.
type choice struct {
	resolution checkpoint.Resolution
	watcher    *checkpoint.Watcher
	err        error
}

// keep does all of the attempt's work on the root.
func (s *saves) keep(store *checkpoint.Store, choices chan<- choice) {
	defer close(s.released)
	if !rootInUse.TryLock() {
		s.Log.Printf("waiting for %s, which has yet to answer an earlier attempt", store.Root())
		rootInUse.Lock()
	}
	defer rootInUse.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	request := checkpoint.RequestFor(s.attempt.Brief, "")
	request.ReadsResume = func() bool { return resume.Asks(s.Work, s.Values, s.Session.Dir) }
	resolution, watcher, err := store.Begin(request)
	for _, note := range resolution.Notes() {
		s.Log.Printf("%s", note)
	}
	choices <- choice{resolution, watcher, err}
	if err != nil {
		return
	}
	watcher.Run(pollInterval, s.over, func(update checkpoint.Update) {
		for _, warning := range update.Warnings {
			s.Log.Printf("warning: %s", warning)
		}
		if update.HasNews() {
			s.Post(event.SavesPublished{Attempt: s.attempt.Number, Update: update})
		}
	})
}

// finish has the last poll made, for which nothing of the attempt may be alive.
func (s *saves) finish() {
	close(s.over)
	if s.watcher.Load() == nil {
		return
	}
	select {
	case <-s.released:
	case <-time.After(lastPollPatience):
	}
}
