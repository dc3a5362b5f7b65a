package supervisor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
)

// reserveSize is the room that is set aside for the records that matter most.
const reserveSize = 128 << 10

// realDisk implements disk with the files under DISPATCH_HOME.
type realDisk struct {
	unit
	log *joblog.Log
	// reserved belongs to Write, of which one call runs at a time.
	reserved bool
}

func (r *realDisk) Retried() bool {
	rounds, _ := r.run.Rounds() // if they cannot be read, this job's turn settles it
	return slices.ContainsFunc(rounds, func(round *record.Round) bool {
		return round.Number > r.turn.Round && round.Error == "" && round.Submission(r.key) != nil
	})
}

func (r *realDisk) Cached() bool { return r.run.Home().Cached() }

func (r *realDisk) Jobs() ([]record.Job, error) { return r.run.Jobs(r.key) }

func (r *realDisk) ClaimTurn() error { return r.run.ClaimTurn(r.key, r.turn) }

func (r *realDisk) ReleaseTurn() error { return os.Remove(r.run.JobDir(r.key, r.turn)) }

func (r *realDisk) Shrunk() bool { return r.run.Shrunk(r.key, r.turn) }

func (r *realDisk) Write(job record.Job, awaited bool) error {
	path, reserve := r.run.JobPath(r.key, r.turn), filepath.Join(r.run.JobDir(r.key, r.turn), "reserve")
	err := record.Write(path, &job)
	switch {
	// The reserve is kept while workers run, since their logs would take the room at once.
	case r.reserved && (job.Phase == "ended" || err != nil && awaited):
		r.reserved = os.Remove(reserve) != nil
		if err != nil {
			err = record.Write(path, &job)
		}
	case !r.reserved && err == nil && !awaited && job.Phase == "running":
		r.reserved = true
		_ = os.WriteFile(reserve, make([]byte, reserveSize), 0o600) // whatever fits is of use
	}
	return err
}

func (r *realDisk) Look() (seen event.DiskSeen) {
	seen.Turns, seen.Requests, _ = r.run.TurnsAndRequests(r.key, r.turn) // a list without this job's turn counts for nothing
	seen.Change, _ = r.run.LatestChange()                                // the next look tries again
	var cancelled bool
	if cancelled, seen.Paused = r.run.Marked(r.turn.Round, r.key); cancelled {
		round, _ := r.run.Round(r.turn.Round) // it only chooses the words
		seen.Cancelled = status.CancelledIn(round, time.Now())
	}
	return seen
}

func (r *realDisk) RememberBadNodes(ending *record.Ending) error {
	return badnodes.Remember(r.run.Home(), r.round.Site.Name, r.run.UnitID(r.key), ending)
}

func (r *realDisk) OutputSize() int64 {
	r.log.Flush()
	stdout, _ := r.log.Places()
	return stdout.Offset
}

func (r *realDisk) SealOutput(job *record.Job) bool {
	if strings.HasPrefix(job.Output.Path, r.run.Dir+"/") && job.Error.Path == "" {
		return false // no other run appends to it
	}
	r.log.Flush()
	stdout, stderr := r.log.Places()
	job.Output.Seal(stdout.Offset)
	job.Error.Seal(stderr.Offset)
	return true
}
