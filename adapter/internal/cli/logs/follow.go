package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

const filePause = 200 * time.Millisecond

// Reader prints the output of a run.
type Reader struct {
	run    *record.Run
	filter Filter
	keys   []record.Key
	jobs   map[record.Key][]record.Job
	// first holds the files that Slurm was told to open, and opened those that exist. They have what a
	// job wrote before it recorded anything, or before it turned to a file of the user's.
	first  map[record.Key]string
	opened map[record.Key]bool
	// damage is why some records could not be read.
	damage error
	// replaced holds, for each job's stretch that has been looked at, whether its file has lost it.
	replaced map[record.Output]bool
}

// Open reads the records that say where the selected output is.
func Open(run *record.Run, filter Filter) *Reader {
	r := newReader(run, filter)
	if round, err := run.Round(1); err == nil && filter.whole() {
		for _, submission := range round.Submissions {
			for _, index := range slurm.ParseRanges(submission.Indexes) {
				if key := (record.Key{Stage: submission.Stage, Index: index}); run.Picks(filter.Selection, key) && run.Stage(key.Stage) != nil {
					r.first[key] = run.DefaultOutput(submission, index)
				}
			}
		}
	}
	for key := range run.Picked(filter.Selection) {
		r.keys = append(r.keys, key)
		r.load(key)
	}
	return r
}

// OpenUnit is Open for a unit whose records have been read, at a cost that does not grow with its sweep.
func OpenUnit(run *status.Run, unit *status.Unit, filter Filter) *Reader {
	r, key := newReader(run.Record, filter), unit.Key()
	r.keys, r.jobs[key], r.damage = []record.Key{key}, unit.Jobs, unit.Damage
	if filter.whole() && len(run.Rounds) > 0 {
		if submission := run.Rounds[0].Submission(key); submission != nil {
			r.first[key] = run.Record.DefaultOutput(*submission, key.Index)
			r.findFirst(key)
		}
	}
	return r
}

func newReader(run *record.Run, filter Filter) *Reader {
	return &Reader{
		run: run, filter: filter, jobs: map[record.Key][]record.Job{}, first: map[record.Key]string{}, opened: map[record.Key]bool{},
		replaced: map[record.Output]bool{},
	}
}

func (r *Reader) findFirst(key record.Key) {
	if path := r.first[key]; path != "" && !r.opened[key] {
		// Supervisors record a path without symbolic links.
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			r.first[key], r.opened[key] = resolved, true
		}
	}
}

func (r *Reader) load(key record.Key) {
	r.findFirst(key)
	if jobs, err := r.run.Jobs(key); err != nil {
		r.damage = err
	} else {
		r.jobs[key] = jobs
	}
}

func (r *Reader) parts(keys ...record.Key) []part {
	var parts []part
	for _, key := range keys {
		if r.opened[key] {
			parts = append(parts, part{path: r.first[key], to: open, unit: key})
		}
		parts = append(parts, partsOf(r.run, key, r.jobs[key], r.filter)...)
	}
	return merge(slices.DeleteFunc(parts, func(p part) bool {
		if _, known := r.replaced[p.within]; !known {
			r.replaced[p.within] = p.within.Replaced()
		}
		return r.replaced[p.within]
	}))
}

// lost names the files from which parts has left something out.
func (r *Reader) lost() error {
	var paths []string
	for output, replaced := range r.replaced {
		if replaced {
			paths = append(paths, output.Path)
		}
	}
	if paths == nil {
		return nil
	}
	slices.Sort(paths)
	return fmt.Errorf("%s has been replaced or rewritten since %s wrote to it, so that output is not shown", strings.Join(slices.Compact(paths), ", "), r.run.ID)
}

// Files lists the files that hold the selected output.
func (r *Reader) Files() []string {
	var paths []string
	for _, p := range r.parts(r.keys...) {
		if _, err := os.Stat(p.path); err == nil {
			paths = append(paths, p.path)
		}
	}
	return slices.Compact(paths)
}

// Missing says why no file holds the selected output, and what there is instead. It is nil if one does.
func (r *Reader) Missing() error {
	if len(r.Files()) > 0 {
		return nil
	}
	attempts := 0
	var ranks []int
	var steps []string
	for _, key := range r.keys {
		for _, attempt := range recovery.Attempts(r.jobs[key]) {
			attempts = max(attempts, attempt.Number)
			dir := r.run.AttemptDir(key, attempt.Number)
			steps = append(steps, logNames(dir, "step-")...)
			for _, name := range logNames(dir, "rank-") {
				if rank, err := strconv.Atoi(name); err == nil {
					ranks = append(ranks, rank)
				}
			}
		}
	}
	slices.Sort(ranks)
	slices.Sort(steps)
	switch parts := r.parts(r.keys...); {
	case r.damage != nil:
		return r.damage
	case attempts > 0 && r.filter.Attempt > attempts:
		return fmt.Errorf("%s has no attempt %d; its last is %d", r.run.ID, r.filter.Attempt, attempts)
	case r.lost() != nil:
		return r.lost()
	case len(parts) == 0:
		return ErrNotStarted
	case r.filter.Rank != nil && len(ranks) == 0:
		return fmt.Errorf("%s has no logs of ranks, which only 'launch train' keeps; leave out --rank", r.run.ID)
	case r.filter.Rank != nil:
		return fmt.Errorf("rank %d has no log there; the ranks that have printed are %s", *r.filter.Rank, slurm.FormatRanges(slices.Compact(ranks)))
	case r.filter.Step != "" && len(steps) == 0:
		return fmt.Errorf("%s has no logs of steps; leave out --step", r.run.ID)
	case r.filter.Step != "":
		return fmt.Errorf("step %q has no log there; the steps that have one are %s", r.filter.Step, strings.Join(slices.Compact(steps), ", "))
	default:
		return fmt.Errorf("cannot find %s; it has been removed, or is on a disk that only the job's node sees", parts[0].path)
	}
}

// ErrNotStarted says that there is no output because nothing has run.
var ErrNotStarted = errors.New("nothing has started")

func (r *Reader) printer(format Format, out io.Writer) *printer {
	p := newPrinter(r.run, format, out)
	p.labelled, p.titled = len(r.keys) > 1, r.filter.Attempt == 0
	p.start(func() {
		if r.filter.Tail != nil {
			for _, key := range r.keys {
				p.skipToTail(r.parts(key), *r.filter.Tail)
			}
		}
	})
	return p
}

// Print prints the output so far. What can be read is printed even if the rest cannot.
func (r *Reader) Print(ctx context.Context, format Format, out io.Writer) error {
	return r.finish(ctx, r.printer(format, out))
}

func (r *Reader) finish(ctx context.Context, p *printer) error {
	for _, of := range r.parts(r.keys...) {
		if err := p.print(ctx, of); err != nil {
			return err
		}
		p.cursor(of).flush()
		if err := p.flush(of.path); err != nil {
			return err
		}
	}
	return errors.Join(ctx.Err(), r.damage, r.lost(), errors.Join(slices.Collect(maps.Values(p.unreadable))...))
}

// Follow prints a run's output as it comes, across attempts and Slurm jobs. It returns once the
// selected units are done and all their output is written, or with ctx's error.
func Follow(ctx context.Context, run *record.Run, filter Filter, out io.Writer) error {
	return Open(run, filter).Follow(ctx, Text, out)
}

// Follow is the function Follow in any format.
func (r *Reader) Follow(ctx context.Context, format Format, out io.Writer) error {
	p := r.printer(format, out)
	// live holds the units that are not done. Watched units were not done a look ago.
	live, watched := map[record.Key]bool{}, r.keys
	var pacer status.Pacer
	for first := true; ; first = false {
		for _, of := range r.parts(watched...) {
			if err := p.print(ctx, of); err != nil {
				return err
			}
		}
		began := time.Now()
		if pacer.Due() {
			state := status.NewView(ctx).Run(r.run, r.filter.Selection)
			if len(state.Units) == 0 {
				return errors.Join(r.finish(ctx, p), errors.New(state.Message))
			}
			before := live
			live, watched = map[record.Key]bool{}, nil
			for _, unit := range state.Units {
				r.load(unit.Key())
				if !unit.Done && unit.Damage == nil {
					live[unit.Key()] = true
				}
				if before[unit.Key()] || first || !unit.Done {
					watched = append(watched, unit.Key())
				}
			}
			if len(live) == 0 {
				if state.Done {
					// A supervisor's last words follow its last record, and Wait gives it time for them.
					_, _ = status.Wait(ctx, r.run, r.filter.Selection, func(error) {})
				}
				return r.finish(ctx, p)
			}
			began = time.Now()
			pacer.Looked(state)
		}
		for key := range live {
			r.load(key)
		}
		// Many units, or a slow file server, make for fewer rounds of reading.
		if !slurm.Pause(ctx, max(filePause, 10*time.Since(began))) {
			return r.finish(ctx, p)
		}
	}
}

// LastLines returns at most n lines from the end of the selected output that are not blank.
func (r *Reader) LastLines(n int) []string {
	r.filter.Tail = &n
	var text strings.Builder
	// Whatever can be read will do.
	_ = r.Print(context.Background(), Text, &text)
	return slices.DeleteFunc(strings.Split(text.String(), "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}
