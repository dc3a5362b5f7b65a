package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
)

const (
	// cacheLife is how long NFS may hide another machine's writes, with its default mount options.
	cacheLife = time.Minute
	// submitLife is how long a round may stay incomplete before its submitter counts as dead.
	submitLife = 30 * time.Minute
	// staleAfter is the age at which the record of a running job is worth a warning.
	staleAfter = 90 * time.Second
)

// recordAwaited is the message of a unit whose last record NFS may still be hiding.
const recordAwaited = "its Slurm job has ended, and the record is yet to be seen"

// withoutNextJob is the outcome of a unit that would have gone on after a job's ending, and has no job to do so in.
func withoutNextJob(ending record.Ending) *record.Ending {
	ending.Message += "; no further Slurm job was queued"
	return &ending
}

// CancelledIn is the outcome of a unit that has a cancel marker in a round, which may be nil.
func CancelledIn(round *record.Round, at time.Time) *record.Ending {
	message := "cancelled with dispatch cancel"
	if round != nil && round.Error != "" {
		message = "cancelled because the submission failed: " + round.Error
	}
	return &record.Ending{Reason: record.Cancelled, ExitCode: new(exit.Interrupted), Message: message, Time: at}
}

func (in *inspection) unit(key record.Key) *Unit {
	if unit := in.units[key]; unit != nil {
		return unit
	}
	unit := &Unit{ID: in.run.UnitID(key), Stage: key.Stage, Index: key.Index, Params: map[string]any{}}
	unit.Warnings = []string{}
	point := in.run.Stage(key.Stage).Sweep.Point(key.Index)
	for name, value := range point.Scalars {
		unit.Params[name] = value
	}
	for name, paths := range point.Lists {
		unit.Params[name] = paths
	}
	in.units[key] = unit
	if err := in.assessLatest(unit); err != nil {
		unit.State, unit.Message, unit.Damage = Unknown, err.Error(), err
		unit.Warnings = append(unit.Warnings, err.Error())
	}
	unit.Jobs = recovery.Settle(unit.Jobs)
	unit.Warnings = append(unit.Warnings, checkpointWarnings(unit.Jobs)...)
	unit.Attempts, unit.Stalled = attemptsOf(unit.Jobs), stallOf(unit)
	unit.warnOfTraining()
	return unit
}

// load reads the unit's records, and returns the last of the latest round, or nil.
func (in *inspection) load(unit *Unit) (*record.Job, error) {
	jobs, err := in.run.Jobs(unit.Key())
	unit.Jobs = slices.DeleteFunc(jobs, func(job record.Job) bool { return job.Version == 0 || job.Turn.Round > unit.Round })
	if last := unit.LastJob(); last != nil && last.Turn.Round == unit.Round {
		unit.SlurmJob = &last.SlurmJob
		return last, err
	}
	return nil, err
}

// assessLatest goes by the unit's latest round, unless that is a retry which came to nothing.
func (in *inspection) assessLatest(unit *Unit) error {
	place, ok := in.latest[unit.Key()]
	if !ok {
		unsubmitted(unit, in.run.Created, "")
		return nil
	}
	for blank := *unit; ; place, *unit = *place.earlier, blank {
		if err := in.assess(unit, place); err != nil || !in.void(unit, place) {
			return err
		}
	}
}

// void reports that Slurm refused part of a retry, and that this has changed nothing for the unit or its input.
func (in *inspection) void(unit *Unit, place placed) bool {
	return place.round.Error != "" && place.earlier != nil && unit.Done && len(unit.Queued) == 0 &&
		recovery.JobsUsed(record.InRound(unit.Jobs, unit.Round)) == 0 &&
		!slices.ContainsFunc(Needed(in.run, unit.Key()), func(key record.Key) bool {
			needed := in.unit(key)
			return needed.Round == unit.Round && needed.State == Succeeded
		})
}

func (in *inspection) assess(unit *Unit, place placed) error {
	unit.Round = place.round.Number
	before := time.Now()
	last, err := in.load(unit)
	if err != nil {
		return err
	}
	if last == nil || last.Final == nil {
		if id := in.currentJob(place, unit, last); place.round.Observed[id].ID == "" && in.queue(place.round).asked.After(before) {
			if last, err = in.load(unit); err != nil {
				return err
			}
		}
	}
	ownCancel := last != nil && last.Worked && last.Ending != nil && last.Ending.Reason == record.Cancelled
	if last != nil && last.Final != nil {
		final := last.Final
		// The supervisor may have heard of it from Slurm before it saw the marker.
		if (final.Reason == record.Cancelled || final.Reason == record.Paused) && place.round.Cancelled(unit.Key()) ||
			final.Reason == record.Skipped && in.run.CancelledFirst(place.round, unit.Key(), final) {
			final = CancelledIn(place.round, final.Time)
		}
		unit.end(final)
		unit.Warnings = append(unit.Warnings, last.Warnings...)
		notePause(unit, place.round, ownCancel)
		return nil
	}
	in.assessLive(unit, place, last)
	notePause(unit, place.round, ownCancel)
	if copied := in.run.As(in.changes, unit.Key()).Snapshot; copied != nil && unit.Done && last != nil && last.Worked && last.Phase != "ended" {
		unit.Warnings = append(unit.Warnings, "its Slurm job was cut short, so the run's newest files may be only in "+copied.Dir)
	}

	if place.round.Cancelled(unit.Key()) && unit.State != Succeeded && unit.State != Failed {
		done := unit.Done || (unit.State == Pending || unit.State == Paused) && in.slurmErr == nil
		unit.end(CancelledIn(place.round, time.Time{}))
		unit.Done = done
	}
	if recovery.JobsUsed(record.InRound(unit.Jobs, unit.Round)) == 0 && len(in.run.Stage(unit.Stage).Needs) > 0 && place.round.Error == "" {
		if verdict := in.verdict(unit.Key()); verdict.Skip != nil && in.run.CancelledFirst(place.round, unit.Key(), verdict.Skip) {
			unit.end(CancelledIn(place.round, time.Time{}))
		} else if verdict.Skip != nil {
			unit.end(verdict.Skip)
		} else if len(verdict.Waiting) > 0 && unit.State == Pending {
			unit.Message = "waiting for stage " + verdict.Waiting[0].Stage
		}
	}
	return nil
}

// currentJob returns the id of the job that last wrote for the unit, or else of the one that was submitted for it.
func (in *inspection) currentJob(place placed, unit *Unit, last *record.Job) string {
	if last != nil {
		return last.SlurmJob
	}
	return place.submission.Element(place.submission.Job, unit.Index)
}

// nextJob returns the id of the job that has the turn after last, or "". The token finds one whose id
// never reached the records.
func (in *inspection) nextJob(place placed, unit *Unit, last *record.Job) string {
	id, token := place.submission.Job, place.submission.Token
	if last != nil {
		id, token = "", in.run.Token(unit.Key(), last.Turn.Next())
		if last.Standby != nil {
			id = slurm.ArrayID(last.Standby.Job)
		}
	}
	if id == "" && !in.run.Direct {
		id = in.queue(place.round).byToken[token]
	}
	return place.submission.Element(id, unit.Index)
}

// assessLive works out a unit that has no final record.
func (in *inspection) assessLive(unit *Unit, place placed, last *record.Job) {
	round := place.round
	if last != nil {
		unit.Warnings = append(unit.Warnings, last.Warnings...)
		own := in.word(round, last.SlurmJob, last.Start)
		if own == nil && in.silent(round, last.SlurmJob) {
			own = &slurm.Job{ID: last.SlurmJob, State: "RUNNING"}
		}
		requeued := recovery.Requeued(last.Restarts, own) && !own.Completing()
		if own != nil && !own.Ended() && !last.Over() && !requeued {
			in.assessRunning(unit, place, last, own)
			return
		}
		last.Ending = recovery.Conclude(last, own)
		if reason := last.Ending.Reason; (reason == record.SupervisorLost || reason == record.Unknown) && in.unsettled(last.Ending.Time) {
			last.Ending = nil
			unit.State, unit.Message = Running, recordAwaited
			return
		}
		if last.Worked {
			decision := recovery.Decide(in.run.As(in.changes, unit.Key()).Stage(unit.Stage).Recovery, record.InRound(unit.Jobs, unit.Round))
			if decision.Action == recovery.Stop {
				unit.end(decision.Final())
				return
			}
		} else if last.Ending.Reason == record.Cancelled {
			unit.end(last.Ending)
			return
		}
		// A requeued job that has ended since may have had another turn, whose record cannot be seen yet.
		if recovery.ComesBack(last, own) || requeued && in.unsettled(own.End) {
			in.assessNext(unit, place, last, last.SlurmJob)
			in.addStandby(unit, place, last)
			return
		}
	}
	in.assessNext(unit, place, last, in.nextJob(place, unit, last))
}

// addStandby lists the standby that still waits behind a job that has been requeued.
func (in *inspection) addStandby(unit *Unit, place placed, last *record.Job) {
	id := in.nextJob(place, unit, last)
	if standby := in.word(place.round, id, last.Updated); standby != nil && !standby.Ended() && !unit.Done {
		unit.Standby, unit.Queued = &id, append(unit.Queued, *standby)
	}
}

// backup returns the job that takes the turn after last if the one that was queued for it dies in its Prolog, or nil.
func (in *inspection) backup(place placed, unit *Unit, last *record.Job) *slurm.Job {
	if !place.round.Site.Prolog.OnNodes {
		return nil
	}
	turn := record.Turn{Round: place.round.Number, Number: 1}
	if last != nil {
		turn = last.Turn.Next()
	}
	return in.word(place.round, in.queue(place.round).byToken[in.run.BackupToken(unit.Key(), turn)], time.Time{})
}

// addBackup lists the backup too, so that a cancel finds it.
func (in *inspection) addBackup(unit *Unit, place placed, last *record.Job) {
	if backup := in.backup(place, unit, last); backup != nil && backup.Pending() && backup.ID != unit.Queued[0].ID {
		unit.Queued = append(unit.Queued, *backup)
	}
}

// silent reports that there is no word on the job only because Slurm could not be asked.
func (in *inspection) silent(round *record.Round, id string) bool {
	return round.Observed[id].ID == "" && in.queue(round).err != nil
}

// unsettled reports that a record written at the given time may not be visible yet.
func (in *inspection) unsettled(written time.Time) bool {
	return time.Since(written) < cacheLife && in.run.Home().Cached()
}

func (in *inspection) assessRunning(unit *Unit, place placed, last *record.Job, own *slurm.Job) {
	unit.State, unit.Queued = Running, []slurm.Job{*own}
	switch {
	case !own.Running() && !own.Completing():
		unit.State, unit.Message = Unknown, fmt.Sprintf("Slurm job %s is in the state %s", own.ID, own.State)
	case last.Ending != nil:
		unit.Message = last.Ending.Message
	case last.Phase == "holding":
		unit.Message = "the restart has failed; the allocation waits a few minutes for another 'dispatch restart'"
	case last.Phase == "running" && len(last.Attempts) > 0 && last.Attempts[len(last.Attempts)-1].Decision != "":
		ended := last.Attempts[len(last.Attempts)-1]
		unit.Message = ended.Ending.Message + "; " + ended.Decision
	case last.Phase == "running":
		unit.Message = fmt.Sprintf("attempt %d is running", len(recovery.Attempts(unit.Jobs)))
	default:
		unit.Message = cmp.Or(map[string]string{"setup": "in setup", "teardown": "in teardown"}[last.Phase], last.Phase)
	}
	if age := time.Since(last.Updated); age > staleAfter && own.State == "RUNNING" {
		unit.Warnings = append(unit.Warnings, fmt.Sprintf(
			"the supervisor has written no record for %s: its node may be down, or the disk under %s full or hanging", age.Round(time.Second), in.run.Home()))
	}
	id := in.nextJob(place, unit, last)
	standby := in.word(place.round, id, last.Updated)
	switch {
	case standby != nil && !standby.Ended():
		unit.Standby, unit.Queued = &id, append(unit.Queued, *standby)
		in.addBackup(unit, place, last)
	case last.Ending != nil || last.Phase == "teardown":
	case id != "" && in.silent(place.round, id):
		unit.Standby = &id
	case id != "":
		unit.Unprotected = new(fmt.Sprintf("its standby, Slurm job %s, was cancelled", id))
	case last.Standby != nil && last.Standby.Error != "":
		unit.Unprotected = new("its standby could not be queued: " + last.Standby.Error)
		if last.Standby.Requeue {
			*unit.Unprotected += "; the job will be requeued instead"
		}
	}
	if unit.Unprotected != nil {
		unit.Message += "; unprotected: " + *unit.Unprotected
		unit.Warnings = append(unit.Warnings, "unprotected: "+*unit.Unprotected)
	}
}

// assessNext works out a unit whose next step is a Slurm job that has written nothing yet.
func (in *inspection) assessNext(unit *Unit, place placed, last *record.Job, id string) {
	if id != "" {
		unit.SlurmJob = &id
	}
	after := ""
	if last != nil && last.Worked {
		after = " (" + last.Ending.Message + ")"
	}
	written := place.round.Created
	if last != nil {
		written = last.Updated
	}
	next := in.word(place.round, id, written)
	if early := recovery.EndedBeforeStart(next); early != nil {
		if backup := in.backup(place, unit, last); backup != nil {
			id, next, after = backup.ID, backup, " ("+early.Message+")"
		}
	}
	switch {
	case next == nil && in.silent(place.round, id):
		unit.State, unit.Message = Pending, "queued"+after
	case id == "" && last == nil && place.round.Complete:
		unit.end(&record.Ending{Reason: record.BadConfig, ExitCode: new(exit.Usage), Message: "never submitted: " + place.round.Error})
	case id == "" && last == nil:
		unsubmitted(unit, place.round.Created, place.round.Error)
	case id == "":
		unit.end(withoutNextJob(*last.Ending))
	case next == nil:
		unit.end(&record.Ending{Reason: record.Unknown, Message: fmt.Sprintf(
			"Slurm job %s left the queue without starting the unit, and Slurm no longer says why; scancel is the usual cause", id)})
	case !next.Ended():
		unit.State, unit.Message, unit.Queued = Pending, "queued"+after, []slurm.Job{*next}
		in.addBackup(unit, place, last)
		if next.Running() || next.Completing() {
			unit.State, unit.Message = Running, "starting"+after
		} else if !next.Pending() {
			unit.State, unit.Message = Unknown, fmt.Sprintf("Slurm job %s is in the state %s", id, next.State)
		}
	// However a job that had nodes has ended, it may have queued a standby. After a cancel that does nothing.
	case next.Nodes != "" && in.unsettled(next.End) && !place.round.Cancelled(unit.Key()):
		unit.State, unit.Message = Running, recordAwaited
	case recovery.EndedBeforeStart(next) != nil:
		unit.end(recovery.EndedBeforeStart(next))
	case recovery.SlurmReason(next) != "":
		unit.end(recovery.Describe(recovery.SlurmReason(next), id, next.End))
	case in.unsettled(next.End):
		unit.State, unit.Message = Running, recordAwaited
	default:
		unit.end(&record.Ending{Reason: record.BadConfig, ExitCode: new(exit.Usage), Time: next.End, Message: fmt.Sprintf(
			"Slurm job %s ended as %s before dispatch recorded anything; its node may not see %s or be able to write there, or to run dispatch: try 'dispatch doctor --job'",
			id, next.State, in.run.Home())})
	}
}

func unsubmitted(unit *Unit, since time.Time, failure string) {
	if failure == "" && time.Since(since) < submitLife {
		unit.State, unit.Message = Pending, "being submitted"
		return
	}
	unit.end(&record.Ending{Reason: record.Unknown, Message: "never submitted: " + cmp.Or(failure, "dispatch was stopped first")})
}
