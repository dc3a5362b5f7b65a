package coordinator

import (
	"testing"
	"time"
)

func TestAHangIsFoundAcrossManySuspensions(t *testing.T) {
	now := time.Now()
	n := &node{state: joined}
	c := &coordinator{Attempt: attemptOn(1), nodes: []*node{n}, awake: now}
	c.Config.Train.HangTimeout, c.progress.Started = 100*time.Second, now
	// Gang scheduling: the job runs for 30 s in every minute, and prints nothing.
	for ran := 1; ran <= 120; ran++ {
		if now = now.Add(time.Second); ran%30 == 0 {
			now = now.Add(30 * time.Second)
		}
		c.forgivePause(now)
		if n.beat = now; c.hung() != (ran >= 100) {
			t.Fatalf("after %d s of running, hung is %v", ran, c.hung())
		}
	}
}
