// Package stream carries a program's output in bounded memory, and so that a full or hanging disk costs
// lines of log and never the program.
package stream

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// spoolSize is how much may wait, beside as much that is being written.
	spoolSize = 512 << 10
	// pieceSize is the most that one write carries, so that a slow disk is not taken for one that hangs.
	pieceSize = 64 << 10
)

// Spool writes in the background. A slow destination slows its writers down, and gets every byte. One that has
// stalled or failed loses bytes, and is told how many when it works again.
type Spool struct {
	to               io.Writer
	patience, gather time.Duration

	mu             sync.Mutex
	pending, spare []byte
	queued, done   int64         // bytes that have been accepted, and those of them whose write has ended
	began          time.Time     // when the write in progress did; zero if there is none
	progress       chan struct{} // closed when that write ends
	gathering      *time.Timer   // begins the next write
	wrote          time.Time     // when the last one ended
	unreported     int
	err            error
}

// NewSpool returns a Spool that takes a write of more than patience for a stall. It leaves about gather between
// two small writes, each of which costs a wake-up, and a message to srun or to a file server.
func NewSpool(to io.Writer, patience, gather time.Duration) *Spool {
	return &Spool{to: to, patience: patience, gather: gather}
}

// Write waits for room unless the destination has stalled. It never fails, and p is kept or lost as a whole.
func (s *Spool) Write(p []byte) (int, error) { return s.write(p, true) }

// Impatient returns a writer to the same Spool that never waits. It has some room of its own for when other
// writers have filled the Spool, and loses what does not fit there.
func (s *Spool) Impatient() io.Writer { return impatient{s} }

type impatient struct{ spool *Spool }

func (i impatient) Write(p []byte) (int, error) { return i.spool.write(p, false) }

func (s *Spool) write(p []byte, patient bool) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := spoolSize
	if !patient {
		room += pieceSize
	}
	for len(s.pending) > 0 && len(s.pending)+len(p) > room {
		if s.begin(); !patient || !s.wait() {
			s.unreported += len(p)
			return len(p), nil
		}
	}
	s.pending, s.queued = append(s.pending, p...), s.queued+int64(len(p))
	s.schedule()
	return len(p), nil
}

// schedule leaves what must wait to a later Write if it can: a timer that fires costs Go's runtime a dozen wake-ups.
func (s *Spool) schedule() {
	switch {
	case !s.began.IsZero() || len(s.pending) == 0:
	case len(s.pending) >= pieceSize || time.Since(s.wrote) >= s.gather:
		s.begin()
	case s.gathering == nil:
		s.gathering = time.AfterFunc(s.gather+s.gather/2, func() {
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
		for rest := batch; len(rest) > 0; {
			piece := firstPiece(rest)
			rest = rest[len(piece):]
			s.mu.Unlock()
			n, err := s.to.Write(piece)
			lost += len(piece) - n
			if err == nil && lost > 0 && len(rest) == 0 {
				if _, err = fmt.Fprintf(s.to, "\ndispatch: %d bytes of output could not be written\n", lost); err == nil {
					lost = 0
				}
			}
			s.mu.Lock()
			if err != nil {
				s.err = err
			}
			s.done += int64(len(piece))
			close(s.progress)
			s.began, s.progress = time.Now(), make(chan struct{})
		}
		s.spare, s.unreported = batch, s.unreported+lost
	}
	s.began, s.wrote = time.Time{}, time.Now()
}

// firstPiece ends a piece with a line where it can, since others may be writing to the same file.
func firstPiece(text []byte) []byte {
	if len(text) <= pieceSize {
		return text
	}
	if end := bytes.LastIndexByte(text[:pieceSize], '\n'); end >= 0 {
		return text[:end+1]
	}
	return text[:pieceSize]
}

// Flush waits until what came before the call is written, or the destination stalls.
func (s *Spool) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begin()
	for goal := s.queued; s.done < goal && s.wait(); {
	}
}

// Err returns why bytes were last lost or held up for too long, or nil if none ever were.
func (s *Spool) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
