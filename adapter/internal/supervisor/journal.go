package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
)

const (
	// heartbeat is how often the record is written when nothing has happened.
	heartbeat = 15 * time.Second
	// commitPatience bounds the wait for a disk that hangs.
	commitPatience = 20 * time.Second
	// reserveSize is the room that is set aside for the records that matter most.
	reserveSize = 128 << 10
)

// journal holds this job's record, and writes it on a goroutine of its own: a disk that is full or hangs
// must not keep the supervisor from stopping its workers.
type journal struct {
	path   string
	output *joblog.Log
	dirty  chan chan struct{} // a request to write, with a channel to close afterwards or nil

	mu      sync.Mutex
	job     record.Job
	failing bool
}

func newJournal(path string, job record.Job, output *joblog.Log) *journal {
	return &journal{path: path, job: job, output: output, dirty: make(chan chan struct{}, 1)}
}

// read returns a copy of the record. What it points to is never changed.
func (j *journal) read() record.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	job := j.job
	job.Attempts = slices.Clone(job.Attempts)
	return job
}

// note changes the record, and leaves the writing to the next heartbeat.
func (j *journal) note(change func(*record.Job)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.job)
}

// update changes the record, and has it written soon.
func (j *journal) update(change func(*record.Job)) {
	j.note(change)
	select {
	case j.dirty <- nil:
	default:
	}
}

// commit changes the record, and waits until it has been written or has failed to be.
func (j *journal) commit(change func(*record.Job)) {
	j.note(change)
	written, timeout := make(chan struct{}), time.After(commitPatience)
	select {
	case j.dirty <- written:
	case <-timeout:
		return
	}
	select {
	case <-written:
	case <-timeout:
	}
}

func (j *journal) write() error {
	j.note(func(job *record.Job) { job.Updated = time.Now() })
	job := j.read()
	return record.Write(j.path, &job)
}

func (j *journal) run(ctx context.Context) {
	reserve, reserved := filepath.Join(filepath.Dir(j.path), "reserve"), false
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		var written chan struct{}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case written = <-j.dirty:
		}
		err := j.write()
		// While workers run, their logs would take the room at once.
		if phase := j.read().Phase; reserved && (phase == "ended" || err != nil && written != nil) {
			reserved = os.Remove(reserve) != nil
			if err != nil {
				err = j.write()
			}
		} else if !reserved && err == nil && written == nil && phase == "running" {
			reserved = true
			_ = os.WriteFile(reserve, make([]byte, reserveSize), 0o600) // whatever fits is of use
		}
		if err != nil && !j.failing {
			warning := "the record could not be written from " + time.Now().Format(time.DateTime) + " on, and logs may have gaps: " + err.Error()
			j.output.Printf("warning: %s; the work goes on", warning)
			j.note(func(job *record.Job) {
				job.Warnings = append(job.Warnings[:min(len(job.Warnings), 19):min(len(job.Warnings), 19)], warning)
			})
		}
		j.failing = err != nil
		if written != nil {
			close(written)
		}
	}
}
