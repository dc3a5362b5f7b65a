package status

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// inspection works out the units of one run, each once.
type inspection struct {
	view    *View
	run     *record.Run
	rounds  []*record.Round
	changes record.Changes
	// latest maps a unit to its submission in the latest round that has one.
	latest   map[record.Key]placed
	units    map[record.Key]*Unit
	verdicts map[string]Verdict // of the stages whose points all need the same units
	seen     map[*record.Round]map[string]slurm.Job
	slurmErr error
}

type placed struct {
	round      *record.Round
	submission *record.Submission
	// earlier is the unit's place in the round before, if it had one.
	earlier *placed
}

func (v *View) inspection(run *record.Run) (*inspection, error) {
	rounds, err := run.Rounds()
	if err != nil {
		return nil, err
	}
	in := &inspection{
		view: v, run: run, rounds: rounds, latest: map[record.Key]placed{}, units: map[record.Key]*Unit{},
		verdicts: map[string]Verdict{}, seen: map[*record.Round]map[string]slurm.Job{},
	}
	if in.changes, err = run.Changes(); err != nil {
		return nil, err
	}
	for _, round := range rounds {
		for i := range round.Submissions {
			submission := &round.Submissions[i]
			for _, index := range slurm.ParseRanges(submission.Indexes) {
				key, place := record.Key{Stage: submission.Stage, Index: index}, placed{round: round, submission: submission}
				if earlier, ok := in.latest[key]; ok {
					place.earlier = &earlier
				}
				in.latest[key] = place
			}
		}
	}
	return in, nil
}

func (in *inspection) queue(round *record.Round) *queue {
	q := in.view.queue(round.Cluster)
	if q.err != nil {
		in.slurmErr = q.err
	}
	return q
}

// close keeps the endings that Slurm reported. Failing to is no reason to withhold the answer.
func (in *inspection) close() {
	for round, jobs := range in.seen {
		_ = in.run.Observe(round, jobs)
	}
}

// Run works out the state of the selected units, and of the run as far as they go. It has no units if
// the selection matches none, or if its records are damaged.
func (v *View) Run(run *record.Run, selection record.Selection) *Run {
	in, err := v.inspection(run)
	if err != nil {
		return damaged(run.Dir, err)
	}
	defer in.close()
	result := &Run{ID: run.ID, Name: run.Name, Dir: run.Dir, Created: &run.Created, Units: []*Unit{}, Record: run, Rounds: in.rounds, Changes: in.changes}
	for key := range run.Picked(selection) {
		result.Units = append(result.Units, in.unit(key))
	}
	if len(result.Units) > 0 {
		result.Summarize()
	}
	// What is left of a run that has been cleaned away looks like one that is being submitted.
	if result.State != Succeeded && removed(run) {
		result = damaged(run.Dir, errors.New("its records have been removed, as by 'dispatch clean'"))
		result.Done = true
		return result
	}
	if result.SlurmError = in.slurmErr; in.slurmErr != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("this is what the records last said: %v", in.slurmErr))
	}
	result.Warnings = append(result.Warnings, notify.Warnings(run.Dir)...)
	if !result.Done && run.Home().Full() {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the disk under %s is full, so records and logs are behind; free some space", run.Home()))
	}
	return result
}

// Unit works out the state of one unit.
func (v *View) Unit(run *record.Run, key record.Key) (*Unit, error) {
	result := v.Run(run, record.Selection{Stage: &key.Stage, Index: &key.Index})
	if len(result.Units) == 0 {
		return nil, fmt.Errorf("cannot find unit %s of %s: %s", key, run.ID, result.Message)
	}
	return result.Units[0], result.SlurmError
}

// All works out the state of every run in the home, oldest first. A damaged run is among them, as unknown.
func (v *View) All(home record.Home) ([]*Run, error) {
	runs, err := each(home, func(dir string, run *record.Run, err error) *Run {
		if err != nil {
			return damaged(dir, err)
		}
		return v.Run(run, record.Selection{})
	})
	slices.SortFunc(runs, func(a, b *Run) int {
		return cmp.Or(a.Created, &time.Time{}).Compare(*cmp.Or(b.Created, &time.Time{}))
	})
	return runs, err
}

// each visits the home's runs, several at a time since each read may be a trip to a file server, and
// returns the results that are not nil.
func each[T any](home record.Home, visit func(dir string, run *record.Run, err error) *T) ([]*T, error) {
	names, err := record.Names(home.Path("runs"))
	if err != nil {
		return nil, fmt.Errorf("cannot list runs: %w", err)
	}
	results := make([]*T, len(names))
	var readers errgroup.Group
	readers.SetLimit(8)
	for i, name := range names {
		readers.Go(func() error {
			dir := home.Path("runs", name)
			if run, err := record.OpenRun(dir); !noRun(err) {
				results[i] = visit(dir, run, err)
			}
			return nil
		})
	}
	_ = readers.Wait()
	return slices.DeleteFunc(results, func(result *T) bool { return result == nil }), nil
}

// noRun reports that OpenRun met no run at all: a folder without a record, or a stray file.
func noRun(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

func removed(run *record.Run) bool {
	if _, err := os.Stat(filepath.Join(run.Dir, "run.json")); !noRun(err) {
		return false
	}
	_, err := record.OpenRun(run.Dir)
	return noRun(err)
}

func damaged(dir string, err error) *Run {
	id := filepath.Base(dir)
	return &Run{ID: id, Name: id, Dir: dir, Units: []*Unit{}, Outcome: Outcome{State: Unknown, Message: err.Error(), Warnings: []string{err.Error()}}}
}
