package checkpoint

import (
	"path"
	"strconv"
	"strings"
)

// A tracker is a file in the root in which the program notes the name or step of its newest complete save.
type tracker struct {
	root, name string
}

// read returns what the file says, and the number at its end.
func (t tracker) read() (name string, step int64, err error) {
	var text []byte
	if err := (&save{path: t.root}).parse(t.name, readText(&text)); err != nil {
		return "", UnknownStep, err
	}
	name = path.Clean(strings.TrimSpace(string(text)))
	if step, err = strconv.ParseInt(name[len(strings.TrimRight(name, digits)):], 10, 64); err != nil {
		step = UnknownStep
	}
	return name, step, nil
}

func (t tracker) names(s *save) (bool, error) {
	name, step, err := t.read()
	return err == nil && isNamed(s, name, step), err
}

// reached returns a flaw unless the file names s or a later save.
func (t tracker) reached(s *save) error {
	name, step, err := t.read()
	if err != nil || isNamed(s, name, step) || s.numbered && step >= s.step {
		return err
	}
	return flawf("%s still says %.80q", t.name, name)
}

// confirms is reached, except that a save which an attempt passed over does not become complete by being overtaken.
func (t tracker) confirms(s *save, e *evidence) error {
	if err := t.reached(s); err != nil || !e.leftover {
		return err
	}
	if named, err := t.names(s); err != nil || named {
		return err
	}
	return flawf("it was left unfinished, and %s has gone past it%s", t.name, vouchHint)
}

// isNamed reports whether a tracker's text means s.
func isNamed(s *save, name string, step int64) bool {
	return path.Base(name) == path.Base(s.name) || s.numbered && step == s.step
}
