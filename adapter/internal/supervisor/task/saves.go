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
	// finish makes the last poll, for which nothing of the attempt may be alive.
	finish func()
	// watcher is nil until the command starts.
	watcher atomic.Pointer[checkpoint.Watcher]
}

// resumption is what a program is told about the save to resume from.
type resumption struct {
	env, args []string
}

func newSaves(b *base) *saves {
	stopped := make(chan struct{})
	return &saves{base: b, stopped: stopped, stop: sync.OnceFunc(func() { close(stopped) }), finish: func() {}}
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
	resolution, watcher, err := s.resolve(store)
	if errors.Is(err, errStopped) {
		return resumption{}, recovery.Interruption(record.Interrupted, "%v", err)
	}
	for _, note := range resolution.Notes() {
		s.Log.Printf("%s", note)
	}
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
	s.watch(watcher)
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

var errStopped = errors.New("the attempt was stopped while its checkpoint was being chosen")

// resolve does not wait for a root that hangs once the attempt has been told to stop.
func (s *saves) resolve(store *checkpoint.Store) (checkpoint.Resolution, *checkpoint.Watcher, error) {
	var (
		resolution checkpoint.Resolution
		watcher    *checkpoint.Watcher
		err        error
	)
	request := checkpoint.RequestFor(s.attempt.Brief, "")
	request.ReadsResume = func() bool { return resume.Asks(s.Work, s.Values, s.Session.Dir) }
	done := make(chan struct{})
	go func() {
		defer close(done)
		resolution, watcher, err = store.Begin(request)
	}()
	select {
	case <-done:
		return resolution, watcher, err
	case <-s.stopped:
	case <-s.ctx.Done():
	}
	return checkpoint.Resolution{}, nil, errStopped
}

func (s *saves) watch(watcher *checkpoint.Watcher) {
	s.watcher.Store(watcher)
	last, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		watcher.Run(pollInterval, last, func(update checkpoint.Update) {
			for _, warning := range update.Warnings {
				s.Log.Printf("warning: %s", warning)
			}
			if update.HasNews() {
				s.Post(event.SavesPublished{Attempt: s.attempt.Number, Update: update})
			}
		})
	}()
	s.finish = func() {
		close(last)
		select {
		case <-done:
		case <-time.After(lastPollPatience):
		}
	}
}
