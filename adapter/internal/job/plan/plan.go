// Package plan holds a job as it will run: checked, with profile, stages and overrides merged and
// defaults applied. The job file is read into it, and the script is rendered from it.
package plan

import (
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

// Job is one job file.
type Job struct {
	Name     string
	File     string // absolute
	Snapshot *Snapshot
	Sent     Sent
	Notify   *Notify
	// Stages is never empty, and a stage comes after those that it needs. A job without stages has
	// one, whose name is empty.
	Stages   []Stage
	Warnings yamlfile.Problems
	Source   Source
}

// Snapshot asks for a copy of workdir's files.
type Snapshot struct {
	MaxBytes int64
}

// Stage is one sbatch script.
type Stage struct {
	Work Work
	// Options are the script's directives in order, --no-requeue and --array included.
	Options     Options
	Needs       []string
	When        string // success, failure or always
	SharesSweep bool   // its sweep is the job's top-level one
	MaxParallel int    // 0: no limit
	// OnCheckpoint is the job that evaluates a save, or nil.
	OnCheckpoint *Stage
}

// Option is one sbatch option, by its full long name without dashes.
type Option struct {
	Name     string `json:"name"`
	Value    string `json:"value,omitempty"`
	HasValue bool   `json:"hasValue,omitempty"`
}

// Options is a list of sbatch options.
type Options []Option

// Get returns the value that sbatch would use for the option: its last one.
func (o Options) Get(name string) (value string, ok bool) {
	for _, option := range o {
		if option.Name == name {
			value, ok = option.Value, true
		}
	}
	return value, ok
}

// Work is what a script hands to its supervisor. Its texts still hold their placeholders.
type Work struct {
	Name    string // the job's
	Stage   string
	Workdir string // absolute
	// Output and Error are absolute, and set only when they hold a placeholder that differs between
	// runs or points, or a backslash. Other paths are directives. They hold none of Slurm's % patterns.
	// One that starts with {{env.NAME}} is relative to Workdir if that value is.
	Output, Error string
	Vars          map[string]string
	Sweep         Sweep
	Env           []Variable
	Setup         string
	NodeSetup     string
	Teardown      string
	// Command is [launch, train] for a launch job, and empty when there are Steps.
	Command launchfile.Command
	// Args followed -- on the command line. They hold no placeholders.
	Args []string
	// Steps run group after group, and the steps of one group side by side.
	Steps [][]Step
	// Launch is the launch document as YAML, or empty.
	Launch string
	// Checkpoint is a YAML document with the checkpoint section of a job that has no Launch, or empty.
	Checkpoint   string
	Container    *Container
	Recovery     Recovery
	OnCheckpoint OnCheckpoint
	// Metrics are the user's own, each as NAME=PATTERN.
	Metrics []string
	// Signal comes from the launch document or the job file, and its grace fits the time limit.
	Signal launchfile.Signal
}

// OnCheckpoint says which saves are evaluated, and how. Every is 0 if none are.
type OnCheckpoint struct {
	Every, Backlog int
	// Script is the stage's OnCheckpoint, rendered. Only a work that has been read from a script has it.
	Script string
}

// Variable is one entry of env.
type Variable struct {
	Name, Value string
}

// Recovery holds a unit's budgets. It is stored in run records, so its fields may only be added to.
type Recovery struct {
	Retries        int           `json:"retries"`
	MaxJobs        int           `json:"maxJobs"`
	SpareNodes     int           `json:"spareNodes"`
	FatalExitCodes []int         `json:"fatalExitCodes,omitempty"`
	DoneFile       string        `json:"doneFile,omitempty"`
	Lease          time.Duration `json:"lease"`                 // recovery.lease or train.lease; 20s by default
	HangTimeout    time.Duration `json:"hangTimeout,omitempty"` // for commands other than launch
	Checkpoints    bool          `json:"checkpoints"`           // there is a checkpoint section
	// OnNaN is StopOnNaN, RollBackOnNaN, or empty for a warning.
	OnNaN string `json:"onNaN,omitempty"`
	// StallAfter is the least time without progress that is a stall. With 0 nothing looks for one.
	StallAfter time.Duration `json:"stallAfter,omitempty"`
	// FixedHangTimeout says that the launch document has a hangTimeout of its own, so that no stall ends an attempt.
	FixedHangTimeout bool `json:"fixedHangTimeout,omitempty"`
	// MinNodes is the lower end of a range of nodes, with which a Slurm job goes on after losing the others, or 0.
	MinNodes int `json:"minNodes,omitempty"`
	// FullTime is resources.time where timeMin lets Slurm give less, or 0.
	FullTime time.Duration `json:"fullTime,omitempty"`
	// OutageWait is how long a unit that has worked waits for a failure to pass.
	OutageWait time.Duration `json:"outageWait,omitempty"`
	// PreemptionsAreFree says that MaxJobs is the default, against which preempted jobs do not count. The script does not
	// carry it; the run's record does.
	PreemptionsAreFree bool `json:"preemptionsAreFree,omitempty"`
	// ContinueOn holds the reasons that lead to a further Slurm job. Empty means all that can.
	ContinueOn []string `json:"continueOn,omitempty"`
}

// WithBudgets returns r with those of another's settings that only decide what follows an attempt, and so can change
// while one runs.
func (r Recovery) WithBudgets(from Recovery) Recovery {
	r.Retries, r.MaxJobs, r.PreemptionsAreFree = from.Retries, from.MaxJobs, from.PreemptionsAreFree
	r.FatalExitCodes, r.OutageWait, r.ContinueOn = from.FatalExitCodes, from.OutageWait, from.ContinueOn
	return r
}

// Step is one srun step.
type Step struct {
	Name       string
	Command    launchfile.Command
	Background bool
	Ready      *Ready
	// Nodes and Ntasks are 0 when they were not given.
	Nodes, Ntasks int
	// Srun holds the step's other options: those for gpus, cpusPerTask and mem, then the user's own.
	Srun []string
	// Launch is the step's own launch document as YAML, or empty.
	Launch string
	// OnFailure is empty, RestartOnFailure or IgnoreFailure. Restarts is the budget of the second.
	OnFailure string
	Restarts  int
}

// Ready says when a background step can be used. One of HTTP, TCP and File is set.
type Ready struct {
	HTTP, TCP, File string
	Timeout         time.Duration
}

// Container wraps the user's programs.
type Container struct {
	Image   string
	Runtime string // apptainer or pyxis
	Mounts  []string
	Args    []string
	GPUs    bool // the job asks for GPUs
}
