// Package output carries what workers print to their logs and to the job's output, in bounded memory,
// and so that a full or hanging disk costs lines of log and never the training.
package output

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	spoolSize = 512 << 10
	// gatherTime is the least time between two small writes. Each costs a wake-up here, and a message to srun
	// or to a file server.
	gatherTime = 250 * time.Millisecond
)

// Spool writes in the background. A slow destination slows its writers down; one that has stalled or
// failed loses bytes, and is told how many when it works again.
type Spool struct {
	to       io.Writer
	patience time.Duration

	mu             sync.Mutex
	pending, spare []byte
	began          time.Time     // when the write in progress did; zero if there is none
	progress       chan struct{} // closed when that write ends
	gathering      *time.Timer   // begins the next write
	wrote          time.Time     // when the last one ended
	unreported     int
	err            error
}

// NewSpool returns a Spool that takes a write of more than patience for a stall.
func NewSpool(to io.Writer, patience time.Duration) *Spool {
	return &Spool{to: to, patience: patience}
}

// Write never fails, and never splits p.
func (s *Spool) Write(p []byte) (int, error) { return s.write(p, true) }

func (s *Spool) write(p []byte, patient bool) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admit(len(p), patient) {
		s.pending = append(s.pending, p...)
		s.schedule()
	}
	return len(p), nil
}

// trade is Write without a copy, for spoolSize bytes from a Spool's only writer. It keeps full, which stays
// unchanged until the next write, and returns another buffer of that size.
func (s *Spool) trade(full []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admit(len(full), true) {
		return full
	}
	empty := s.pending
	s.pending = full
	s.schedule()
	return slices.Grow(empty, spoolSize)[:spoolSize]
}

// admit waits for room for n bytes, or counts them as lost.
func (s *Spool) admit(n int, patient bool) bool {
	for len(s.pending) > 0 && len(s.pending)+n > spoolSize {
		if s.begin(); !patient || !s.wait() {
			s.unreported += n
			return false
		}
	}
	return true
}

// schedule leaves what must wait to a later Write if it can: a timer that fires costs Go's runtime a dozen wake-ups.
func (s *Spool) schedule() {
	switch {
	case !s.began.IsZero() || len(s.pending) == 0:
	case len(s.pending) >= spoolSize/8 || time.Since(s.wrote) >= gatherTime:
		s.begin()
	case s.gathering == nil:
		s.gathering = time.AfterFunc(gatherTime+gatherTime/2, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.begin()
		})
	}
}

func (s *Spool) begin() {
	if s.gathering != nil {
		s.gathering.Stop()
		s.gathering = nil
	}
	if s.began.IsZero() && len(s.pending) > 0 {
		s.began, s.progress = time.Now(), make(chan struct{})
		go s.drain()
	}
}

// wait reports whether the write in progress ended before it counted as a stall.
func (s *Spool) wait() bool {
	progress, left := s.progress, s.patience-time.Since(s.began)
	if left > 0 {
		s.mu.Unlock()
		timer := time.NewTimer(left)
		select {
		case <-progress:
		case <-timer.C:
		}
		timer.Stop()
		s.mu.Lock()
	}
	if s.progress != progress {
		return true
	}
	s.err = fmt.Errorf("a write has taken more than %v", s.patience)
	return false
}

func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) > 0 {
		batch, lost := s.pending, s.unreported
		s.pending, s.unreported = s.spare[:0], 0
		s.mu.Unlock()
		n, err := s.to.Write(batch)
		if lost += len(batch) - n; err == nil && lost > 0 {
			if _, err = fmt.Fprintf(s.to, "\nlaunch: %d bytes of output could not be written\n", lost); err == nil {
				lost = 0
			}
		}
		s.mu.Lock()
		if err != nil {
			s.err = err
		}
		close(s.progress)
		s.spare, s.unreported = batch, s.unreported+lost
		s.began, s.progress = time.Now(), make(chan struct{})
	}
	s.began, s.wrote = time.Time{}, time.Now()
}

// Flush waits until everything is written, or the destination stalls.
func (s *Spool) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.begin(); !s.began.IsZero() && s.wait(); {
	}
}

// Err returns why bytes were last lost, or nil if none ever were.
func (s *Spool) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Impatient returns a writer to the same Spool that loses bytes rather than wait for room.
func (s *Spool) Impatient() io.Writer { return impatient{s} }

type impatient struct{ spool *Spool }

func (i impatient) Write(p []byte) (int, error) { return i.spool.write(p, false) }
