package plan

import "strings"

// The values of recovery.onNaN but warn, for which [Recovery].OnNaN is empty.
const (
	StopOnNaN     = "stop"
	RollBackOnNaN = "rollback"
)

// Patterns maps the names of the user's metrics to their regular expressions.
func (w *Work) Patterns() map[string]string {
	patterns := map[string]string{}
	for _, metric := range w.Metrics {
		name, pattern, _ := strings.Cut(metric, "=")
		patterns[name] = pattern
	}
	return patterns
}
