package snapshot

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
)

const (
	// smallTree is the number of entries up to which every job can afford to look at them all.
	smallTree = 1000
	// walkRest is how long outputs may wait in a larger tree, while other jobs come and go.
	walkRest = 5 * time.Minute
	// mostAsked bounds the questions about jobs that may have died at work.
	mostAsked = 3
)

// Shift is one Slurm job's time in the copy. Nothing says which job wrote a file, so Return looks at all of
// them. If each point of a sweep did that, the cost would be the square of its size; so a point may leave
// it to another that is still at work.
type Shift struct {
	copy     *Copy
	dir, job string
}

// walk is the latest Return. Any job may write it.
type walk struct {
	record.Versioned
	Time    time.Time `json:"time"`
	Entries int       `json:"entries"`
}

func (c *Copy) shifts() string { return filepath.Join(c.dir, "shifts") }

func (c *Copy) lastWalk() string { return filepath.Join(c.shifts(), "walk.json") }

// noteWalk does nothing where no shift has begun. Without its record, more jobs walk.
func (c *Copy) noteWalk(entries int) {
	var last walk
	_ = record.Read(c.lastWalk(), &last)
	_ = record.Write(c.lastWalk(), &walk{Time: time.Now(), Entries: max(entries, last.Entries)})
}

// Begin promises the other jobs of a stage that this one will call End. If that cannot be recorded, they do not rely on it.
func Begin(runDir, stage, job string) *Shift {
	s := &Shift{copy: in(runDir), job: job}
	s.dir = filepath.Join(s.copy.shifts(), stage)
	if os.MkdirAll(s.dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(s.dir, job), nil, 0o600)
	}
	return s
}

// Leave takes the promise back, for a job that will return its outputs in any case. A nil Shift has made none.
func (s *Shift) Leave() {
	if s != nil {
		os.Remove(filepath.Join(s.dir, s.job))
	}
}

// End reports whether the job has to call Return. Of jobs that end together at least one has to, since each
// takes back its promise before it looks for the others'.
func (s *Shift) End(running func(job string) bool) bool {
	var last walk
	if os.Remove(filepath.Join(s.dir, s.job)) != nil || record.Read(s.copy.lastWalk(), &last) != nil ||
		last.Entries <= smallTree || time.Since(last.Time) > walkRest {
		return true
	}
	others, _ := record.Names(s.dir)
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	return !slices.ContainsFunc(others[:min(len(others), mostAsked)], running)
}
