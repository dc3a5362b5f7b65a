package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
)

// Change is what one command has changed of a run since submit. It is never rewritten.
type Change struct {
	Versioned
	Number  int       `json:"number"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	// Part says in words which units were meant, and Sets are the command's --set values less any secret.
	Part     string    `json:"part,omitempty"`
	Sets     []string  `json:"sets,omitempty"`
	Variants []Variant `json:"variants"`
}

// Variant is a stage as some of its points have it after a change.
type Variant struct {
	// Stage is without its sweep, which no change can touch.
	Stage   Stage  `json:"stage"`
	Indexes string `json:"indexes"`
	// Script is a file in the change's folder.
	Script string `json:"script"`
	// Sets are all the --set values that these points have been given since submit.
	Sets     []string  `json:"sets,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`

	change  int
	covered map[int]bool
}

// Changes are a run's changes, oldest first.
type Changes []Change

// Latest returns the number of the last, or 0.
func (c Changes) Latest() int { return len(c) }

// UpTo returns the changes as they were when the numbered one was the latest.
func (c Changes) UpTo(number int) Changes { return c[:min(number, len(c))] }

func (r *Run) changeDir(number int) string {
	return filepath.Join(r.Dir, fmt.Sprintf("change-%d", number))
}

// LatestChange lists the run's folder, and reads nothing else.
func (r *Run) LatestChange() (latest int, err error) {
	if !r.Steerable() {
		return 0, nil
	}
	names, err := Names(r.Dir)
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, "change-"); ok {
			number, _ := strconv.Atoi(rest)
			latest = max(latest, number)
		}
	}
	return latest, err
}

// Steerable reports whether the run's supervisors know of changes and pauses.
func (r *Run) Steerable() bool { return slices.Contains(r.Requests, Restart) && !r.Direct }

// Changes reads all of the run's changes.
func (r *Run) Changes() (Changes, error) {
	latest, err := r.LatestChange()
	if err != nil {
		return nil, err
	}
	var changes Changes
	for number := 1; number <= latest; number++ {
		var change Change
		if err := Read(filepath.Join(r.changeDir(number), "change.json"), &change); err != nil {
			return nil, err
		}
		for i := range change.Variants {
			variant := &change.Variants[i]
			variant.change, variant.covered = number, map[int]bool{}
			for _, index := range slurm.ParseRanges(variant.Indexes) {
				variant.covered[index] = true
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// As returns the run as a unit has it after the changes: with that unit's stage, script and snapshot.
func (r *Run) As(changes Changes, key Key) *Run {
	submitted := cmp.Or(r.submitted, r)
	for _, change := range slices.Backward(changes) {
		for i := range change.Variants {
			if variant := &change.Variants[i]; variant.Stage.Name == key.Stage && variant.covered[key.Index] {
				return submitted.with(variant)
			}
		}
	}
	return submitted
}

func (r *Run) with(variant *Variant) *Run {
	changed := *r
	changed.submitted, changed.variant, changed.Snapshot, changed.Stages = r, variant, variant.Snapshot, slices.Clone(r.Stages)
	if stage := changed.Stage(variant.Stage.Name); stage != nil {
		sweep := stage.Sweep
		*stage = variant.Stage
		stage.Sweep = sweep
	}
	return &changed
}

// Change returns the number of the change that made this view of the run, or 0 for the run as it was submitted.
func (r *Run) Change() int {
	if r.variant == nil {
		return 0
	}
	return r.variant.change
}

// LaterSets returns the --set values that this view of the run has been given since submit.
func (r *Run) LaterSets() []string {
	if r.variant == nil {
		return nil
	}
	return r.variant.Sets
}

// Snapshots lists every copy of workdir that the run has had, oldest first.
func (r *Run) Snapshots(changes Changes) (all []Snapshot) {
	add := func(snapshot *Snapshot) {
		if snapshot != nil && !slices.Contains(all, *snapshot) {
			all = append(all, *snapshot)
		}
	}
	add(cmp.Or(r.submitted, r).Snapshot)
	for _, change := range changes {
		for _, variant := range change.Variants {
			add(variant.Snapshot)
		}
	}
	return all
}

// SnapshotFolder returns the folder that package snapshot keeps a copy in.
func (r *Run) SnapshotFolder(snapshot *Snapshot) string { return filepath.Join(r.Dir, snapshot.Folder) }

// SaveChange stores a change with its scripts, all in one step. It fails with fs.ErrExist if the number is taken.
func (r *Run) SaveChange(change *Change, scripts map[string][]byte) error {
	draft, err := os.MkdirTemp(r.Dir, ".change-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	err = Write(filepath.Join(draft, "change.json"), change)
	for name, text := range scripts {
		err = errors.Join(err, Replace(filepath.Join(draft, name), text))
	}
	if err != nil {
		return err
	}
	// A folder that has files in it cannot be renamed over, so this is a claim, as mkdir is.
	if err = os.Rename(draft, r.changeDir(change.Number)); errors.Is(err, fs.ErrExist) {
		return fs.ErrExist
	}
	return err
}

type storedSource struct {
	Versioned
	plan.Source
}

// SaveSource keeps what the job was read from, so that it can be read again with other values.
func (r *Run) SaveSource(source plan.Source) error {
	return Write(filepath.Join(r.Dir, "source.json"), &storedSource{Source: source})
}

// Source returns what SaveSource has kept.
func (r *Run) Source() (plan.Source, error) {
	var stored storedSource
	err := Read(filepath.Join(r.Dir, "source.json"), &stored)
	return stored.Source, err
}

// Shown returns --set values fit for a terminal or a script. A hook's URL is a secret, and may stand in its command or
// in a var that it uses. hook may be nil.
func Shown(sets []string, hook *plan.Notify) (shown []string) {
	for _, set := range sets {
		path, value, _ := strings.Cut(set, "=")
		secret := strings.HasPrefix(path, "notify") && path != "notify.events" && path != "notify.mail" && value != "null"
		keys := strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		for name := range cmp.Or(hook, &plan.Notify{}).Vars {
			secret = secret || slices.Contains(keys, "vars") && slices.Contains([]string{"vars", name}, keys[len(keys)-1])
		}
		if secret {
			set = path + "=(hidden)"
		}
		shown = append(shown, set)
	}
	return shown
}
