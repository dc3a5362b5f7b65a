// Package report says where a run's time went, what it used of what it asked for, and what to ask for next time.
package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/cli/results"
	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/launcher/progress"
)

// Report covers one run. In JSON, what is not known is null.
type Report struct {
	Version int          `json:"version"`
	Run     string       `json:"run"`
	State   status.State `json:"state"`
	Time    time.Time    `json:"time"`
	Stages  []*Stage     `json:"stages"`
	// Warnings name what could not be read.
	Warnings []string `json:"warnings"`
}

// Stage covers the units that share one script. Its totals are their sums.
type Stage struct {
	Name string `json:"name"`
	Totals
	Resources []Suggestion `json:"resources"`
	// Shown is the id of the unit that used most memory. Only its measures have series, and Notes are about it.
	Shown string   `json:"shown"`
	Notes []string `json:"notes"`
	// Best is nil unless the stage is a sweep that has printed a loss.
	Best  *Best   `json:"best"`
	Units []*Unit `json:"units"`

	shown *Unit
}

// Unit covers one stage at one sweep point.
type Unit struct {
	ID    string       `json:"id"`
	Index int          `json:"index"`
	State status.State `json:"state"`
	Totals
	Timeline []Span                    `json:"timeline"`
	Usage    *Usage                    `json:"usage"`
	Roles    []*Role                   `json:"roles,omitempty"`
	Metrics  map[string]results.Metric `json:"metrics"`

	pointName string
	reason    record.Reason
	attempts  []record.Attempt
	series    *progress.Series
}

// Make reads the usage of a run's units, and works out the report.
func Make(run *status.Run, now time.Time) *Report {
	r := &Report{Version: 1, Run: run.ID, State: run.State, Time: now, Warnings: append([]string{}, run.Warnings...)}
	for _, planned := range run.Record.Stages {
		stage, asked := &Stage{Name: planned.Name}, askedOf(planned.Options)
		var spans []Span
		for _, unit := range run.Units {
			if unit.Stage == planned.Name {
				u := r.unit(run, unit, asked, planned.Recovery.Checkpoints)
				stage.add(u)
				spans = append(spans, u.Timeline...)
			}
		}
		if stage.shown != nil {
			stage.Totals, stage.Resources = totalsOf(spans), suggest(asked, stage.Units)
			stage.Shown, stage.Notes = stage.shown.ID, remarks(stage.shown, planned.Recovery.Checkpoints)
			stage.Best = stage.best()
			r.Stages = append(r.Stages, stage)
		}
	}
	return r
}

func (r *Report) unit(run *status.Run, unit *status.Unit, asked asked, checkpoints bool) *Unit {
	u := &Unit{
		ID: unit.ID, Index: unit.Index, State: unit.State, Timeline: timeline(unit, run.Rounds, checkpoints, r.Time),
		pointName: statusview.PointName(unit), attempts: recovery.Attempts(unit.Jobs),
	}
	u.Roles = rolesOf(unit, r.Time)
	if u.Totals = totalsOf(u.Timeline); unit.Reason != nil {
		u.reason = *unit.Reason
	}
	if err := u.readCurves(run.Record.UnitDir(unit.Key()), len(run.Units)); err != nil {
		r.Warnings = append(r.Warnings, strings.Split(err.Error(), "\n")...)
	}
	files, faults := readUsage(run.Record, unit.Key(), u.attempts)
	if u.Usage, r.Warnings = usageOf(files), append(r.Warnings, faults...); u.Usage == nil {
		return u
	}
	if u.Usage.Memory != nil && asked.memory > 0 {
		u.Usage.Memory.Asked = &asked.memory
	}
	if u.Usage.CPU != nil && asked.cpus > 0 {
		u.Usage.CPU.Asked = &asked.cpus
	}
	return u
}

// add keeps the series of one unit only, since a sweep may have thousands.
func (s *Stage) add(unit *Unit) {
	s.Units = append(s.Units, unit)
	if s.shown == nil || heavier(unit, s.shown) < 0 {
		unit, s.shown = s.shown, unit
	}
	if unit != nil && unit.Usage != nil {
		for _, line := range unit.Usage.lines() {
			line.Series = nil
		}
	}
}

// heavier orders units by their peak of memory and then by their time, the largest first.
func heavier(a, b *Unit) int {
	return cmp.Or(cmp.Compare(b.peak(), a.peak()), cmp.Compare(b.held(), a.held()))
}

func (u *Unit) peak() float64 {
	if u.Usage == nil || u.Usage.Memory == nil {
		return 0
	}
	return u.Usage.Memory.Peak
}

// heaviest returns at most n of the stage's units, in the order of their indexes.
func (s *Stage) heaviest(n int) []*Unit {
	units := slices.SortedStableFunc(slices.Values(s.Units), heavier)[:min(n, len(s.Units))]
	slices.SortFunc(units, func(a, b *Unit) int { return a.Index - b.Index })
	return units
}
