package stream

import (
	"slices"
	"sync"

	"dispatch-slurm/launcher/internal/lines"
)

const tailSize = 64 << 10

// Tail keeps the last 64 KiB or more of what is written to it. The zero value is ready, and safe for
// concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) >= tailSize {
		t.text = t.text[:0]
	} else if len(t.text) > 2*tailSize {
		t.text = t.text[:copy(t.text, t.text[len(t.text)-tailSize:])]
	}
	t.text = append(t.text, p[max(len(p)-tailSize, 0):]...)
	return len(p), nil
}

// Bytes returns a copy of what is kept.
func (t *Tail) Bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.text)
}

// Lines returns the last n lines that are not blank, fit for a message: each as a terminal would show it after
// its carriage returns, without control characters, and at most 500 bytes of it.
func (t *Tail) Lines(n int) []string { return lines.Last(t.Bytes(), n) }
