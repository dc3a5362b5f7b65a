package checkpoint

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
)

// IncompleteError says why Commit refused a path.
type IncompleteError struct {
	Path   string
	Reason string
}

func (e *IncompleteError) Error() string { return "cannot commit " + e.Path + ": " + e.Reason }

// Commit publishes the save at path on the caller's word that it is complete. worldSize is the number
// of ranks that wrote it, or 0. Under manual this is the only way to publish. Elsewhere it overrides
// the doubts that no file proves, such as a guessed world size; a missing or torn file is still refused.
func (st *Store) Commit(path string, worldSize int) (Entry, error) {
	name, err := st.nameOf(path)
	if err != nil {
		return Entry{}, err
	}
	s, matches := st.saveNamed(name)
	if !matches && !st.framework.traits().needsCommit {
		patterns := cmp.Or(st.config.Pattern, strings.Join(st.framework.traits().patterns, ", "))
		return Entry{}, &IncompleteError{path, fmt.Sprintf("%s does not match checkpoint.pattern (%s)", name, patterns)}
	}
	if err := st.findStep(s); err != nil {
		return Entry{}, err
	}
	v, err := st.judge(s, evidence{vouched: true, worldSize: worldSize})
	switch {
	case err != nil:
		return Entry{}, err
	case v.ignored:
		return Entry{}, &IncompleteError{path, "it holds no save"}
	case v.flaw != nil:
		return Entry{}, &IncompleteError{path, v.flaw.Error()}
	}
	v.current, v.evidence.author = true, st.authorOfNew(s)
	return entry(s, v), st.publish(s, v.evidence)
}

// nameOf returns path relative to the root, though either may be spelt through links.
func (st *Store) nameOf(path string) (string, error) {
	full, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(full)
	if absent(err) {
		return "", &IncompleteError{path, "it does not exist"}
	}
	if err != nil {
		return "", err
	}
	root, err := filepath.EvalSymlinks(st.config.Root)
	if err != nil && !absent(err) {
		return "", err
	}
	// The save itself may be a link that leads out of the root.
	parent, _ := filepath.EvalSymlinks(filepath.Dir(full))
	for _, pair := range [][2]string{{root, resolved}, {root, filepath.Join(parent, filepath.Base(full))}, {st.config.Root, full}} {
		name, err := filepath.Rel(pair[0], pair[1])
		if top, _, _ := strings.Cut(name, "/"); err == nil && filepath.IsLocal(name) && top != "." && top != stateFolder {
			return name, nil
		}
	}
	return "", &IncompleteError{path, "it is not a save inside checkpoint.root, " + st.config.Root}
}

// stillCommitted requires the committed files to be as they were. Files may have been added since.
func stillCommitted(s *save, committed *publication) error {
	if committed == nil {
		return flaw("it was never committed with 'launch publish commit'")
	}
	for _, f := range committed.Files {
		name := f.Name
		if name == "." {
			name = "the file"
		}
		if !s.has(f.Name) {
			return flawf("%s has gone since it was committed", name)
		}
		if !s.keeps(committed.Files, f.Name) {
			return flawf("%s has changed since it was committed%s", name, vouchHint)
		}
	}
	return nil
}
