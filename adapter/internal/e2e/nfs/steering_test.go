//go:build nfs

package nfs

import "testing"

// The batch node has listed the run's folders many times before each of these commands writes to them.
func TestSteeringReachesAJobThroughNFS(t *testing.T) {
	onNFS(t, 2, func(s *site) {
		s.train("batch", "--steps 10 --save-every 3 --wait 4:never --wait 7:never")
		s.WaitForText(".dispatch/runs/"+s.run+"/output.log", "waiting at step 4")
		s.runningJob()
		s.MustRun("dispatch", "restart", s.run, "--set", "setup=echo $DISPATCH_RUN >changed")
		s.awaitFile("changed")
		s.WaitForText(".dispatch/runs/"+s.run+"/output.log", "waiting at step 7")
		s.MustRun("dispatch", "pause", s.run)
		s.MustRun("dispatch", "resume", s.run)
		s.ends(0, "restarted", "paused", "succeeded")
		s.trained(10, 7)
	})
}
