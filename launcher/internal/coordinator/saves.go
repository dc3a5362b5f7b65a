package coordinator

import (
	"context"
	"time"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/internal/wire"
)

// saves does the coordinator's work on the checkpoint root, off its goroutine. Without a store it does nothing.
type saves struct {
	c       *coordinator
	store   *checkpoint.Store
	watcher *checkpoint.Watcher
	// stop is nil until the workers start.
	stop     chan struct{}
	finished bool
	// giveUpWaiting ends the wait of askForSave, if there is one.
	giveUpWaiting func()
}

func (c *coordinator) openSaves() (s *saves, err error) {
	s = &saves{c: c, giveUpWaiting: func() {}}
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

// askForSave begins the grace. The workers get the save signal when they are not in the middle of a save, which it
// would tear in a program that has no handler. The scheduler's own signal cannot be held back.
func (c *coordinator) askForSave(stop wire.Stop, grace time.Duration) {
	c.enter(saving, grace)
	if stop.Expect || c.saves.stop == nil {
		c.broadcast(wire.Down{Stop: &stop})
		return
	}
	c.broadcast(wire.Down{Stop: &wire.Stop{Later: true}})
	ctx, cancel := context.WithCancel(context.Background())
	c.saves.giveUpWaiting = cancel
	go func(watcher *checkpoint.Watcher) {
		watcher.AwaitSave(ctx, grace, func(note string) { c.post(func() { c.Note(note) }) })
		c.post(func() {
			if c.phase == saving {
				c.broadcast(wire.Down{Stop: &stop})
			}
		})
	}(c.saves.watcher)
}

// finish asks for the last poll, and returns the test for its end.
func (s *saves) finish() (done func() bool) {
	s.giveUpWaiting()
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
