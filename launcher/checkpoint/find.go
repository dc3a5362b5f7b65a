package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// absent reports whether err says that there is no such file, as opposed to no answer.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// find returns the saves in no order. It reads folders, and looks at no save.
func (st *Store) find() ([]*save, error) {
	top, err := os.ReadDir(st.config.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, danglingLink(st.config.Root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list checkpoint.root: %w", err)
	}
	var saves []*save
	seen := map[string]bool{}
	add := func(name string) {
		if !seen[name] {
			seen[name] = true
			s, _ := st.saveNamed(name)
			saves = append(saves, s)
		}
	}
	for _, p := range st.patterns {
		if err := st.expand(p, "", top, add); err != nil {
			return nil, err
		}
	}
	if st.framework.traits().needsCommit {
		committed, err := st.publishedNames()
		if err != nil {
			return nil, err
		}
		for _, name := range committed {
			add(name)
		}
	}
	return saves, nil
}

// expand calls add for each path below folder, whose entries are given, that matches p.
func (st *Store) expand(p pattern, folder string, entries []fs.DirEntry, add func(string)) error {
	for _, entry := range entries {
		if _, ok := p[0].match(entry.Name()); !ok {
			continue
		}
		name := path.Join(folder, entry.Name())
		plainFile := entry.Type().IsRegular()
		switch {
		case len(p) == 1 && plainFile && (p[0].folder || st.framework.traits().foldersOnly):
		case len(p) == 1:
			add(name)
		case !plainFile:
			below, err := os.ReadDir(filepath.Join(st.config.Root, name))
			// A folder that only a wildcard leads to may be anybody's, such as lost+found.
			if absent(err) || errors.Is(err, fs.ErrPermission) && p[0].text == "*" && folder == "" {
				continue
			}
			if err != nil {
				return fmt.Errorf("cannot look for checkpoints: %w", err)
			}
			if err := st.expand(p[1:], name, below, add); err != nil {
				return err
			}
		}
	}
	return nil
}

// danglingLink returns an error if the missing root lies behind a link to nowhere, which is how a
// file system that is not mounted often looks.
func danglingLink(root string) error {
	for at := root; at != filepath.Dir(at); at = filepath.Dir(at) {
		if target, err := os.Readlink(at); err == nil {
			if _, err := os.Stat(at); err != nil {
				return fmt.Errorf("cannot list checkpoint.root: %s is a link to %s, which is not there; is its file system mounted?", at, target)
			}
			return nil
		}
	}
	return nil
}

// saveNamed returns the save at a path relative to the root, and whether a pattern matches it.
func (st *Store) saveNamed(name string) (s *save, matches bool) {
	s = &save{name: name, path: filepath.Join(st.config.Root, name), step: UnknownStep}
	for _, p := range st.patterns {
		if s.step, matches = p.match(name); matches {
			break
		}
	}
	s.step, s.guessed = st.framework.stepInName(name, s.step)
	s.numbered, s.counted = s.step != UnknownStep, st.framework.countsSaves(name)
	return s, matches
}

// findStep fills in a step that only the save's content gives.
func (st *Store) findStep(s *save) (err error) {
	if !s.numbered {
		s.step, err = st.framework.stepInside(s)
	}
	return err
}

const digits = "0123456789"
