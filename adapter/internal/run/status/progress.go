package status

import (
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/launcher/progress"
)

// Progress is how far a unit's training has come, by what it has printed. A value that is not finite is null.
type Progress struct {
	Step           *int64              `json:"step"`
	TotalSteps     *int64              `json:"totalSteps"`
	StepsPerSecond *float64            `json:"stepsPerSecond"`
	Metrics        map[string]*float64 `json:"metrics"`
}

// Training returns nil if the unit has printed no step and no metric.
func (u *Unit) Training() *progress.Status { return recovery.LastTraining(recovery.Attempts(u.Jobs)) }

// Progress is Training as JSON shows it.
func (u *Unit) Progress() *Progress {
	training := u.Training()
	if training == nil {
		return nil
	}
	p := &Progress{Step: training.Step, TotalSteps: optional(training.Total), StepsPerSecond: optional(training.Rate), Metrics: map[string]*float64{}}
	for name, value := range training.Metrics {
		p.Metrics[name] = value.OrNil()
	}
	return p
}

// warnOfTraining adds the warnings about a loss that stays NaN and a rate that stays low.
func (u *Unit) warnOfTraining() {
	attempts := recovery.Attempts(u.Jobs)
	training := recovery.LastTraining(attempts)
	for _, attempt := range attempts {
		switch {
		case training == nil || attempt.Training != training:
		case training.Diverged != nil && (attempt.Ending == nil || attempt.Ending.Reason != record.Diverged):
			u.Warnings = append(u.Warnings, recovery.NaNWarning(training))
		case training.Slow != nil && attempt.Ending == nil && u.State == Running:
			u.Warnings = append(u.Warnings, recovery.SlowWarning(training))
		}
	}
}
