// Package wire is the conversation between a coordinator and its agents. Both ends are the same
// binary, so it has no versions.
//
// In a healthy attempt an agent says Hello, Ready, Started, an Exit for each worker, and Done; the
// coordinator answers Welcome, Start and Release. Beats go back and forth throughout.
package wire

import (
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// Up is a message from an agent. One field is set.
type Up struct {
	Hello   *Hello   `json:",omitempty"`
	Beat    *Beat    `json:",omitempty"`
	Ready   *Ready   `json:",omitempty"`
	Started bool     `json:",omitempty"`
	Exit    *Exit    `json:",omitempty"`
	Problem *Problem `json:",omitempty"`
	Note    string   `json:",omitempty"`
	// Samples are the steps and metrics that the workers have printed since the last.
	Samples []progress.Sample `json:",omitempty"`
	// News says that a worker has printed something other than a repetition.
	News *News `json:",omitempty"`
	// Suspicion is a sign of trouble with the node's GPUs that counts only if the workers failed too.
	Suspicion string `json:",omitempty"`
	// Signalled is a stop signal that came from outside the launcher.
	Signalled syscall.Signal `json:",omitempty"`
	Dumped    bool           `json:",omitempty"`
	// Done says that no process of the attempt is left on the node.
	Done bool `json:",omitempty"`
}

// Down is a message from the coordinator. One field is set.
type Down struct {
	Welcome *Welcome `json:",omitempty"`
	// Echo returns a Beat's Clock, and so renews the lease from the moment that the Beat was sent.
	Echo    time.Duration `json:",omitempty"`
	Start   *Start        `json:",omitempty"`
	Stop    *Stop         `json:",omitempty"`
	Dump    bool          `json:",omitempty"`
	Kill    bool          `json:",omitempty"`
	Release *Release      `json:",omitempty"`
}

// Hello opens a connection.
type Hello struct {
	Node    string
	Machine string // see Machine
	// Swept comes from a keeper whose agent has died: it has killed what the agent left.
	Swept *Problem `json:",omitempty"`
}

// Welcome tells an agent what it needs before the world's shape is known.
type Welcome struct {
	Lease, Beat time.Duration
	Signal      syscall.Signal // the save signal
	Health      string
	Dir         string
	Head        bool // this agent chooses the rendezvous port
	Restart     bool
	Metrics     map[string]string `json:",omitempty"`
}

// Beat is an agent's sign of life.
type Beat struct {
	Clock time.Duration // since the agent began
	// Quiet is the time since a worker last printed; zero if none has.
	Quiet time.Duration `json:",omitempty"`
}

// News is sent at most once a beat.
type News struct {
	// HasStep says that a step can be read from a worker's output.
	HasStep bool `json:",omitempty"`
}

// Ready describes a node that can start workers.
type Ready struct {
	Devices []string
	CPUs    int
	Health  string
	Port    int
}

// Start tells an agent to start its workers.
type Start struct {
	Job   runner.Job
	Place runner.Place
}

// Stop asks for the save signal.
type Stop struct {
	// Expect says that the scheduler is probably sending that signal to the workers itself.
	Expect bool
	// Later begins the grace, and leaves the signal to another Stop.
	Later bool
}

// Exit is the end of one worker.
type Exit struct {
	// Process is the rank that names the process and its log, and Rank the one that failed. They
	// differ where the process is a launcher with ranks of its own.
	Process, Rank int
	Code          int            // 128+N for a signal
	Signal        syscall.Signal `json:",omitempty"`
	// Stopped says that the launcher killed it.
	Stopped     bool `json:",omitempty"`
	OutOfMemory bool `json:",omitempty"`
	// Raised is how long ago it began to print a traceback; zero unless that is its last output.
	Raised time.Duration `json:",omitempty"`
	// Peer says that it complained of losing another rank.
	Peer      bool          `json:",omitempty"`
	Quiet     time.Duration `json:",omitempty"`
	LastLines []string      `json:",omitempty"`
}

// Problem ends an attempt for a cause other than a worker's exit.
type Problem struct {
	Reason  link.Reason
	Code    int
	Message string
	// SaveFirst says that the workers can still work, and should get to save.
	SaveFirst bool `json:",omitempty"`
}

// Release lets an agent flush its output and exit.
type Release struct {
	// Failed withholds the tracebacks of every process but Blamed, which may be -1.
	Failed bool
	Blamed int
}
