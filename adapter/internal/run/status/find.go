package status

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Find returns the run that a user means: by its id, by its name (the latest), or by one of its Slurm
// jobs. Without a name it returns the latest of all.
func Find(home record.Home, name string) (*record.Run, error) {
	if name != "" && filepath.IsLocal(name) && name != "." && !strings.ContainsRune(name, '/') && len(name) < 256 {
		if run, err := record.OpenRun(home.Path("runs", name)); !noRun(err) {
			return run, err
		}
	}
	runs, err := each(home, newCandidate)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(runs, func(a, b *candidate) int { return b.Created.Compare(a.Created) })
	i := slices.IndexFunc(runs, func(run *candidate) bool { return name == "" || run.named(name) })
	if i < 0 && slurm.ArrayID(name) != "" && strings.Trim(name, "0123456789_") == "" {
		i = slices.IndexFunc(runs, func(run *candidate) bool { return hasJob(run.Run, slurm.ArrayID(name)) })
	}
	switch {
	case i >= 0 && runs[i].damage != nil:
		return nil, fmt.Errorf("cannot read %s, which seems to be the run that is meant: %w; name another by its id, and end this one's jobs with scancel", runs[i].ID, runs[i].damage)
	case i >= 0:
		return runs[i].Run, nil
	case name == "":
		return nil, exit.Usagef("there are no runs in %s yet; start one with 'dispatch submit job.yaml'", home)
	}
	return nil, exit.Usagef("no run has the id, name or Slurm job %q; 'dispatch status' lists them", name)
}

// A candidate is a run that a name may mean. Of a damaged one, only the folder and the time are known.
type candidate struct {
	*record.Run
	damage error
}

func newCandidate(dir string, run *record.Run, damage error) *candidate {
	if damage != nil {
		run = &record.Run{ID: filepath.Base(dir), Dir: dir, Created: time.Now()}
		if round, err := run.Round(1); err == nil && !round.Created.IsZero() {
			run.Created = round.Created
		} else if info, err := os.Stat(dir); err == nil {
			run.Created = info.ModTime()
		}
	}
	return &candidate{run, damage}
}

func (c *candidate) named(name string) bool {
	if c.damage == nil {
		return c.Name == name
	}
	return record.RunID(name, c.ID[strings.LastIndexByte(c.ID, '-')+1:]) == c.ID
}

func hasJob(run *record.Run, id string) bool {
	rounds, _ := run.Rounds()
	for _, round := range rounds {
		if slices.ContainsFunc(round.Submissions, func(s record.Submission) bool { return s.Job == id }) {
			return true
		}
	}
	_, found := unitWith(run, func(job record.Job) bool {
		return job.SlurmNumber == id || job.Standby != nil && slurm.ArrayID(job.Standby.Job) == id
	})
	return found
}

// Element returns the unit that name stands for, if that is an element of one of the run's job arrays, as in 123_4.
func Element(run *record.Run, name string) (record.Selection, error) {
	array, suffix, _ := strings.Cut(name, "_")
	position, err := strconv.Atoi(suffix)
	if err != nil || strings.Trim(array, "0123456789") != "" || name == run.Name {
		return record.Selection{}, nil
	}
	rounds, _ := run.Rounds()
	for _, round := range rounds {
		for _, s := range round.Submissions {
			if index := position + s.Offset; s.Job == array && s.Array && slices.Contains(slurm.ParseRanges(s.Indexes), index) {
				return record.Selection{Stage: &s.Stage, Index: &index}, nil
			}
		}
	}
	if key, found := unitWith(run, func(job record.Job) bool {
		return job.SlurmJob == name || job.Standby != nil && job.Standby.Job == name
	}); found {
		return record.Selection{Stage: &key.Stage, Index: &key.Index}, nil
	}
	return record.Selection{}, exit.Usagef("%s has no Slurm job %s; 'dispatch status %s' shows its points", run.ID, name, run.ID)
}

// unitWith returns the first unit that has the record of a job that matches.
func unitWith(run *record.Run, matches func(record.Job) bool) (record.Key, bool) {
	for key := range run.Picked(record.Selection{}) {
		if jobs, _ := run.Jobs(key); slices.ContainsFunc(jobs, matches) {
			return key, true
		}
	}
	return record.Key{}, false
}
