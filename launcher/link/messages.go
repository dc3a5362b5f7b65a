// Package link is the conversation between a supervisor and the coordinator of one attempt.
//
// It runs over a socket on the batch node, so a full or hanging file system cannot lose a result,
// and the coordinator learns at once when its supervisor dies. The supervisor sends one Brief and
// then Orders; the coordinator sends Reports, the last of which holds the Result.
package link

import (
	"time"

	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/progress"
)

// Brief is what a coordinator needs to know beyond its environment.
type Brief struct {
	// Config is launch.yaml's text. It is used unless the command names a file with -f, or it is empty.
	Config string             `json:"config"`
	Values placeholder.Values `json:"values"`
	// Args are added to the payload's arguments.
	Args []string `json:"args"`
	// Nodes are the nodes to train on, the batch node first. Spare and lost nodes are left out.
	Nodes []string `json:"nodes"`
	// Restarts counts the unit's earlier attempts.
	Restarts int `json:"restarts"`
	// Worked says that one of them started its workers, so that a failure to start is not the configuration's.
	Worked bool `json:"worked"`
	// Saved holds paths of checkpoints that they resumed from or published, under whichever root.
	Saved []string `json:"saved"`
	// Dir is the attempt's folder, for rank-N.log, stacks-N.txt and usage-NODE.json.
	Dir string `json:"dir"`
	// Avoid lists checkpoints that did not load.
	Avoid []Checkpoint `json:"avoid"`
	// OwnSince is when the unit first started: in a root that holds none of Saved, unusable saves that were
	// begun after it are the unit's own torn first save.
	OwnSince time.Time `json:"ownSince"`
	// Suspect is a node on which the last attempt failed. If this one fails there too, the others are left running for
	// a moment, to see whether they fail as well.
	Suspect string `json:"suspect,omitempty"`
	// DoneRanks are the perDevice processes that succeeded in an earlier attempt.
	DoneRanks []int `json:"doneRanks"`
	// Metrics maps the names of the user's metrics to their regular expressions.
	Metrics map[string]string `json:"metrics,omitempty"`
	// Wrap goes in front of each worker's argv, and Srun is added to the agents' step. Both are for containers.
	Wrap []string `json:"wrap"`
	Srun []string `json:"srun"`
}

// Order tells a coordinator to end its attempt.
type Order struct {
	// Grace is how long the workers get after the save signal. Zero kills them at once. A later
	// order can only shorten the time that is left.
	Grace time.Duration `json:"grace"`
	// Delivered says that Slurm is ending the job, and so signals the steps itself.
	Delivered bool `json:"delivered"`
}

// Report is one message from the coordinator. Progress is sent when the workers have started, when a
// checkpoint is published, when Interrupted turns true, and every few seconds; Result is sent last.
type Report struct {
	Progress Progress `json:"progress"`
	Result   *Result  `json:"result,omitempty"`
	// Samples are the steps and metrics that the workers have printed since the last report.
	Samples []progress.Sample `json:"samples,omitempty"`
}

// Progress is the state of a running attempt.
type Progress struct {
	ResumedFrom *Checkpoint `json:"resumedFrom,omitempty"`
	// Skipped names the newer saves that were not used.
	Skipped []Skipped `json:"skipped,omitempty"`
	// Published holds the latest saves of this attempt, oldest first, at most 100.
	Published []Checkpoint `json:"published,omitempty"`
	// Torn holds the paths of the saves that the attempt left incomplete when it ended.
	Torn []string `json:"torn,omitempty"`
	// Warnings are about its saves.
	Warnings []string `json:"warnings,omitempty"`
	// Started is when all workers were running; zero before that.
	Started    time.Time `json:"started,omitzero"`
	LastOutput time.Time `json:"lastOutput,omitzero"`
	WorldSize  int       `json:"worldSize,omitempty"`
	// News grows whenever a worker prints something other than a repetition. HasStep says that a step has been read.
	News    int64 `json:"news,omitempty"`
	HasStep bool  `json:"hasStep,omitempty"`
	// SharedLogs says that the ranks of a node all write to the log of its first.
	SharedLogs bool `json:"sharedLogs,omitempty"`
	// Interrupted says that a stop signal arrived, from the supervisor or from Slurm.
	Interrupted bool `json:"interrupted,omitempty"`
	// Health maps each node to ok, absent, off or faulty.
	Health map[string]string `json:"health,omitempty"`
}

// Checkpoint identifies one save. A step that is saved again has another Time.
type Checkpoint struct {
	Path string    `json:"path"`
	Step int64     `json:"step"`
	Time time.Time `json:"time"` // its newest file's modification time
	// Flaw, in a brief's Avoid, says what is wrong with a save that loads.
	Flaw string `json:"flaw,omitempty"`
}

// Skipped is a save that cannot be resumed from.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Reason says why an attempt ended.
type Reason string

// The reasons that a coordinator can tell by itself. Only the scheduler knows what was behind Interrupted.
const (
	Succeeded    Reason = "succeeded"
	WorkerFailed Reason = "worker-failed"
	Hung         Reason = "hung"
	NodeLost     Reason = "node-lost"
	GPUFault     Reason = "gpu-fault"
	OutOfMemory  Reason = "out-of-memory"
	BadConfig    Reason = "bad-config"
	Interrupted  Reason = "interrupted"
)

// Result is how an attempt ended. When it is sent, no worker is alive: every agent has said so, or
// its lease has run out.
type Result struct {
	Reason   Reason `json:"reason"`
	ExitCode int    `json:"exitCode"`
	Message  string `json:"message"` // one line
	// Rank, Node and LastLines belong to the first failure.
	Rank      *int     `json:"rank,omitempty"`
	Node      string   `json:"node,omitempty"`
	LastLines []string `json:"lastLines,omitempty"`
	// Alone says that Node is the brief's Suspect, and that no worker on another node failed of its own accord.
	Alone bool `json:"alone,omitempty"`
	// BadNodes were lost or have a faulty GPU.
	BadNodes []string `json:"badNodes,omitempty"`
	// Ranks holds every process under perDevice, and each rank's last output after a hang.
	Ranks []RankResult `json:"ranks,omitempty"`
}

// RankResult is the state of one worker at the end of an attempt.
type RankResult struct {
	Rank       int       `json:"rank"`
	Node       string    `json:"node"`
	Device     string    `json:"device,omitempty"`
	ExitCode   *int      `json:"exitCode,omitempty"` // nil: it was stopped, or never ended
	LastLine   string    `json:"lastLine,omitempty"`
	LastOutput time.Time `json:"lastOutput,omitzero"`
}
