package jobfile

import "dispatch-slurm/adapter/internal/job/plan"

// loadTimeMin checks the shortest limit that Slurm may give, and has the jobs that get less than all of their time
// count for less.
func (s *stageLoader) loadTimeMin(asked allocation) {
	least, _ := plan.SlurmTime(string(s.Resources.TimeMin))
	if least == 0 {
		return
	}
	switch at, signal := s.tree.At("resources", "timeMin"), s.work.Signal; {
	case asked.time > 0 && least > asked.time:
		s.report.Errorf(at, "timeMin is %v, which is more than the limit of %v; shorten it, or raise resources.time", least, asked.time)
	case signal.Explicit && signal.Grace >= least:
		s.report.Errorf(at, "a grace of %v leaves no time to work in a limit of %v; shorten signal.grace, or raise timeMin", signal.Grace, least)
	case !s.work.Recovery.ContinuesOn("time-limit"):
		s.report.Warnf(at, "Slurm may end the job after %v, and no further job would follow; add a checkpoint section, or raise recovery.maxJobs", least)
	}
	s.warnOfMinutes("timeMin", s.Resources.TimeMin)
	s.work.Recovery.FullTime = asked.time
}
