package coordinator

import (
	"time"

	"dispatch-slurm/launcher/checkpoint"
)

// saves does the coordinator's work on the checkpoint root, off its goroutine. Without a store it does nothing.
type saves struct {
	c       *coordinator
	store   *checkpoint.Store
	watcher *checkpoint.Watcher
	// stop is nil until the workers start.
	stop     chan struct{}
	finished bool
}

func (c *coordinator) openSaves() (s *saves, err error) {
	s = &saves{c: c}
	if c.Config.Checkpoint != nil {
		if s.store, err = checkpoint.Open(*c.Config.Checkpoint); err == nil {
			s.store.SetAuthor(c.Author)
		}
	}
	return s, err
}

// resolve blocks.
func (s *saves) resolve(request checkpoint.Request) (resolution checkpoint.Resolution, err error) {
	if s.store != nil {
		resolution, s.watcher, err = s.store.Begin(request)
	}
	return resolution, err
}

func (s *saves) watch() {
	if s.watcher == nil {
		return
	}
	s.stop = make(chan struct{})
	go func() {
		s.watcher.Run(min(time.Second, s.c.beat()), s.stop, func(update checkpoint.Update) { s.c.post(func() { s.record(update) }) })
		s.c.post(func() { s.finished = true })
	}()
}

// finish asks for the last poll, and returns the test for its end.
func (s *saves) finish() (done func() bool) {
	if s.stop != nil {
		close(s.stop)
	}
	return func() bool { return s.stop == nil || s.finished }
}

func (s *saves) record(update checkpoint.Update) {
	c := s.c
	for _, warning := range update.Warnings {
		c.Note("warning: " + warning)
	}
	if len(update.Published) > 0 {
		c.lastSave = time.Now()
	}
	if update.HasNews() {
		update.Record(&c.progress)
		c.report()
	}
}
