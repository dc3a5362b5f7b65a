package report

import (
	"cmp"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/progress"
)

// Kind says what a stretch of time went on.
type Kind string

// The kinds.
const (
	Queue Kind = "queue"
	Setup Kind = "setup" // all that holds nodes and is not work: setup, restarts and teardown
	// Startup is the program's own time before its first step, where it prints steps.
	Startup Kind = "startup"
	Work    Kind = "work"
	Lost    Kind = "lost" // work that no checkpoint kept
)

var kinds = []Kind{Queue, Setup, Startup, Work, Lost}

// Span is a stretch of a unit's life.
type Span struct {
	Kind    Kind      `json:"kind"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Attempt *int      `json:"attempt"`
}

func (s Span) seconds() float64 { return s.End.Sub(s.Start).Seconds() }

// timeline divides a unit's life. The time between a round's end and a retry is nobody's, and is left out.
func timeline(unit *status.Unit, rounds []*record.Round, checkpoints bool, now time.Time) []Span {
	spans := []Span{}
	var at time.Time
	printsSteps := slices.ContainsFunc(recovery.Attempts(unit.Jobs), func(a record.Attempt) bool { return a.Training != nil && !a.Training.Began.IsZero() })
	until := func(end time.Time, kind Kind, attempt *int) {
		if n := len(spans) - 1; n >= 0 && kind == Setup && spans[n].Kind == Setup && spans[n].End.Equal(at) && end.After(at) {
			spans[n].End, at = end, end
		} else if end.After(at) {
			spans, at = append(spans, Span{kind, at, end, attempt}), end
		}
	}
	enter := func(round int) {
		if round >= 1 && round <= len(rounds) && rounds[round-1].Created.After(at) {
			at = rounds[round-1].Created
		}
	}
	for i, job := range unit.Jobs {
		if !job.Worked {
			continue
		}
		if enter(job.Turn.Round); at.IsZero() {
			at = job.Start
		}
		until(job.Start, Queue, nil)
		end := job.Updated
		if job.Ending != nil && job.Ending.Time.After(end) {
			end = job.Ending.Time
		} else if job.Ending == nil && unit.State == status.Running && i == len(unit.Jobs)-1 {
			end = now
		}
		for n, attempt := range job.Attempts {
			stop := end
			if attempt.Ending != nil && !attempt.Ending.Time.IsZero() {
				stop = attempt.Ending.Time
			}
			until(attempt.Start, Setup, nil)
			until(attempt.Progress.Started, Setup, nil)
			until(startupEnd(&attempt, printsSteps, stop), Startup, &attempt.Number)
			later := slices.Clone(job.Attempts[n+1:])
			for _, job := range unit.Jobs[i+1:] {
				later = append(later, job.Attempts...)
			}
			if kept := keptUntil(&attempt, later, checkpoints, stop); kept.Before(stop) {
				until(kept, Work, &attempt.Number)
				until(stop, Lost, &attempt.Number)
			}
			until(stop, Work, &attempt.Number)
		}
		until(end, Setup, nil)
	}
	if enter(unit.Round); unit.State == status.Pending && !at.IsZero() {
		until(now, Queue, nil)
	}
	return spans
}

// startupEnd returns when an attempt began to train, or zero if that is not known. printsSteps says that one of the
// unit's attempts has printed steps, so that one which has printed none has not got that far.
func startupEnd(attempt *record.Attempt, printsSteps bool, stop time.Time) time.Time {
	var training progress.Status
	if attempt.Training != nil {
		training = *attempt.Training
	}
	end := cmp.Or(training.Began, training.Advanced, stop)
	// A program that prints seldom may have trained, and saved, without a word.
	worked := len(attempt.Progress.Published) > 0 || attempt.Ending != nil && attempt.Ending.Reason == record.Succeeded
	switch {
	case training.Began.IsZero() && (worked || !printsSteps):
		return time.Time{}
	case end.After(stop):
		return stop // the step was timed by another node's clock
	}
	return end
}

// keptUntil returns the moment up to which an attempt's work has counted.
func keptUntil(attempt *record.Attempt, later []record.Attempt, checkpoints bool, stop time.Time) time.Time {
	if attempt.Ending == nil || attempt.Ending.Reason == record.Succeeded {
		return stop
	}
	if !checkpoints {
		// A program that is given further Slurm jobs resumes itself.
		handedOver := []record.Reason{record.TimeLimit, record.Preempted}
		if reason := attempt.Ending.Reason; reason == record.Unfinished || len(later) > 0 && slices.Contains(handedOver, reason) {
			return stop
		}
		return time.Time{}
	}
	var kept time.Time
	for _, save := range attempt.Progress.Published {
		if attempt.Ending.Reason != record.Diverged || attempt.Training == nil || !recovery.IsAfterLastFinite(save, attempt.Training) {
			kept = save.Time
		}
	}
	// Where the next attempt began is the last word: a save may have gone unrecorded, or failed to load.
	first := true
	for _, next := range later {
		if next.Progress.Started.IsZero() {
			continue
		}
		var from time.Time
		if next.Progress.ResumedFrom != nil {
			from = next.Progress.ResumedFrom.Time
		}
		if first || from.Before(kept) {
			kept, first = from, false
		}
	}
	if intact, anyTorn := lastIntactSave(append([]record.Attempt{*attempt}, later...)); anyTorn && intact.Before(kept) {
		return intact
	}
	return kept
}

// Totals are seconds by kind.
type Totals struct {
	Seconds map[Kind]float64 `json:"seconds"`
	// Productive is work's share of the time in allocations, from 0 to 1.
	Productive *float64 `json:"productive"`
}

func totalsOf(spans []Span) Totals {
	t := Totals{Seconds: map[Kind]float64{Queue: 0, Setup: 0, Startup: 0, Work: 0, Lost: 0}}
	for _, span := range spans {
		t.Seconds[span.Kind] += span.seconds()
	}
	if held := t.held(); held > 0 {
		t.Productive = new(t.Seconds[Work] / held)
	}
	return t
}

func (t Totals) held() float64 {
	return t.Seconds[Setup] + t.Seconds[Startup] + t.Seconds[Work] + t.Seconds[Lost]
}
