package record

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
)

// Run is one submit.
type Run struct {
	Versioned
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	File    string    `json:"file,omitempty"`
	Created time.Time `json:"created"`
	// SubmitDir is the folder in which submit ran. It is empty for a direct run.
	SubmitDir string `json:"submitDir,omitempty"`
	// Binary is the copy of dispatch that the run's jobs use.
	Binary   string    `json:"binary"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	Stages   []Stage   `json:"stages"`
	// Project names the folder on a laptop whose code was sent for the run.
	Project string `json:"project,omitempty"`
	// Direct says that the script was handed to sbatch by the user, so that it cannot be queued again.
	Direct bool `json:"direct,omitempty"`
	// Requests are the kinds of request that Binary acts on.
	Requests []RequestKind `json:"requests,omitempty"`

	// Args followed -- at submit, and Sets are its --set values less any secret.
	Args []string `json:"args,omitempty"`
	Sets []string `json:"sets,omitempty"`
	// Evaluation is set for a run that another run has started for one of its saves.
	Evaluation *Evaluation `json:"evaluation,omitempty"`

	Dir string `json:"-"`
	// In a view that [Run.As] has made, submitted is the run before any change, and variant what the view differs in.
	submitted *Run
	variant   *Variant
}

// Snapshot is the copy of workdir that a run uses.
type Snapshot struct {
	Dir    string `json:"dir"`
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"`
	// Folder holds a copy that dispatch restart has made. It is within the run's.
	Folder string `json:"folder,omitempty"`
}

// Stage is what the views and later submissions need to know of a script.
type Stage struct {
	Name        string        `json:"name"`
	Needs       []string      `json:"needs,omitempty"`
	When        string        `json:"when,omitempty"`
	SharesSweep bool          `json:"sharesSweep,omitempty"`
	MaxParallel int           `json:"maxParallel,omitempty"`
	Sweep       plan.Sweep    `json:"sweep,omitempty"`
	Options     plan.Options  `json:"options"`
	Recovery    plan.Recovery `json:"recovery"`
	Workdir     string        `json:"workdir"`
}

// NewStage describes a planned stage.
func NewStage(s *plan.Stage) Stage {
	return Stage{
		Name: s.Work.Stage, Needs: s.Needs, When: s.When, SharesSweep: s.SharesSweep, MaxParallel: s.MaxParallel,
		Sweep: s.Work.Sweep, Options: s.Options, Recovery: s.Work.Recovery, Workdir: s.Work.Workdir,
	}
}

// Limited reports whether maxParallel holds any point back.
func (s *Stage) Limited() bool { return s.MaxParallel > 0 && s.MaxParallel < s.Sweep.Size() }

// Key names a unit within its run.
type Key struct {
	Stage string `json:"stage"`
	Index int    `json:"index"`
}

// FileName is what a stage is called in file names and tokens.
func FileName(stage string) string { return cmp.Or(stage, "job") }

func (k Key) String() string { return fmt.Sprintf("%s.%d", FileName(k.Stage), k.Index) }

// Stage returns the named stage, or nil.
func (r *Run) Stage(name string) *Stage {
	if i := slices.IndexFunc(r.Stages, func(s Stage) bool { return s.Name == name }); i >= 0 {
		return &r.Stages[i]
	}
	return nil
}

// Home returns the home that holds the run.
func (r *Run) Home() Home {
	if r.Evaluation != nil {
		return Home(filepath.Dir(filepath.Dir(r.EvaluatedDir())))
	}
	return Home(filepath.Dir(filepath.Dir(r.Dir)))
}

// Script returns the path of a stage's script.
func (r *Run) Script(stage string) string {
	if v := r.variant; v != nil && v.Stage.Name == stage {
		return filepath.Join(r.changeDir(v.change), v.Script)
	}
	return filepath.Join(r.Dir, FileName(stage)+".sbatch")
}

// UnitID returns a unit's id, which is unique across runs.
func (r *Run) UnitID(key Key) string {
	if key.Stage == "" {
		return fmt.Sprintf("%s-%d", r.ID, key.Index)
	}
	return fmt.Sprintf("%s-%s-%d", r.ID, key.Stage, key.Index)
}

// UnitDir returns a unit's folder, which exists once a Slurm job has started for it.
func (r *Run) UnitDir(key Key) string { return filepath.Join(r.Dir, "units", key.String()) }

// AttemptDir returns the folder of a unit's attempt. They are numbered from 1, across rounds.
func (r *Run) AttemptDir(key Key, number int) string {
	return filepath.Join(r.UnitDir(key), fmt.Sprintf("attempt-%d", number))
}

// RunID makes an id from a job's name. An empty suffix is chosen at random.
func RunID(name, suffix string) string {
	words := strings.FieldsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_'
	})
	stem := cmp.Or(strings.Join(words, "-"), "run")
	return strings.TrimSuffix(stem[:min(len(stem), 40)], "-") + "-" + cmp.Or(suffix, strings.ToLower(rand.Text()[:6]))
}

// ClaimRun makes the folder of run.ID and sets run.Dir and run.SubmitDir. It fails with fs.ErrExist if
// the id is taken. The run is not listed before Save.
func (h Home) ClaimRun(run *Run) error {
	run.Dir, run.Requests = h.Path("runs", run.ID), KnownRequests
	if !run.Direct {
		run.SubmitDir, _ = syscall.Getwd() // as sbatch finds it, without symbolic links; empty if it is gone
	}
	if err := os.MkdirAll(h.Path("runs"), 0o700); err != nil {
		return err
	}
	return os.Mkdir(run.Dir, 0o700)
}

// Save writes run.json.
func (r *Run) Save() error { return Write(filepath.Join(r.Dir, "run.json"), r) }

// OpenRun reads the run in dir. It fails with fs.ErrNotExist while the run is being set up.
func OpenRun(dir string) (*Run, error) {
	run := &Run{Dir: dir}
	path := filepath.Join(dir, "run.json")
	err := Read(path, run)
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := Names(dir); slices.Contains(names, "run.json") {
			err = Read(path, run)
		}
	}
	if err != nil {
		return nil, err
	}
	if run.ID == "" || len(run.Stages) == 0 || slices.ContainsFunc(run.Stages, func(s Stage) bool { return s.Sweep.Size() < 1 }) {
		return nil, fmt.Errorf("%s is damaged: it describes no job", path)
	}
	return run, nil
}
