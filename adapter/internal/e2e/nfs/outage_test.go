//go:build nfs

package nfs

import (
	"testing"
	"time"
)

// dispatch's own binary is on the server too, and the kernel has dropped what it could of it.
// The pause is half as long again as the lease.
func TestAServerPauseStopsNothing(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		s.train("batch", "--steps 30 --step-time 500ms")
		s.awaitFile("out/checkpoint-5/done")
		s.awaitResidentCode()
		s.PauseServer()
		s.EvictPages()
		time.Sleep(30 * time.Second)
		if s.Exists("out/final.json") {
			t.Fatal("training ended during the pause, so the server cannot have been away")
		}
		s.ResumeServer()
		s.ends(0, "succeeded")
		s.trained(30, 0)
		if s.Exists(".dispatch/bad-nodes") {
			t.Error("a node was blamed for the pause")
		}
	})
}
