package supervisor

import (
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// simStore is the unit's folder. A turn that is claimed and not yet written has an empty record.
type simStore struct {
	records               map[record.Turn]*record.Job
	requests              map[record.Turn][]record.Request
	marked                bool
	hangsUntil, fullUntil time.Time
}

func (s *simStore) turns() []record.Turn {
	return slices.SortedFunc(maps.Keys(s.records), record.Turn.Compare)
}

func (s *simStore) jobs() (jobs []record.Job) {
	for _, turn := range s.turns() {
		job := *s.records[turn]
		job.Attempts = slices.Clone(job.Attempts)
		jobs = append(jobs, job)
	}
	return jobs
}

// simDisk implements disk for one job.
type simDisk struct{ *simJob }

// access does something to the disk, once that answers.
func (j *simJob) access(what string, do func()) {
	s := j.s
	for wait := s.latency(10*time.Millisecond, what+j.ID); wait > 0; {
		j.spend(wait)
		s.locked(func() {
			if wait = max(time.Until(s.store.hangsUntil), time.Until(j.disklessUntil)); wait <= 0 {
				do()
			} else {
				wait += s.upTo(time.Second, what+j.ID)
			}
		})
	}
}

func (simDisk) Retried() bool               { return false }
func (simDisk) Cached() bool                { return false }
func (simDisk) InputRound() int             { return 1 }
func (simDisk) SealOutput(*record.Job) bool { return false }

func (d simDisk) Shrunk() bool {
	d.access("shrunk", func() {})
	return false
}

func (d simDisk) OutputSize() int64 {
	d.access("size", func() {})
	return 0
}

func (d simDisk) RememberBadNodes(*record.Ending) error {
	d.access("remember", func() {})
	return nil
}

func (d simDisk) Jobs() (jobs []record.Job, err error) {
	d.access("read", func() { jobs = d.s.store.jobs() })
	for i := range jobs {
		if d.s.distort != nil {
			d.s.distort(&jobs[i])
		}
	}
	return jobs, nil
}

func (d simDisk) ClaimTurn() (err error) {
	d.access("claim", func() {
		if d.s.store.records[d.turn] != nil {
			err = fs.ErrExist
		} else {
			d.s.store.records[d.turn] = &record.Job{Turn: d.turn}
		}
	})
	return err
}

func (d simDisk) ReleaseTurn() error {
	d.access("release", func() { delete(d.s.store.records, d.turn) })
	return nil
}

// Write fails on a full disk, except for an awaited record of a job that has had time to set room aside.
func (d simDisk) Write(job record.Job, awaited bool) (err error) {
	d.access("write", func() {
		hasReserve := awaited && job.Worked
		if time.Now().Before(d.s.store.fullUntil) && !hasReserve {
			err = syscall.ENOSPC
			return
		}
		job.Version = record.Version
		d.s.store.records[job.Turn] = &job
	})
	return err
}

func (d simDisk) Look() (seen event.DiskSeen) {
	d.access("look", func() {
		seen.Turns, seen.Requests = d.s.store.turns(), slices.Clone(d.s.store.requests[d.turn])
		seen.Paused, seen.Change = !d.s.steering.paused.IsZero(), d.s.steering.change
		if d.s.store.marked {
			seen.Cancelled = status.CancelledIn(nil, time.Now())
		}
	})
	return seen
}
