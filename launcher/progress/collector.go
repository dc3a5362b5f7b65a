package progress

import (
	"maps"
	"sync"
	"time"
)

// Sample is a step that a rank has reached, or metrics that it has printed, or both.
type Sample struct {
	Rank int       `json:"rank,omitempty"`
	Time time.Time `json:"time"`
	// Position is nil where the rank prints no step, or another rank's step counts.
	Position *Position `json:"position,omitempty"`
	// Sure says that a loss has gone with the count, which otherwise may be of some other work.
	Sure    bool             `json:"sure,omitempty"`
	Metrics map[string]Value `json:"metrics,omitempty"`
}

// Collector holds the samples of any number of ranks until they are taken. The step and each metric come from the
// lowest rank that prints them. It is safe for concurrent use.
type Collector struct {
	mu      sync.Mutex
	limit   int
	samples []Sample
	owners  map[string]int
	// stepper is the last sample whose step was accepted, or nil.
	stepper *Sample
}

// NewCollector returns a Collector that thins its samples out when more than limit are waiting.
func NewCollector(limit int) *Collector {
	return &Collector{limit: max(limit, 16), owners: map[string]int{}}
}

// Add takes over samples, and their maps.
func (c *Collector) Add(samples ...Sample) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sample := range samples {
		maps.DeleteFunc(sample.Metrics, func(name string, _ Value) bool {
			if owner, ok := c.owners[name]; ok && owner < sample.Rank {
				return true
			}
			c.owners[name] = sample.Rank
			return false
		})
		if sample.Position != nil && c.givesStep(sample) {
			c.stepper = &sample
		} else if sample.Position = nil; len(sample.Metrics) == 0 {
			continue
		}
		if len(c.samples) >= c.limit {
			c.thin()
		}
		c.samples = append(c.samples, sample)
	}
}

func (c *Collector) givesStep(sample Sample) bool {
	switch {
	case c.stepper == nil:
		return true
	case sample.Sure != c.stepper.Sure:
		return sample.Sure
	}
	return sample.Rank <= c.stepper.Rank
}

// thin drops every second sample, but none that has a rare metric or a metric's last value.
func (c *Collector) thin() {
	frequency, last := map[string]int{}, map[string]int{}
	for i, sample := range c.samples {
		for name := range sample.Metrics {
			frequency[name], last[name] = frequency[name]+1, i
		}
	}
	kept := c.samples[:0]
	for i, sample := range c.samples {
		keep := i%2 == 0
		for name := range sample.Metrics {
			keep = keep || frequency[name] <= c.limit/(4*len(frequency)) || last[name] == i
		}
		if keep {
			kept = append(kept, sample)
		}
	}
	c.samples = kept
}

// Take returns the samples that have been added since the last call.
func (c *Collector) Take() []Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	samples := c.samples
	c.samples = nil
	return samples
}
