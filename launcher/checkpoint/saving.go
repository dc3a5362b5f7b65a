package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// stallTime is how long an incomplete save may stay as it is and still count as being written.
	stallTime = 30 * time.Second
	// settleTime is how long a save must stay as it is where its files cannot show that it is complete.
	settleTime = time.Second
	// firstLookPatience is how long a root that gives no answer may hold a signal up.
	firstLookPatience = 5 * time.Second
)

// AwaitSave returns when no save is being written, so that a signal which ends the program cannot tear one. It leaves
// the last moments of grace for that signal, and returns at once when ctx ends. If it has to wait, it gives note a line
// for the log. It may be called while another goroutine polls.
func (w *Watcher) AwaitSave(ctx context.Context, grace time.Duration, note func(string)) {
	patience := grace - min(grace/10, time.Second)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	writing, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		sightings := map[string]sighting{}
		for ctx.Err() == nil {
			s := w.beingWritten(sightings, time.Now())
			if s == nil {
				return
			}
			select {
			case writing <- s.path:
			default:
			}
			// A look opens every file.
			time.Sleep(100*time.Millisecond + time.Duration(len(s.files))*time.Millisecond)
		}
	}()
	select {
	case path := <-writing:
		note(fmt.Sprintf("%s is being written, so the save signal waits for it, for up to %v", path, patience.Round(time.Second)))
	case <-time.After(firstLookPatience):
		return
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// A sighting is what a save held at the last look, and since when.
type sighting struct {
	files []file
	since time.Time
}

// beingWritten returns a save that the program is in the middle of, or nil. It updates sightings. A save that cannot be
// read is not waited for.
func (w *Watcher) beingWritten(sightings map[string]sighting, now time.Time) *save {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.rootless && w.stillRootless(true) {
		return nil
	}
	st := w.store
	found, _ := st.find()
	for _, s := range found {
		entry := w.saves[s.name]
		if entry == nil {
			entry = &watched{stampedAt: now}
		}
		if entry.done || s.load() != nil || entry.known != nil && slices.Equal(s.files, entry.known) || st.findStep(s) != nil {
			continue
		}
		seen, again := sightings[s.name]
		switch {
		case !again:
			// The files' times come from other clocks, so what the polls have seen counts too.
			seen.since = slices.MaxFunc([]time.Time{s.newest(), entry.stampedAt}, time.Time.Compare)
			if seen.since.After(now) {
				seen.since = now
			}
		case !slices.Equal(s.files, seen.files):
			seen.since = now
		}
		sightings[s.name] = sighting{s.files, seen.since}
		v, err := st.judge(s, evidence{worldSize: w.worldSize, all: found, watched: entry.known, marked: entry.marked})
		switch still := now.Sub(seen.since); {
		case err != nil, v.ignored, errors.Is(v.flaw, errBareWeights):
		case v.flaw != nil && still < stallTime, v.flaw == nil && still < settleTime && st.mustSettle(s):
			return s
		}
	}
	return nil
}
