package shell

import (
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/placeholder"
)

// ReadsEnv reports whether a text has an {{env.NAME}}, and so has its value only after setup.
func ReadsEnv(text string) bool {
	return slices.ContainsFunc(placeholder.Names(text), func(name string) bool { return strings.HasPrefix(name, "env.") })
}

// Values returns values whose {{env.NAME}} come from the session.
func (s Session) Values(values placeholder.Values) placeholder.Values {
	values.Env = s.Lookup
	return values
}

// WithJobEnv sets the entries of a job's env that belong before setup, or those that belong after it.
func (s Session) WithJobEnv(env []plan.Variable, values placeholder.Values, afterSetup bool) (Session, error) {
	for _, variable := range env {
		if ReadsEnv(variable.Value) != afterSetup {
			continue
		}
		value, err := s.Values(values).Text(variable.Value)
		if err != nil {
			return s, fmt.Errorf("env.%s: %w", variable.Name, err)
		}
		s = s.With(variable.Name + "=" + value)
	}
	return s, nil
}
