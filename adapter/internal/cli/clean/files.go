package clean

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/snapshot"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
)

// removing is what run.json is called while its run is being removed. The run is then no longer listed or
// retried, and a clean that was stopped halfway is finished by the next.
const removing = "removing.json"

// ownFiles are the places in a run's folder where only dispatch writes.
var ownFiles = []string{
	"notify/*", "evaluates", "units/*/metrics-*.jsonl",
	"run.json", removing, "round-*/round.json", "round-*/observed.json", "round-*/cancel", "round-*/cancel.*", "round-*/.*.json.*", "round-*/.cancel.*",
	"source.json", "round-*/pause.*", "change-*/change.json", "change-*/*.sbatch",
	"units/*/request-*", "units/*/job-*/*", "units/*/attempt-*/*", "units/*/attempt-*/bin/srun",
	"units/*/job-*/python/*", "units/*/job-*/python/__pycache__/*",
	"units/*/attempt-*/step-*/rank-*.log", "units/*/attempt-*/step-*/stacks-*.txt", "units/*/attempt-*/step-*/usage-*.json",
}

// ownFolders are those that lead there.
var ownFolders = []string{
	"units/*/job-*/python", "units/*/job-*/python/__pycache__", "units/*/attempt-*/step-*",
	"notify", "notify/*", "round-*", "change-*", "code-*", "output", "units", "units/*", "units/*/job-*", "units/*/attempt-*", "units/*/attempt-*/bin",
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { ok, _ := filepath.Match(pattern, name); return ok })
}

func inside(path, dir string) bool { return strings.HasPrefix(path, dir+string(filepath.Separator)) }

// A survey sorts what is in a run's folder. Only what dispatch is known to have put there goes, since a
// job may save anywhere, under any name.
type survey struct {
	run       *record.Run
	dir       string
	snapshots []*snapshot.Copy
	precious  []string
	// named are the scripts and the default output files.
	named map[string]bool

	files, folders, left []string
	bytes                int64
}

func (s *survey) visit(path string, entry fs.DirEntry, err error) error {
	var info fs.FileInfo
	if err == nil {
		info, err = entry.Info()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist): // another clean is at work
	case err != nil:
		return err
	case path == s.dir:
		s.folders = append(s.folders, path)
	case slices.Contains(s.precious, path) || !s.own(path, info):
		if s.left = append(s.left, path); entry.IsDir() {
			return fs.SkipDir
		}
	case entry.IsDir():
		s.folders = append(s.folders, path)
	default:
		s.files, s.bytes = append(s.files, path), s.bytes+info.Size()
	}
	return nil
}

func (s *survey) own(path string, info fs.FileInfo) bool {
	name := strings.TrimPrefix(path, s.dir+string(filepath.Separator))
	if parts := strings.SplitN(name, "/", 5); len(parts) >= 3 && parts[0] == "units" && parts[2] == "evaluations" {
		return len(parts) < 5 || ownInEvaluation(parts[4], info)
	}
	switch {
	case slices.ContainsFunc(s.snapshots, func(c *snapshot.Copy) bool { return c.Disposable(filepath.Join(s.run.Dir, name), info) }):
		return true
	case info.IsDir():
		return matches(ownFolders, name)
	}
	return matches(ownFiles, name) || s.named[filepath.Join(s.run.Dir, name)]
}

// ownInEvaluation is own for the small run that evaluates a save.
func ownInEvaluation(name string, info fs.FileInfo) bool {
	if info.IsDir() {
		return matches(ownFolders, name)
	}
	return matches(ownFiles, name) || slices.Contains([]string{"job.sbatch", "output.log", "kept.json"}, name)
}

func surveyOf(run *record.Run, rounds []*record.Round, precious []string) (*survey, error) {
	s := &survey{run: run, dir: resolved(run.Dir), named: map[string]bool{}, left: []string{}}
	s.precious = slices.DeleteFunc(slices.Clone(precious), func(path string) bool { return !inside(path, s.dir) })
	for _, stage := range run.Stages {
		s.named[run.Script(stage.Name)] = true
	}
	for _, round := range rounds {
		for _, submission := range round.Submissions {
			for _, index := range slurm.ParseRanges(submission.Indexes) {
				if run.Stage(submission.Stage) != nil {
					s.named[run.DefaultOutput(submission, index)] = true
				}
			}
		}
	}
	names, _ := record.Names(run.Dir) // the walk reports a folder that cannot be read
	for _, folder := range append(slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "code-") }), "") {
		if copied, err := snapshot.Open(filepath.Join(run.Dir, folder)); err == nil {
			s.snapshots = append(s.snapshots, copied) // without its list of files, all of it stays
		}
	}
	if err := filepath.WalkDir(s.dir, s.visit); err != nil {
		return nil, fmt.Errorf("cannot remove %s: %w", run.ID, err)
	}
	return s, nil
}

func (s *survey) result() *Removed { return &Removed{ID: s.run.ID, Bytes: s.bytes, Left: s.left} }

// sweep removes what the survey found. What tells dispatch's files from others goes last: backwards, a
// snapshot's files come before its list of them.
func (s *survey) sweep() error {
	marker := filepath.Join(s.dir, removing)
	var first, rounds []string
	for _, path := range slices.Backward(s.files) {
		if strings.HasPrefix(path, filepath.Join(s.dir, "round-")) && filepath.Base(path) == "round.json" {
			rounds = append(rounds, path)
		} else if path != marker {
			first = append(first, path)
		}
	}
	for _, path := range slices.Concat(first, rounds, []string{marker}) {
		if err := record.Remove(path); err != nil {
			return fmt.Errorf("cannot remove all of %s: %w", s.run.ID, err)
		}
	}
	for _, folder := range slices.Backward(s.folders) {
		os.Remove(folder) // fails for those that hold what is left
	}
	return nil
}

// remove removes a run. It returns nil if the run is still there.
func remove(run *status.Run, precious []string, dryRun bool) (*Removed, error) {
	if !dryRun {
		if err := evaluate.ReleaseAll(run.Record); err != nil {
			return nil, err
		}
	}
	s, err := surveyOf(run.Record, run.Rounds, precious)
	if err != nil {
		return nil, err
	} else if dryRun {
		return s.result(), nil
	}
	// A retry must claim the next round, so only one of it and this can go on.
	next := len(run.Rounds) + 1
	if err := run.Record.ClaimRound(next); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s was not removed, since it is being retried", run.ID)
	} else if err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		return nil, fmt.Errorf("cannot remove %s: %w", run.ID, err)
	}
	path := filepath.Join(s.dir, "run.json")
	if err = os.Rename(path, filepath.Join(s.dir, removing)); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		err = os.Remove(path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot remove %s: %w", run.ID, err), run.Record.DropRound(next))
	}
	err = errors.Join(s.sweep(), run.Record.DropRound(next))
	os.Remove(s.dir)
	return s.result(), err
}

// halfRemoved returns the runs that a clean began to remove.
func halfRemoved(home record.Home, listed []*status.Run) []*record.Run {
	seen := map[string]bool{}
	for _, run := range listed {
		seen[run.Dir] = true
	}
	names, _ := record.Names(home.Path("runs")) // it was listed a moment ago
	var runs []*record.Run
	for _, name := range names {
		if run := (&record.Run{Dir: home.Path("runs", name)}); !seen[run.Dir] && record.Read(filepath.Join(run.Dir, removing), run) == nil && run.ID == name {
			runs = append(runs, run)
		}
	}
	return runs
}

// finish removes the rest of such a run.
func finish(run *record.Run, precious []string, dryRun bool) (*Removed, error) {
	rounds, _ := run.Rounds() // without them, its output stays
	s, err := surveyOf(run, rounds, precious)
	if err != nil {
		return nil, err
	} else if dryRun {
		return s.result(), nil
	}
	return s.result(), s.sweep()
}
