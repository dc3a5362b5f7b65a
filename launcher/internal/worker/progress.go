package worker

import (
	"sync"
	"time"

	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/progress"
)

// mostSamples is how many samples all nodes together may send the coordinator at one time.
const mostSamples = 4096

// samples is what the node's workers have printed of their steps and metrics.
type samples struct {
	parser    progress.Parser
	collector *progress.Collector
	// sending keeps them in order.
	sending sync.Mutex
	// news is the sum of the workers' when it was last sent.
	news int64
}

func (c *Crew) newSamples(nodes int) *samples {
	return &samples{parser: progress.NewParser(c.welcome.Metrics), collector: progress.NewCollector(mostSamples / max(nodes, 1))}
}

// sendSamples reports the new samples, after finish has been called on each worker's reader.
func (c *Crew) sendSamples(finish func(*progress.Reader)) {
	s := c.samples.Load()
	if s == nil {
		return
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	for _, w := range *c.workers.Load() {
		finish(w.progress)
	}
	if taken := s.collector.Take(); len(taken) > 0 {
		c.report(wire.Up{Samples: taken})
	}
}

// keepSendingSamples returns when the workers have ended.
func (c *Crew) keepSendingSamples() {
	ended := make(chan struct{})
	go func() { c.running.Wait(); close(ended) }()
	ticks := time.NewTicker(c.welcome.Beat)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			c.sendSamples((*progress.Reader).Flush)
			c.sendNews()
		case <-ended:
			return
		}
	}
}

// sendNews tells the coordinator if a worker has done more than repeat itself since the last call.
func (c *Crew) sendNews() {
	var news int64
	hasStep := false
	for _, w := range *c.workers.Load() {
		activity := w.progress.Activity()
		news, hasStep = news+activity.News, hasStep || activity.HasStep
	}
	if s := c.samples.Load(); news != s.news {
		s.news = news
		c.report(wire.Up{News: &wire.News{HasStep: hasStep}})
	}
}
