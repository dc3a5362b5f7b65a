package recovery

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// Evidence is all that a supervisor knows of an attempt that has ended.
type Evidence struct {
	Work      *plan.Work
	Now       time.Time
	SlurmJob  string
	BatchNode string
	Nodes     []string // the attempt's

	Exit Exit
	// Result is what launch train reported, or nil. Of several calls it is the first that failed, or else the last.
	Result *link.Result
	// Hung says that the supervisor killed the command for its silence.
	Hung bool
	// Training is what the attempt printed of its steps and metrics, or nil.
	Training *progress.Status
	// Stall is the one that the attempt ended in, or nil. JudgedHung says that the supervisor ended the attempt for it.
	Stall      *record.Stall
	JudgedHung bool
	// Lost are the attempt's nodes whose watchers fell silent.
	Lost     []string
	Remains  Remains
	DoneFile DoneFile
	// Signal is the last one that reached the command and was not the supervisor's own.
	Signal Sighting

	// JobEnding is why the Slurm job is ending, or nil while it goes on.
	JobEnding *record.Ending
	// Restarting says that the attempt was told to stop for dispatch restart.
	Restarting bool
	// GotTerm says that the supervisor itself has been sent TERM.
	GotTerm bool
	// OwnSignalDue says that the time limit is near enough for Slurm to have sent the job's own --signal.
	OwnSignalDue bool
	// SlurmUnreachable says that the controller answered late or never when the attempt had ended.
	SlurmUnreachable bool
}

// Exit is how the command, or the steps, came to an end.
type Exit struct {
	Code int
	// Failure is set where there is more to say than the code. Step, Node and Rank locate it.
	Failure    *record.Ending
	Step, Node string
	Rank       *int
	// NotFromTraining says that a step other than launch train decided the outcome.
	NotFromTraining bool
}

// Remains is what was found while the attempt's processes were being cleared away.
type Remains struct {
	Unkillable  bool // a process on the batch node outlived SIGKILL
	OutOfMemory bool // the kernel killed a process of the batch step
	// MayBlockSteps says that a step which was left on a lost node would keep new steps from starting.
	MayBlockSteps bool
	LastLines     []string
}

// DoneFile is the state of recovery.doneFile after an exit 0. Its Name is empty if the job has none.
type DoneFile struct {
	Name string
	// Fresh says that the attempt has written it.
	Exists, Fresh bool
}

// Sighting is a signal, and when it was seen. The zero value is no signal.
type Sighting struct {
	Name string // with SIG
	At   time.Time
}

// Verdict is why an attempt ended, and where its first failure was.
type Verdict struct {
	Ending *record.Ending
	Node   string
	Rank   *int
}

// Judge says why an attempt ended.
func Judge(e Evidence) Verdict {
	if e.Exit.NotFromTraining && e.Result != nil && mayFollowFromAnotherStep(e.Result.Reason) {
		e.Result = nil
	}
	ending := *e.weigh(e.ownEnding())
	ending.Time = e.Now
	e.blameStall(&ending)
	verdict := Verdict{Ending: &ending, Node: e.Exit.Node, Rank: e.Exit.Rank}
	if e.Result != nil && e.Result.Reason == ending.Reason {
		verdict.Node, verdict.Rank = e.Result.Node, e.Result.Rank
	}
	if isJudgedHang(&ending) {
		verdict.Node, verdict.Rank = e.Stall.Node, e.Stall.FirstRank()
	}
	if verdict.Node == "" && len(ending.BadNodes) > 0 {
		verdict.Node = ending.BadNodes[0]
	}
	return verdict
}

func mayFollowFromAnotherStep(training record.Reason) bool {
	return training == record.Interrupted || training == record.WorkerFailed || training == record.Hung
}

// ownEnding says how the attempt ended, leaving aside what was done to the job.
func (e Evidence) ownEnding() *record.Ending {
	var own record.Ending
	switch {
	case e.endedForStall():
		own = *e.judgedHang()
	case e.Hung && !e.Remains.Unkillable:
		own = *Interruption(record.Hung, "the command printed nothing for %s (recovery.hangTimeout)", e.Work.Recovery.HangTimeout)
	case len(e.Lost) > 0 && !e.Work.OnlyLaunches():
		own = *Interruption(record.NodeLost, "node %s was silent for %s", strings.Join(e.Lost, ", "), e.Work.Recovery.Lease)
		own.BadNodes = e.Lost
	case e.Remains.Unkillable:
		own = *Interruption(record.NodeLost, "processes on node %s cannot be killed", e.BatchNode)
	case EndsForNaN(e.Work.Recovery, e.Training) && (e.Result == nil || len(e.Result.BadNodes) == 0):
		own = *divergedEnding(e.Training)
	case e.Result != nil && e.Result.Reason != record.Succeeded:
		r := e.Result
		return &record.Ending{Reason: r.Reason, ExitCode: &r.ExitCode, Message: r.Message, BadNodes: r.BadNodes, LastLines: r.LastLines}
	case e.Exit.Failure != nil:
		own = *e.Exit.Failure
	case e.Exit.Code == 0:
		return record.NewEnding(record.Succeeded, 0, "the command exited 0")
	case e.Work.OnlyLaunches():
		own = *ProgramFailed("the launcher", e.Exit.Code)
	default:
		own = *ProgramFailed("the command", e.Exit.Code)
	}
	if own.LastLines == nil {
		own.LastLines = e.Remains.LastLines
	}
	if own.Reason == record.WorkerFailed && (e.Remains.OutOfMemory || slices.ContainsFunc(own.LastLines, saysOutOfMemory)) {
		own.Reason, own.Message = record.OutOfMemory, own.Message+" when the job ran out of memory"
	}
	if unreached := slurm.UnreachedNodes(own.LastLines, e.Nodes); own.Reason == record.WorkerFailed && len(unreached) > 0 {
		return e.unreachedEnding(unreached, own.LastLines)
	}
	return &own
}

// unreachedEnding is that of a command whose srun has met nodes that were dead before any watcher ran there.
func (e Evidence) unreachedEnding(nodes, lastLines []string) *record.Ending {
	ending := Interruption(record.NodeLost, "srun could not reach node %s", strings.Join(nodes, ", "))
	ending.LastLines = lastLines
	// The command runs on the batch node, so only another Slurm job can do without that one.
	if !slices.Contains(nodes, e.BatchNode) {
		ending.BadNodes = nodes
	}
	return ending
}

// weigh chooses between the attempt's own ending and whatever stopped it from outside.
func (e Evidence) weigh(own *record.Ending) *record.Ending {
	// When all the others fall silent, and Slurm's controller too, it is this node that is lost.
	if own.Reason == record.NodeLost && e.SlurmUnreachable && len(own.BadNodes) >= len(e.Nodes)-1 {
		own = Interruption(record.NodeLost, "the batch node %s was cut off from the others and from Slurm", e.BatchNode)
	}
	outside := e.StoppedBy(own.Reason == record.Interrupted)
	switch {
	case own.Reason == record.Succeeded:
		return e.weighSuccess(own, outside)
	case outside == nil:
		return own
	case outside.Reason == record.Cancelled || outside.Cause == record.PrologFailed:
		return outside
	case own.Reason == record.NodeLost && slices.Contains(outside.BadNodes, e.BatchNode):
		return outside // the nodes that seemed silent are not to blame
	case slices.Contains([]record.Reason{record.OutOfMemory, record.BadConfig, record.NodeLost, record.GPUFault, record.Diverged}, own.Reason):
		return own // no stop signal causes these
	}
	return outside
}

// weighSuccess decides whether exit 0 means that the work is finished, since a program that has saved for a stop
// signal exits 0 too.
func (e Evidence) weighSuccess(success, outside *record.Ending) *record.Ending {
	done := e.DoneFile
	// The launcher knows whether a signal came before its workers finished. But when Slurm ends a job it may signal
	// the workers first.
	launcherKnows := e.Work.OnlyLaunches() && !e.GotTerm
	// When Slurm sends TERM to srun's tasks alone, bash text may have gone on to write the done file.
	bashWentOn := e.Signal.Name == "SIGTERM" && e.Work.Command.Bash != ""
	switch {
	case outside != nil && !launcherKnows && (!done.Fresh || bashWentOn):
		return outside
	case done.Name != "" && !done.Exists:
		return Interruption(record.Unfinished, "the command exited 0 without writing %s", done.Name)
	}
	return success
}

// StoppedBy returns what has asked the command to stop, or nil: the job's ending, or a signal that someone else sent
// while the job goes on. launcherSignalled says that launch train has reported such a signal.
func (e Evidence) StoppedBy(launcherSignalled bool) *record.Ending {
	signalled := e.Signal.Name != "" && !e.Work.OnlyLaunches()
	meansStop := e.Signal.Name == "SIGTERM" || e.Signal.Name == "SIG"+e.Work.Signal.Name
	// A program that has run on for long after a signal has not been stopped by it.
	recent := e.Now.Sub(e.Signal.At) < max(e.Work.Signal.Grace, 10*time.Minute)
	switch {
	case e.JobEnding != nil:
		return e.JobEnding
	case e.Restarting:
		return &record.Ending{Reason: record.Restarted, Message: "stopped by dispatch restart", Time: e.Now}
	case (signalled || launcherSignalled) && e.OwnSignalDue:
		return Describe(record.TimeLimit, e.SlurmJob, e.Now)
	case signalled && meansStop && recent:
		return Interruption(record.Interrupted, "the command was sent %s", e.Signal.Name)
	}
	return nil
}

// saysOutOfMemory matches what slurmstepd and srun print when the kernel has killed a task for its memory.
func saysOutOfMemory(line string) bool {
	if strings.HasPrefix(line, "srun: error:") {
		return strings.HasSuffix(line, "Out Of Memory")
	}
	return strings.Contains(line, "Detected") && (strings.Contains(line, "oom-kill event") || strings.Contains(line, "oom_kill event"))
}

// Interruption is an ending that the program did not choose, and so has no exit code of its own.
func Interruption(reason record.Reason, format string, args ...any) *record.Ending {
	return record.NewEnding(reason, exit.Interrupted, format, args...)
}

// ProgramFailed is the ending of a program that exited with a code other than 0.
func ProgramFailed(who string, code int) *record.Ending {
	how := fmt.Sprintf("failed with exit code %d", code)
	if name := unix.SignalName(syscall.Signal(code - 128)); code > 128 && name != "" {
		how = fmt.Sprintf("was killed by %s (exit code %d)", name, code)
	}
	return record.NewEnding(record.WorkerFailed, code, "%s %s", who, how)
}
