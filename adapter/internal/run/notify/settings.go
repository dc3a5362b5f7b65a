// Package notify delivers a run's events by command, URL and Slurm's mail, and sees to it that each is delivered once.
// Package tell words them. A run with the key notify has these files:
//
//	notify/settings.json        the key, less its URL
//	notify/url                  the URL as it was written, with its placeholders
//	notify/EVENT-N/             the claim of whoever sends that message
//	notify/EVENT-N.failed.json  why it did not arrive
package notify

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
)

// Event is what a message is about.
type Event string

// The events. More may be added.
const (
	Started   Event = "started"
	Restarted Event = "restarted"
	Stalled   Event = "stalled"
	Succeeded Event = "succeeded"
	Failed    Event = "failed"
	Cancelled Event = "cancelled"
	// Test is what dispatch doctor sends.
	Test Event = "test"
	// Ended stands for whichever of succeeded, failed and cancelled the whole run turns out to be.
	Ended Event = "ended"
)

// Events are those that notify.events may list, and DefaultEvents those that it stands for when it is left out.
var (
	Events        = []Event{Started, Restarted, Stalled, Succeeded, Failed, Cancelled}
	DefaultEvents = []Event{Succeeded, Failed, Stalled}
)

// Folder is where, within a run's folder, this package keeps its files.
const Folder = "notify"

const settingsFile, urlFile = "settings.json", "url"

// Settings is a run's key notify. A nil *Settings wants nothing.
type Settings struct {
	record.Versioned
	plan.Notify
}

// Save stores the key in a run's folder, in place of what was there. Nil stands for no key.
func Save(runDir string, key *plan.Notify) error {
	dir := filepath.Join(runDir, Folder)
	if key == nil {
		return errors.Join(record.Remove(filepath.Join(dir, settingsFile)), record.Remove(filepath.Join(dir, urlFile)))
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := record.Replace(filepath.Join(dir, urlFile), []byte(key.URL)); err != nil {
		return err
	}
	return record.Write(filepath.Join(dir, settingsFile), &Settings{Notify: *key})
}

// Load returns what Save has stored, or nil.
func Load(runDir string) (*Settings, error) {
	dir := filepath.Join(runDir, Folder)
	if names, err := record.Names(dir); !slices.Contains(names, settingsFile) {
		return nil, err
	}
	var s Settings
	if err := record.Read(filepath.Join(dir, settingsFile), &s); err != nil {
		return nil, err
	}
	url, err := os.ReadFile(filepath.Join(dir, urlFile))
	if err != nil {
		return nil, err
	}
	s.URL = string(url)
	return &s, nil
}

// Wants reports whether the user has asked to hear of the event.
func (s *Settings) Wants(event Event) bool {
	if event == Ended {
		return s.Wants(Succeeded) || s.Wants(Failed) || s.Wants(Cancelled)
	}
	return s != nil && slices.Contains(s.Events, string(event))
}

// Outcome returns the event for a unit that has ended for a reason, or "" if it was skipped or is only paused.
func Outcome(reason record.Reason) Event {
	switch reason {
	case record.Succeeded:
		return Succeeded
	case record.Cancelled:
		return Cancelled
	case record.Skipped, record.Paused:
		return ""
	}
	return Failed
}

// OneUnit reports whether the run has neither a sweep nor several stages.
func OneUnit(run *record.Run) bool { return len(run.Stages) == 1 && len(run.Stages[0].Sweep) == 0 }
