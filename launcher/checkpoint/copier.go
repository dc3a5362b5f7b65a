package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"
)

// A copier makes an attempt's backups on a goroutine of its own, one at a time. A nil copier does nothing.
type copier struct {
	// wanted holds the name of the save that is to be copied next. Only the latest is of use.
	wanted chan string
	cancel context.CancelFunc
	done   chan struct{}
	closed bool

	mutex    sync.Mutex
	failures []error
}

// lastCopyPatience is how long a copy may hold up the end of an attempt. The next attempt makes it again.
const lastCopyPatience = 2 * time.Second

func (st *Store) startCopier() *copier {
	ctx, cancel := context.WithCancel(context.Background())
	c := &copier{wanted: make(chan string, 1), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		overtaken := 0
		for name := range c.wanted {
			if ctx.Err() != nil {
				return
			}
			err := st.backUp(ctx, name)
			if !errors.Is(err, errChanged) {
				overtaken = 0
			} else if overtaken++; overtaken < 2 {
				continue // once is chance
			}
			if err != nil && ctx.Err() == nil {
				c.mutex.Lock()
				c.failures = append(c.failures, fmt.Errorf("cannot back up %s: %w", filepath.Join(st.config.Root, name), err))
				c.mutex.Unlock()
			}
		}
	}()
	return c
}

// want asks for a copy of a save that has been published, and never blocks.
func (c *copier) want(name string) {
	if c == nil || c.closed {
		return
	}
	select {
	case <-c.wanted:
	default:
	}
	c.wanted <- name
}

// finish gives the copy that is under way a moment, and then gives it up.
func (c *copier) finish() {
	if c == nil || c.closed {
		return
	}
	c.closed = true
	close(c.wanted)
	defer c.cancel()
	select {
	case <-c.done:
	case <-time.After(lastCopyPatience):
	}
}

// takeFailures returns why copies have failed since the last call.
func (c *copier) takeFailures() (failures []error) {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	failures, c.failures = c.failures, nil
	return failures
}
