package jobfile

import (
	"time"

	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/yamlfile"
)

// settleStalls says what the supervisor does about stalls, given the job file's or the launch document's settings.
func (s *stageLoader) settleStalls(hangTimeout *yamlfile.Node, stallAfter time.Duration) {
	policy, hangs := &s.work.Recovery, launchfile.HangsOf(hangTimeout)
	policy.StallAfter, policy.FixedHangTimeout = stallAfter, hangs == launchfile.TimedHangs && policy.HangTimeout == 0
	if hangs == launchfile.NoHangs {
		policy.StallAfter = 0
	}
}
