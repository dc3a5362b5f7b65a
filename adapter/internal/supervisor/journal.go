package supervisor

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

const (
	// commitPatience bounds the wait for a record that the job can go on without.
	commitPatience = 20 * time.Second
	mostWarnings   = 20
)

// journal is how far the job's record has reached the disk. It is written in the background, one write at a time,
// so that a disk that is full or hangs never keeps the supervisor from stopping its workers.
type journal struct {
	// Each of these numbers a change: the latest, the latest that is awaited, the latest that a write has been started
	// for, and the latest that has been written or has failed to be.
	changed, awaited, started, settled int
	failing                            bool
}

// snapshot returns a copy of the record for the disk. What else it points to is never changed.
func (l *loop) snapshot() record.Job {
	l.job.Updated = time.Now()
	job := l.job
	job.Attempts = slices.Clone(job.Attempts)
	return job
}

// save has the record written soon. A change that is not saved waits for the next heartbeat.
func (l *loop) save() { l.journal.changed++ }

// commit waits until the record has been written, or has failed to be.
func (l *loop) commit(patience time.Duration) {
	l.save()
	change := l.journal.changed
	l.journal.awaited = change
	l.awaitWithin(patience, func() bool { return l.journal.settled >= change })
}

func (l *loop) tendJournal() {
	j := &l.journal
	if l.phase == waking || j.started > j.settled {
		return
	}
	if j.changed == j.settled && l.passed(l.job.Updated.Add(record.Heartbeat)) {
		l.save()
	}
	if j.changed > j.settled {
		job, change, awaited := l.snapshot(), j.changed, j.awaited > j.settled
		j.started = change
		l.background(func(w *world) event.Event {
			return event.RecordWritten{Change: change, Err: w.disk.Write(job, awaited)}
		})
	}
}

func (l *loop) recordWritten(e event.RecordWritten) {
	if e.Err != nil && !l.journal.failing {
		warning := fmt.Sprintf("the record could not be written from %s on, and logs may have gaps: %v", time.Now().Format(time.DateTime), e.Err)
		l.logf("warning: %s; the work goes on", warning)
		l.job.Warnings = slices.Concat(l.job.Warnings[:min(len(l.job.Warnings), mostWarnings-1)], []string{warning})
	}
	l.journal.settled, l.journal.failing = e.Change, e.Err != nil
}

// warnf records a fault that does not stop the work.
func (l *loop) warnf(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(l.job.Warnings, warning) && len(l.job.Warnings) < mostWarnings {
		l.job.Warnings = append(l.job.Warnings, warning)
		l.logf("warning: %s", warning)
		l.save()
	}
}

func (l *loop) outputMoved(e event.OutputMoved) {
	l.job.Output, l.job.Error = e.Stdout, e.Stderr
	l.save()
}

// sealOutput records where this job's part ends in files that other runs may append to.
func (l *loop) sealOutput() {
	job := l.snapshot()
	if callWorld(l, func(w *world) bool { return w.disk.SealOutput(&job) }) {
		l.job.Output, l.job.Error = job.Output, job.Error
		l.commit(commitPatience)
	}
}

func (l *loop) rememberBadNodes(ending *record.Ending) {
	if len(ending.BadNodes) == 0 {
		return
	}
	disk := l.disk
	if err, _ := callWithin(l, diskDelay, func() error { return disk.RememberBadNodes(ending) }); err != nil {
		l.logf("cannot remember the bad node: %v", err)
	}
}
