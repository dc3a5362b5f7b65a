package jobfile

import (
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/yamlfile"
)

// reasonsToContinue are the reasons after which a unit can go on in a further Slurm job.
var reasonsToContinue = []string{
	"time-limit", "preempted", "node-lost", "gpu-fault", "unfinished", "supervisor-lost", "interrupted", "worker-failed", "hung", "setup-failed",
}

// loadContinueOn follows the budgets, which it is checked against.
func (s *stageLoader) loadContinueOn() {
	n, r := s.tree.Get("recovery", "continueOn"), &s.work.Recovery
	if n == nil {
		return
	}
	for i, reason := range s.Recovery.ContinueOn.list() {
		if !slices.Contains(reasonsToContinue, reason) {
			advice := "use " + strings.Join(reasonsToContinue, ", ")
			if near := yamlfile.Closest(reason, reasonsToContinue); near != "" {
				advice = "did you mean " + strconv.Quote(near) + "?"
			}
			s.report.Errorf(n.At(strconv.Itoa(i)), "%q is no reason after which a unit can go on; %s", reason, advice)
		} else if !slices.Contains(r.ContinueOn, reason) {
			r.ContinueOn = append(r.ContinueOn, reason)
		}
	}
	switch {
	case n.Kind != yamlfile.Mapping && !n.Unknown && len(s.Recovery.ContinueOn.list()) == 0:
		s.report.Errorf(n.Position, "recovery.continueOn is empty; for no further Slurm job, write maxJobs: 1 in its place")
	case r.MaxJobs == 1:
		s.report.Warnf(n.Position, "continueOn is about further Slurm jobs, and maxJobs is 1; raise or remove recovery.maxJobs")
	case r.DoneFile != "" && !r.ContinuesOn("unfinished"):
		s.report.Warnf(n.Position, "doneFile asks for more Slurm jobs, and continueOn does not have unfinished; add it")
	}
}
