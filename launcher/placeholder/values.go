// Package placeholder replaces {{name}} in job and launch files. A replaced value is data: it is
// never searched for further placeholders, and bash text gets it quoted. [Reread] says where a command
// hands it to another shell, for which it is not.
package placeholder

// Values holds what placeholders stand for.
type Values struct {
	// Scalars holds vars, sweep values, name, index, run and unit.
	Scalars map[string]string `json:"scalars,omitempty"`
	// Lists holds the paths of a files axis.
	Lists map[string][]string `json:"lists,omitempty"`
	// Env looks up {{env.NAME}}. When it is nil, such placeholders stay as they are.
	Env func(name string) (string, bool) `json:"-"`
}
