package recovery

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/launchfile"
)

// limitMargin is left between the end of the grace and the time limit, for the kill and the records.
const limitMargin = 3 * time.Second

// StopOrder asks whatever is running to save and stop.
type StopOrder struct {
	// Grace is the time for the save. With none, the programs are killed at once.
	Grace time.Duration
	// JobEnding says that Slurm is ending the job, and has sent TERM as far as its process tracker reaches.
	JobEnding bool
	// StepsGotTerm says that Slurm has sent TERM to the steps, as it does at the start of a preemption's grace.
	StepsGotTerm bool
}

// MoreUrgent reports whether the order adds anything to an earlier one.
func (o StopOrder) MoreUrgent(earlier StopOrder) bool {
	return o.Grace < earlier.Grace || o.JobEnding && !earlier.JobEnding
}

// OwnJob is what a supervisor knows of its Slurm job without asking.
type OwnJob struct {
	ID       string
	Options  plan.Options
	Signal   launchfile.Signal
	KillWait time.Duration
	// Restarts is how often it had been requeued before this start. Requeueable says that it may be requeued again.
	Restarts    int
	Requeueable bool
}

// Answer is the outcome of a supervisor's question about its own job.
type Answer struct {
	// Silent says that the controller could not be reached. Otherwise a nil Job is one that it has forgotten.
	Silent bool
	Job    *slurm.Job
	// AfterTerm says that the supervisor had been sent TERM before it asked.
	AfterTerm bool
	// Lost is the record of a watcher that took the batch node for dead, and so cancelled the job.
	Lost *record.Lost
	// Prolog is the job's ending if it was slurmd that cancelled it. See [EndedByProlog].
	Prolog *record.Ending
}

// OnSlurm says what an answer means: why the job is ending, and how to stop its work. Both are nil if it goes on.
func OnSlurm(own OwnJob, answer Answer, now time.Time) (*record.Ending, *StopOrder) {
	job, reason := answer.Job, OwnReason(answer.Job)
	ending := describeReport(cmp.Or(reason, record.NodeLost), own.ID, job, now)
	if reason == record.Cancelled && answer.Lost != nil {
		ending = batchNodeLost(own.ID, answer.Lost.Node, answer.Lost.Time)
	} else if reason == record.Cancelled && answer.Prolog != nil {
		ending = answer.Prolog
	}
	requeued := Requeued(own.Restarts, job)
	if requeued && (job.State != "CANCELLED" || job.FailedProlog != nil) { // a later start's Prolog is no cancel
		ending = requeueEnding(job, now)
	}
	switch {
	case answer.Silent && answer.AfterTerm:
		message := "Slurm job " + own.ID + " was told to end, and Slurm did not say why"
		return &record.Ending{Reason: record.Unknown, Time: now, Message: message}, new(own.AfterTerm())
	case answer.Silent:
		return nil, nil
	case job == nil || job.Ended() || requeued && !job.Completing():
		// Slurm has written this node off, and the next job may be starting.
		return ending, &StopOrder{JobEnding: true}
	case job.Completing():
		return ending, new(own.AfterTerm())
	case reason == record.Preempted:
		// With send_user_signal the steps get nothing, and the batch step gets the job's --signal.
		_, userSignal := own.Options.Get("signal")
		return ending, &StopOrder{Grace: own.Signal.Grace, StepsGotTerm: !userSignal}
	case !answer.AfterTerm:
		return nil, nil
	}
	// The job goes on, so the TERM was the job's own --signal, or somebody's wish.
	ending = Describe(record.TimeLimit, own.ID, now)
	if !own.SignalDue(job.End, now) {
		ending.Reason, ending.Message = record.Cancelled, "the supervisor of Slurm job "+own.ID+" was sent a signal to stop"
	}
	return ending, &StopOrder{Grace: own.Signal.Grace}
}

// AfterTerm is the order for a job that Slurm has begun to end.
func (o OwnJob) AfterTerm() StopOrder {
	return StopOrder{Grace: min(o.Signal.Grace, o.usableKillWait()), JobEnding: true, StepsGotTerm: true}
}

// AtLimit is the order for a job whose time limit is near.
func (o OwnJob) AtLimit(limit, now time.Time) StopOrder {
	return StopOrder{Grace: max(min(o.Signal.Grace, limit.Sub(now)+o.usableKillWait()), 0)}
}

// usableKillWait is the time between Slurm's TERM and its KILL, less some for the records.
func (o OwnJob) usableKillWait() time.Duration { return o.KillWait - min(o.KillWait/4, 2*time.Second) }

// SignalDue reports whether the time limit is near enough for Slurm to have sent the job's own --signal.
func (o OwnJob) SignalDue(limit, now time.Time) bool {
	option, hasSignal := o.Options.Get("signal")
	_, lead, _ := strings.Cut(option, "@")
	seconds, err := strconv.Atoi(lead)
	if err != nil {
		seconds = 60
	}
	// Slurm sends it up to a minute early.
	return hasSignal && !limit.IsZero() && limit.Sub(now) < time.Duration(seconds)*time.Second+time.Minute
}

// SaveTime returns when to send the save signal, or zero for a job with no time limit. cut says that the limit
// has been lowered since the job started.
func (o OwnJob) SaveTime(job *slurm.Job, cut bool) time.Time {
	if job.End.IsZero() {
		return time.Time{}
	}
	lead, whole := o.Signal.Grace+limitMargin, job.End.Sub(job.Start)
	// The limit may be the partition's, which the job file could not be checked against. A job that started too
	// short for its grace must still get some work done, whereas one whose limit was cut must save now.
	tooShort := lead >= whole || !o.Signal.Explicit && lead > whole/2
	if tooShort && !cut {
		lead = whole / 2
	}
	return job.End.Add(-lead)
}
