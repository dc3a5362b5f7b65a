package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// SlurmReason returns why Slurm has ended a job or is about to, or "" if it has not said.
func SlurmReason(job *slurm.Job) record.Reason {
	if job == nil {
		return ""
	}
	preempted := !job.PreemptTime.IsZero()
	switch job.State {
	case "CANCELLED":
		return record.Cancelled
	case "TIMEOUT", "DEADLINE":
		return record.TimeLimit
	case "PREEMPTED":
		// A job that was preempted and requeued gets this state again when its next start ends by itself.
		if job.Restarts > 0 && !preempted {
			return ""
		}
		return record.Preempted
	case "NODE_FAIL", "BOOT_FAIL":
		return record.NodeLost
	case "OUT_OF_MEMORY":
		return record.OutOfMemory
	}
	switch {
	case job.Completing() && job.Reason == "TimeLimit":
		return record.TimeLimit
	case job.Completing() && job.Reason == "NodeDown":
		return record.NodeLost
	case job.Running() && preempted:
		return record.Preempted
	}
	return ""
}

// OwnReason is SlurmReason for a job whose supervisor is alive, and which Slurm alone can thus be
// ending. When it ends a preempted job it sets PreemptTime to the end time, so an older PreemptTime
// means a cancel during the grace.
func OwnReason(job *slurm.Job) record.Reason {
	if reason := SlurmReason(job); reason != "" || job == nil || !job.Completing() {
		return reason
	}
	if !job.PreemptTime.IsZero() && !job.PreemptTime.Before(job.End.Add(-time.Second)) {
		return record.Preempted
	}
	return record.Cancelled
}

// Describe puts into words a reason that came from Slurm.
func Describe(reason record.Reason, id string, at time.Time) *record.Ending {
	words := map[record.Reason]string{
		record.Cancelled:      "was cancelled",
		record.TimeLimit:      "reached its time limit",
		record.Preempted:      "was preempted",
		record.NodeLost:       "lost a node",
		record.OutOfMemory:    "ran out of memory",
		record.SupervisorLost: "lost its supervisor, which was killed or could not write its record",
	}
	ending := &record.Ending{Reason: reason, Time: at, ExitCode: new(exit.Interrupted)}
	ending.Message = fmt.Sprintf("Slurm job %s %s", id, cmp.Or(words[reason], "has ended, and nothing says how"))
	switch reason {
	case record.Unknown:
		ending.ExitCode = nil
	case record.OutOfMemory:
		ending.ExitCode = new(128 + 9)
	}
	return ending
}

// Conclude says how a Slurm job ended, from its record and from Slurm's last report, which is nil if
// Slurm has forgotten it.
func Conclude(job *record.Job, report *slurm.Job) *record.Ending {
	at := job.Updated
	requeued := Requeued(job.Restarts, report)
	if report != nil && report.End.After(at) && (!requeued || report.Ended()) {
		at = report.End
	}
	if job.Lost != nil {
		return batchNodeLost(job.SlurmJob, job.Lost.Node, job.Lost.Time)
	}
	reason := SlurmReason(report)
	recorded := job.Ending != nil && job.Ending.Reason != record.Unknown
	switch prolog := EndedByProlog(job, report); {
	case recorded && job.Ending.Requeued && report == nil:
		// It has left the queue without starting again, and scancel is the usual cause.
		reason = record.Unknown
	case recorded && (reason != record.Cancelled || job.Ending.Reason == reason):
		return job.Ending
	case recorded && job.Ending.Cause == record.PrologFailed && !job.Ending.Requeued && !report.CancelledByUser:
		return job.Ending // the cancel was slurmd's, even if the node has been put back since
	case prolog != nil:
		return prolog
	case requeued && reason != record.Cancelled:
		return requeueEnding(report, at)
	case reason == "" && report != nil && slices.Contains([]string{"FAILED", "COMPLETED", "PREEMPTED"}, report.State):
		reason = record.SupervisorLost
	case reason == "":
		reason = record.Unknown
	}
	// Had another node been lost, the supervisor would have lived to record it.
	if reason == record.NodeLost && job.Ending == nil && len(job.Nodes) > 0 {
		return batchNodeLost(job.SlurmJob, job.Nodes[0], at)
	}
	return describeReport(reason, job.SlurmJob, report, at)
}

func batchNodeLost(id, node string, at time.Time) *record.Ending {
	ending := Describe(record.NodeLost, id, at)
	ending.Message, ending.BadNodes = fmt.Sprintf("Slurm job %s lost its batch node %s", id, node), []string{node}
	return ending
}
