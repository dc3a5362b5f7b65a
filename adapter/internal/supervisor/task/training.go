package task

import (
	"context"
	"io"
	"math"
	"sync"
	"time"

	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/progress"
)

const (
	// mostSamples is how many of a command's samples are kept of each second.
	mostSamples = 4096
	// commandRank is after every worker's.
	commandRank = math.MaxInt32
)

// training follows the steps and metrics that an attempt prints. A launcher's agents read its workers' output, and the
// rest is read here.
type training struct {
	*base
	recorder *progress.Recorder
	// reader takes the command's output.
	reader    *progress.Reader
	collector *progress.Collector

	// merged keeps the last lines of a launcher that has left from passing for the command's own.
	merged *progress.Collector

	// mu keeps the samples, and the events about them, in order.
	mu sync.Mutex
	// launchers counts those that are running. The command's output then only repeats their workers'.
	launchers int
}

func newTraining(b *base) *training {
	t := &training{base: b, collector: progress.NewCollector(mostSamples), merged: progress.NewCollector(4 * mostSamples)}
	t.recorder = progress.NewRecorder(progress.Options{Dir: b.dir, Earlier: b.attempt.Earlier})
	t.reader = progress.NewReader(progress.NewParser(b.Work.Patterns()), commandRank, t.collector)
	if !b.Work.OnlyLaunches() {
		go t.follow(b.ctx)
	}
	return t
}

// inlet returns a way in for one of the command's streams.
func (t *training) inlet() io.Writer {
	if t.Work.OnlyLaunches() {
		return io.Discard
	}
	return t.reader.Inlet()
}

func (t *training) follow(ctx context.Context) {
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	var news int64
	for {
		select {
		case <-ticks.C:
			t.takeOutput(0)
			if activity := t.reader.Activity(); activity.News != news {
				news = activity.News
				t.Post(event.Advanced{Attempt: t.attempt.Number, HasStep: activity.HasStep})
			}
		case <-ctx.Done():
			return
		}
	}
}

// takeOutput records what the command has printed. joined is +1 for a launcher that has come, -1 for one that has left, or 0.
func (t *training) takeOutput(joined int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reader.Flush()
	if samples := t.collector.Take(); t.launchers == 0 {
		t.record(samples)
	}
	t.launchers += joined
}

// takeSamples records what a launcher has reported.
func (t *training) takeSamples(samples []progress.Sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(samples)
}

func (t *training) record(samples []progress.Sample) {
	t.merged.Add(samples...)
	if samples = t.merged.Take(); len(samples) > 0 {
		t.recorder.Add(samples...)
		t.Post(event.Trained{Attempt: t.attempt.Number, Status: t.recorder.Status()})
	}
}

// finish takes the last of the output, and writes the attempt's curves.
func (t *training) finish() {
	t.reader.Close()
	t.takeOutput(0)
	if err := t.recorder.Close(diskPatience); err != nil {
		t.Log.Printf("the curves of attempt %d may be incomplete: %v", t.attempt.Number, err)
	}
}
