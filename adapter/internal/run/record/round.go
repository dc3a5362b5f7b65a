package record

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
)

// Round is one pass over a run's units: the first is submit's. Each retry and resume adds one, and so does an update
// that must replace a queued job.
type Round struct {
	Versioned
	Number  int       `json:"number"`
	Created time.Time `json:"created"`
	// Cluster is set when sbatch named one.
	Cluster string `json:"cluster,omitempty"`
	Site    Site   `json:"site"`
	// Submissions are all written down before the first of them is made.
	Submissions []Submission `json:"submissions"`
	// Complete says that no more will be made, and Error why not all of them were.
	Complete bool   `json:"complete"`
	Error    string `json:"error,omitempty"`

	// Observed holds jobs that have ended, by id.
	Observed map[string]slurm.Job `json:"-"`
	markers  map[string]*marker
}

// Site is what submit learnt of the cluster, so that a job need not ask before it starts its workers.
type Site struct {
	Name      string        `json:"name,omitempty"`
	Proctrack string        `json:"proctrack,omitempty"`
	KillWait  time.Duration `json:"killWait"`
	Prolog    slurm.Prolog  `json:"prolog,omitzero"`
	// RequestGap is from [slurm.Config.RequestGap].
	RequestGap time.Duration `json:"requestGap,omitempty"`
}

// SiteOf takes a Site from Slurm's configuration.
func SiteOf(config slurm.Config) Site {
	return Site{Name: config.Cluster, Proctrack: config.Tracker(), KillWait: config.KillWait, Prolog: config.Prolog(), RequestGap: config.RequestGap()}
}

// Submission is one call of sbatch.
type Submission struct {
	Stage string `json:"stage"`
	Token string `json:"token"`
	// Indexes are the sweep points as ranges. A point's array index is its own less Offset.
	Indexes string   `json:"indexes"`
	Offset  int      `json:"offset,omitempty"`
	Array   bool     `json:"array,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Script is set if it is one that a change has made.
	Script string `json:"script,omitempty"`
	// Unstarted says that it replaces a job that never started, whose --begin, --hold and --dependency still apply.
	Unstarted bool `json:"unstarted,omitempty"`
	// Terms are those that carry over into it, and once sbatch has answered, all that the job had then.
	Terms []Term `json:"terms,omitempty"`
	// Job is empty until sbatch has answered.
	Job string `json:"job,omitempty"`
}

// Term is one of a job's [slurm.Terms].
type Term struct {
	Name string `json:"name"`
	// Asked is what the job file said, and Given what the job had.
	Asked string `json:"asked,omitempty"`
	Given string `json:"given"`
	// Carried says that Given comes from scontrol update, and that later jobs get it too.
	Carried bool `json:"carried,omitempty"`
}

// Element returns the id of a point's part of the job that a submission became.
func (s *Submission) Element(job string, index int) string {
	if !s.Array || job == "" {
		return job
	}
	return job + "_" + strconv.Itoa(index-s.Offset)
}

// Token names the submission of a Slurm job. For an array, key holds its offset.
func (r *Run) Token(key Key, turn Turn) string {
	return fmt.Sprintf("%s%s:%s", r.TokenPrefix(), key, turn)
}

// BackupToken names the job that takes a turn if the one with its Token dies in its Prolog.
func (r *Run) BackupToken(key Key, turn Turn) string {
	return fmt.Sprintf("%s%s:backup:%s", r.TokenPrefix(), key, turn)
}

// TokenPrefix starts the token of each of the run's Slurm jobs. An evaluation's is among those of the run that saved.
func (r *Run) TokenPrefix() string {
	if r.Evaluation != nil {
		return slurm.TokenStart + r.Evaluation.Run + ":" + r.ID + ":"
	}
	return slurm.TokenStart + r.ID + ":"
}

func (r *Run) roundDir(number int) string {
	return filepath.Join(r.Dir, fmt.Sprintf("round-%d", number))
}

// ClaimRound makes a round's folder. It fails with fs.ErrExist if someone else was first.
func (r *Run) ClaimRound(number int) error { return os.Mkdir(r.roundDir(number), 0o700) }

// DropRound removes a round for which nothing was queued.
func (r *Run) DropRound(number int) error { return os.RemoveAll(r.roundDir(number)) }

// SaveRound writes round.json.
func (r *Run) SaveRound(round *Round) error {
	return Write(filepath.Join(r.roundDir(round.Number), "round.json"), round)
}

// Rounds reads all rounds, oldest first.
func (r *Run) Rounds() ([]*Round, error) {
	var rounds []*Round
	for number := 1; ; number++ {
		round, err := r.Round(number)
		if errors.Is(err, fs.ErrNotExist) {
			return rounds, nil
		} else if err != nil {
			return nil, err
		}
		rounds = append(rounds, round)
	}
}

type observed struct {
	Versioned
	Jobs map[string]slurm.Job `json:"jobs"`
}

// Round reads one round with its markers. One that is claimed and not yet written has no submissions.
func (r *Run) Round(number int) (*Round, error) {
	dir := r.roundDir(number)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	round := &Round{Number: number, markers: map[string]*marker{}}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == "round.json":
			if err := Read(filepath.Join(dir, name), round); err != nil {
				return nil, err
			}
		case name == "observed.json":
			// It only repeats what Slurm said, so a damaged one is no worse than none.
			var seen observed
			if Read(filepath.Join(dir, name), &seen) == nil {
				round.Observed = seen.Jobs
			}
		case strings.HasPrefix(name, "cancel"), strings.HasPrefix(name, "pause"):
			round.markers[name] = &marker{}
		}
	}
	return round, nil
}

// Observe keeps what Slurm said of jobs that have ended. Any reader may call it: of two that do so at
// once one wins, and the next reader adds what the other saw.
func (r *Run) Observe(round *Round, jobs map[string]slurm.Job) error {
	maps.Copy(jobs, round.Observed)
	return Write(filepath.Join(r.roundDir(round.Number), "observed.json"), &observed{Jobs: jobs})
}

// Selection picks units of a run. A nil field matches all.
type Selection struct {
	Stage *string
	Index *int
	// Points stands in place of Index where several points are meant.
	Points *Points
}

// Points is a set of units, with the words by which the user picked them.
type Points struct {
	Text string
	Keys map[Key]bool
}

// Picks reports whether a selection covers the unit.
func (r *Run) Picks(s Selection, key Key) bool {
	return r.picksStage(s, key.Stage) && (s.Index == nil || *s.Index == key.Index) && (s.Points == nil || s.Points.Keys[key])
}

// Picked yields the units that a selection covers, in the order of their stages and points.
func (r *Run) Picked(s Selection) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for _, stage := range r.Stages {
			for index := range stage.Sweep.Size() {
				if key := (Key{stage.Name, index}); r.Picks(s, key) && !yield(key) {
					return
				}
			}
		}
	}
}

// picksStage keeps a point's number away from the stages that have no sweep, unless one is named or none has.
// Their one unit has the index 0, and all the points may need it.
func (r *Run) picksStage(s Selection, name string) bool {
	if s.Stage != nil {
		return *s.Stage == name
	}
	swept := func(stage Stage) bool { return len(stage.Sweep) > 0 }
	return s.Index == nil && s.Points == nil || !slices.ContainsFunc(r.Stages, swept) ||
		slices.ContainsFunc(r.Stages, func(stage Stage) bool { return stage.Name == name && swept(stage) })
}

// Submission returns the one that covers the unit, or nil.
func (r *Round) Submission(key Key) *Submission {
	for i := range r.Submissions {
		if s := &r.Submissions[i]; s.Stage == key.Stage && slices.Contains(slurm.ParseRanges(s.Indexes), key.Index) {
			return s
		}
	}
	return nil
}
