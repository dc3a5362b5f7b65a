package record

import "time"

// Pace returns how long each of a stage's jobs must leave between two queries that can wait, so that together they use
// half of what the site allows their user. It is 0 where the site sets no limit, or a few jobs cannot reach it.
func (s Site) Pace(stage *Stage) time.Duration {
	const few, requestsInAQuery = 3, 3
	together := stage.Sweep.Size()
	if stage.Limited() {
		together = stage.MaxParallel
	}
	return 2 * requestsInAQuery * s.RequestGap * time.Duration(max(together-few, 0))
}
