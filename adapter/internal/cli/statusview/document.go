package statusview

import (
	"time"

	"dispatch-slurm/adapter/internal/run/status"
)

// Document is what status --json prints: the runs' states, with the figures that the text shows.
type Document struct {
	Version int       `json:"version"`
	Runs    []runJSON `json:"runs"`
}

type runJSON struct {
	*status.Run
	givenJSON
	Units []unitJSON `json:"units"`
}

type unitJSON struct {
	*status.Unit
	Progress       *status.Progress `json:"progress"`
	PendingReason  *string          `json:"pendingReason"`
	PendingMessage *string          `json:"pendingMessage"`
	EstimatedStart *time.Time       `json:"estimatedStart"`
	SecondsUsed    float64          `json:"secondsUsed"`
	SecondsLeft    *float64         `json:"secondsLeft"`
	Checkpoint     *checkpointJSON  `json:"checkpoint"`
	LastOutput     *time.Time       `json:"lastOutput"`
}

type checkpointJSON struct {
	Path string    `json:"path"`
	Step *int64    `json:"step"`
	Time time.Time `json:"time"`
}

// NewDocument describes runs as they are now.
func NewDocument(runs []*status.Run, now time.Time) Document {
	document := Document{Version: 1, Runs: make([]runJSON, len(runs))}
	for i, run := range runs {
		units := make([]unitJSON, len(run.Units))
		for n, unit := range run.Units {
			units[n] = describe(unit, now)
		}
		document.Runs[i] = runJSON{run, givenTo(run), units}
	}
	return document
}

func describe(unit *status.Unit, now time.Time) unitJSON {
	f := figuresOf([]*status.Unit{unit}, now)
	u := unitJSON{Unit: unit, Progress: unit.Progress(), SecondsUsed: f.used.Round(time.Millisecond).Seconds()}
	if job := unit.PendingJob(); job != nil {
		u.PendingMessage, u.EstimatedStart = new(waitingWords(job)), estimate(job, now)
		if job.Reason != "" {
			u.PendingReason = &job.Reason
		}
	}
	if !f.limit.IsZero() {
		u.SecondsLeft = new(max(f.limit.Sub(now), 0).Round(time.Second).Seconds())
	}
	if save := f.checkpoint; save != nil {
		if u.Checkpoint = (&checkpointJSON{Path: save.Path, Time: save.Time}); save.Step >= 0 {
			u.Checkpoint.Step = &save.Step
		}
	}
	if !f.output.IsZero() {
		u.LastOutput = &f.output
	}
	return u
}
