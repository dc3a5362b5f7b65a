package recovery

// This file tells what a site does to a job from a cancel: requeues, failed Prologs and limits on usage.

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Requeued reports whether Slurm has requeued a job since the start of it that had the given restart count.
func Requeued(restarts int, report *slurm.Job) bool {
	return report != nil && report.Restarts > restarts
}

// TurnAfterRequeue returns the turn of a Slurm job that starts again, and so still has the ticket of its first start.
// It is the one after the last that the job has had. jobs are the unit's, in order.
func TurnAfterRequeue(ticket record.Turn, id string, jobs []record.Job) record.Turn {
	turn := ticket
	for _, job := range record.InRound(jobs, ticket.Round) {
		if job.Turn == turn && job.SlurmJob == id {
			turn = turn.Next()
		}
	}
	return turn
}

// ComesBack reports whether a job's successor is the same Slurm job, requeued. report is nil if Slurm has forgotten it.
func ComesBack(job *record.Job, report *slurm.Job) bool {
	byItself := job.Standby != nil && job.Standby.Requeue
	switch {
	case report == nil:
		return byItself
	case report.Ended():
		return byItself && Requeued(job.Restarts, report)
	}
	return byItself || Requeued(job.Restarts, report) || job.Ending != nil && job.Ending.Requeued
}

// requeueEnding is the ending of a job that someone other than its supervisor has requeued.
func requeueEnding(report *slurm.Job, at time.Time) *record.Ending {
	ending := Describe(record.Preempted, report.ID, at)
	ending.Requeued = true
	switch {
	case report.HeldAfterLaunchFailure():
		ending.Reason, ending.Cause = record.NodeLost, record.PrologFailed
		ending.Message = "Slurm job " + report.ID + " was requeued, since the Prolog failed on one of its nodes"
	case report.Completing() && !report.PreemptTime.IsZero():
		ending.Message += " and requeued"
	default:
		ending.Message = "Slurm job " + report.ID + " was requeued, by an administrator or by Slurm"
	}
	return ending
}

// RequeueStep is what a supervisor that has no standby does next to have its own job requeued.
type RequeueStep int

// The steps. Slurm would requeue a cancelled job too, so only one that is known not to be is requeued as it ends.
const (
	RequeueDone RequeueStep = iota
	RequeueRunning
	RequeueEnding
	RequeueIfPreempted // a cancel just as the grace begins looks the same, so accounting must confirm it
	RequeueCancelled
	RequeueTooLate
)

// NextRequeueStep goes by Slurm's report on the supervisor's own job.
func NextRequeueStep(restarts int, report *slurm.Job) RequeueStep {
	switch reason := OwnReason(report); {
	case report != nil && report.State == "CANCELLED":
		return RequeueCancelled
	case report == nil || report.Ended():
		return RequeueTooLate
	case Requeued(restarts, report):
		return RequeueDone
	case !report.Completing():
		return RequeueRunning
	case reason == record.Cancelled:
		return RequeueCancelled
	case reason == record.Preempted:
		return RequeueIfPreempted
	}
	return RequeueEnding
}

func prologEnding(report *slurm.Job) *record.Ending {
	node := report.FailedProlog.Node
	ending := Describe(record.NodeLost, report.ID, report.End)
	ending.Cause, ending.Message = record.PrologFailed, "Slurm job "+report.ID+" ended because the Prolog failed on "
	if node == "" {
		ending.Message += "one of its nodes"
	} else {
		ending.Message, ending.BadNodes = ending.Message+"node "+node, []string{node}
	}
	return ending
}

// EndedByProlog returns the ending of a job that Slurm has cancelled for a failed Prolog although its supervisor had
// started, or nil. Another job's Prolog can drain a shared node at any time, which must not undo a scancel. So the
// drain must follow the cancel, on a node where the job has yet to run anything.
func EndedByProlog(job *record.Job, report *slurm.Job) *record.Ending {
	if report == nil || report.FailedProlog == nil || report.FailedProlog.Time.Before(report.End) {
		return nil
	}
	var used []string
	// Under PrologFlags=Alloc the script can start in the moment between the failure and the cancel.
	if report.End.Sub(job.Start) > 5*time.Second {
		used = slices.Clone(job.Nodes[:min(len(job.Nodes), 1)])
	}
	for _, attempt := range job.Attempts {
		if !attempt.Progress.Started.IsZero() {
			used = append(used, attempt.Nodes...)
		}
	}
	if slices.Contains(used, report.FailedProlog.Node) {
		return nil
	}
	return prologEnding(report)
}

// EndedBeforeStart returns the ending of a job that has left no record, if it is provably the site's doing, or nil.
func EndedBeforeStart(report *slurm.Job) *record.Ending {
	if report == nil || !report.Ended() {
		return nil
	}
	if report.FailedProlog != nil {
		return prologEnding(report)
	}
	reason := SlurmReason(report)
	if reason != record.Preempted && reason != record.NodeLost {
		return nil
	}
	ending := Describe(reason, report.ID, report.End)
	ending.Message += " before its script had started"
	return ending
}

// timedOutEarly reports that Slurm has timed a job out well before its own limit, as it does when a QOS or an
// association has run out of minutes. It says which only in its log. Limits are whole minutes, hence the margin.
func timedOutEarly(report *slurm.Job) bool {
	return report != nil && report.End.Sub(report.Start) < report.Limit-2*time.Minute
}

// describeReport is Describe with what Slurm's report adds.
func describeReport(reason record.Reason, id string, report *slurm.Job, at time.Time) *record.Ending {
	ending := Describe(reason, id, at)
	if reason == record.TimeLimit && timedOutEarly(report) {
		ending.Cause = record.UsageLimit
		ending.Message = fmt.Sprintf("Slurm job %s was timed out after %s of its %s, by a limit of its QOS, account or reservation",
			id, report.End.Sub(report.Start), report.Limit)
	}
	return ending
}
