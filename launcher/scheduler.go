// Package launcher starts one attempt at training on the nodes that a scheduler has given it, and says
// how it ended.
//
// [Train] is the attempt's coordinator. Through the [Scheduler] it starts [Agent] on each node, and
// the agents start the workers.
package launcher

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Scheduler is all that the launcher knows of the system that gave it nodes.
type Scheduler interface {
	// Here describes the node that the caller runs on.
	Here() Node
	// Nodes returns the job's nodes.
	Nodes() ([]string, error)
	// Step returns a command that runs argv once on each of the nodes, with the caller's environment
	// and all of the job's resources there. The options are the user's own.
	Step(nodes, options, argv []string) *exec.Cmd
	// Explain reads the error output of a Step that has failed.
	Explain(stderr string) StepFailure
	// SignalsAll says whether, when the scheduler ends the job, its TERM goes to every process and not
	// only to those that it started.
	SignalsAll(ctx context.Context) (bool, error)
	// WorkerEnvironment turns the environment of a Step's process into a worker's. Given a task, it
	// describes the worker as one that the scheduler had started itself.
	WorkerEnvironment(env []string, task *Task) []string
}

// ShareChecker is a Scheduler that can tell whether a Step's process got all that the job has on its node.
type ShareChecker interface {
	// CheckShare returns an error if training must not start with what the caller got, or else what to warn of.
	CheckShare() (warning string, err error)
}

// Node is one machine of a job.
type Node struct {
	Name string
	CPUs int
	// Job is the scheduler's name for the job. It is empty where no scheduler shares the machine out.
	Job string
}

// Task is a worker's position among all workers, and among those of its node.
type Task struct {
	Rank, World           int
	LocalRank, LocalWorld int
	// Node is the place of the worker's node in Layout, which counts each node's workers.
	Node   int
	Layout []int
}

// StepFailure says why a Step failed. The zero value is a failure of unknown cause.
type StepFailure struct {
	// RetryFor is set if the Step never began, for a cause that may pass within that time.
	RetryFor time.Duration
	// Refused says that the Step's options were wrong.
	Refused bool
	// Advice says what the user can do about it, if anything is known.
	Advice string
	// Dead are nodes that the scheduler could not reach.
	Dead []string
}

// Local is the Scheduler of a machine that has none: one node, all of it the caller's.
type Local struct{}

// Here implements [Scheduler].
func (Local) Here() Node {
	name, err := os.Hostname()
	if name, _, _ = strings.Cut(name, "."); err != nil || name == "" {
		name = "localhost"
	}
	return Node{Name: name, CPUs: runtime.NumCPU()}
}

// Nodes implements [Scheduler].
func (l Local) Nodes() ([]string, error) { return []string{l.Here().Name}, nil }

// Step implements [Scheduler]. It has no use for options.
func (Local) Step(_, _, argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Explain implements [Scheduler].
func (Local) Explain(string) StepFailure { return StepFailure{} }

// SignalsAll implements [Scheduler].
func (Local) SignalsAll(context.Context) (bool, error) { return false, nil }

// WorkerEnvironment implements [Scheduler].
func (Local) WorkerEnvironment(env []string, _ *Task) []string { return env }
