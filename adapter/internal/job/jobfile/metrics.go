package jobfile

import (
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/progress"
)

// Every pattern is tried on every line that a worker prints.
const mostMetrics, longestPattern = 32, 1000

var metricName = pattern(`^[A-Za-z_][A-Za-z0-9_./@-]{0,63}$`)

// loadMetrics applies metrics and recovery.onNaN. It comes after loadRecovery.
func (s *stageLoader) loadMetrics() {
	if len(s.Metrics) > mostMetrics {
		s.report.Errorf(s.tree.At("metrics"), "there are %d metrics; keep at most %d", len(s.Metrics), mostMetrics)
		return
	}
	for _, pair := range s.Metrics {
		at := s.tree.At("metrics", pair.Key)
		if !metricName().MatchString(pair.Key) {
			s.report.Errorf(pair.At, "%q cannot name a metric; use up to 64 letters, digits and _./@-, with a letter first", pair.Key)
		} else if len(pair.Value) > longestPattern {
			s.report.Errorf(at, "the pattern of metric %s has %d bytes; shorten it to %d", pair.Key, len(pair.Value), longestPattern)
		} else if err := progress.CheckPattern(pair.Value); err != nil {
			s.report.Errorf(at, "cannot use the pattern of metric %s: %v", pair.Key, err)
		}
		s.work.Metrics = append(s.work.Metrics, pair.Key+"="+pair.Value)
	}

	r, at := &s.work.Recovery, s.tree.At("recovery", "onNaN")
	if s.Recovery.OnNaN != "warn" {
		r.OnNaN = s.Recovery.OnNaN
	}
	switch {
	case r.OnNaN != plan.RollBackOnNaN:
	case !r.Checkpoints:
		s.report.Warnf(at, "a rollback needs a checkpoint section, so a loss that stays NaN will stop the run; add one, or write onNaN: stop")
	case r.Retries == 0:
		s.report.Warnf(at, "a rollback is a restart, and retries is 0; raise recovery.retries, or write onNaN: stop")
	}
}
