package checkpoint

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/launcher/launchfile"
)

// generic takes its rule from the configuration: files that a complete save has, a file in the root
// that names the newest complete save, or both.
type generic struct {
	defaults
	root     string
	complete []string
	latest   string
}

func newGeneric(config launchfile.Checkpoint) framework {
	return generic{root: config.Root, complete: config.Complete, latest: config.Latest}
}

// A user's list of files may end with one whose format cannot be checked, so a save must settle.
func (generic) traits() traits {
	return traits{patterns: []string{"checkpoint-{step}"}, mustSettle: true}
}

// required returns the files that an entry of complete stands for.
func required(s *save, entry string) []file {
	entry = strings.ReplaceAll(path.Clean(entry), "{step}", strconv.FormatInt(s.step, 10))
	if f, ok := lookup(s.files, entry); ok {
		return []file{f}
	}
	return append(s.matching(entry), s.matching(entry+"/*")...)
}

func (g generic) marker(s *save) string {
	if len(g.complete) == 0 {
		return ""
	}
	if files := required(s, g.complete[len(g.complete)-1]); len(files) > 0 {
		return slices.MaxFunc(files, byModified).Name
	}
	return ""
}

func (g generic) unfinished(s *save) bool {
	if slices.ContainsFunc(g.complete, func(entry string) bool { return len(required(s, entry)) == 0 }) {
		return true
	}
	return g.latest != "" && isFlaw(g.latestReached(s))
}

func (g generic) check(s *save, e *evidence) error {
	for _, entry := range g.complete {
		files := required(s, entry)
		if len(files) == 0 {
			return flawf("%s is missing", entry)
		}
		for _, f := range files {
			var err error
			switch {
			case strings.HasSuffix(f.Name, ".json"):
				err = s.parse(f.Name, decodeJSON(new(json.RawMessage)))
			case f.Size == 0 && holdsTensors(f.Name):
				err = flawf("%s is empty", f.Name)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := s.intact(s.files); err != nil {
		return err
	}
	for _, f := range s.files {
		if path.Base(f.Name) == ".metadata" && len(s.matching(path.Join(path.Dir(f.Name), "*.distcp"))) > 0 {
			if err := checkDCP(s, path.Dir(f.Name), e); err != nil {
				return err
			}
		}
	}
	if e.vouched {
		return nil
	}
	// A name without a step is used again and again, so its marker may be an earlier save's.
	if marker := g.marker(s); marker != "" && !s.numbered {
		tensors := slices.DeleteFunc(slices.Clone(s.files), func(f file) bool { return !holdsTensors(f.Name) })
		if err := s.notOverwritten(marker, tensors, e); err != nil {
			return err
		}
	}
	if err := g.notResaved(s, e); err != nil || g.latest == "" {
		return err
	}
	if err := g.latestReached(s); err != nil || !e.leftover {
		return err
	}
	if named, err := g.isLatest(s); err != nil || named {
		return err
	}
	return flawf("it was left unfinished, and %s has gone past it%s", g.latest, vouchHint)
}

// latestReached returns a flaw unless the latest file names s or a later save.
func (g generic) latestReached(s *save) error {
	name, step, err := g.readLatest()
	if err != nil || isNamed(s, name, step) || s.numbered && step >= s.step {
		return err
	}
	return flawf("%s still says %.80q", g.latest, name)
}

func (g generic) isLatest(s *save) (bool, error) {
	name, step, err := g.readLatest()
	return err == nil && isNamed(s, name, step), err
}

// readLatest returns what the latest file says, and the number at its end.
func (g generic) readLatest() (name string, step int64, err error) {
	var text []byte
	if err := (&save{path: g.root}).parse(g.latest, readText(&text)); err != nil {
		return "", UnknownStep, err
	}
	name = path.Clean(strings.TrimSpace(string(text)))
	if step, err = strconv.ParseInt(name[len(strings.TrimRight(name, digits)):], 10, 64); err != nil {
		step = UnknownStep
	}
	return name, step, nil
}

// isNamed reports whether the latest file means s.
func isNamed(s *save, name string, step int64) bool {
	return path.Base(name) == path.Base(s.name) || s.numbered && step == s.step
}
