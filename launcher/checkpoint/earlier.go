package checkpoint

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

// This file compares a save with the saves before it, and with its own earlier states. Where a program writes no
// marker, nothing else shows what a whole save holds.

// nearest is the number of earlier saves that a save is compared with.
const nearest = 8

// before returns the few saves that came just before s, the latest first.
// Their names differ from its own in numbers alone, which leaves out the other folders that a wide pattern finds.
func (e *evidence) before(s *save) (found []*save) {
	older := e.older
	if older == nil {
		// A Watcher does not order the saves, which may take a look at each, so it goes by their names.
		byName := func(a, b *save) int {
			return cmp.Or(cmp.Compare(b.step, a.step), cmp.Compare(len(b.name), len(a.name)), cmp.Compare(b.name, a.name))
		}
		older = slices.DeleteFunc(slices.Clone(e.all), func(other *save) bool { return byName(s, other) >= 0 })
		slices.SortFunc(older, byName)
	}
	for _, other := range older {
		if len(found) < nearest && withoutDigits(other.name) == withoutDigits(s.name) {
			found = append(found, other)
		}
	}
	return found
}

func withoutDigits(name string) string {
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "0")
}

// countsBefore applies count to the names of the files of each save before s, and leaves out the zeros.
func (e *evidence) countsBefore(s *save, count func(names []string) int) (counts []int, err error) {
	for _, other := range e.before(s) {
		names, err := regularFiles(other.path, "", nil)
		if err != nil {
			return nil, fmt.Errorf("cannot read checkpoint %s: %w", other.name, err)
		}
		if n := count(names); n > 0 {
			counts = append(counts, n)
		}
	}
	return counts, nil
}

// likeTheOneBefore returns a flaw if the save before s has a file that matches one of globs, and s has not.
func (s *save) likeTheOneBefore(e *evidence, globs ...string) error {
	before := e.before(s)
	if e.vouched || len(before) == 0 {
		return nil
	}
	names, err := regularFiles(before[0].path, "", nil)
	if err != nil {
		return fmt.Errorf("cannot read checkpoint %s: %w", before[0].name, err)
	}
	for _, name := range names {
		for _, glob := range globs {
			if matches, _ := path.Match(glob, name); matches && !s.has(name) {
				return flawf("%s is missing, though %s has it%s", name, before[0].name, vouchHint)
			}
		}
	}
	return nil
}

// notPartlyRewritten returns a flaw if some of files have been written anew and others have not. A whole save writes
// them all.
func (s *save) notPartlyRewritten(files []file, e *evidence) error {
	for _, earlier := range [][]file{e.published, e.watched, e.passedOver} {
		var kept, changed string
		for _, now := range files {
			if then, was := lookup(earlier, now.Name); was && then == now {
				kept = now.Name
			} else if was {
				changed = now.Name
			}
		}
		if kept != "" && changed != "" {
			return flawf("it was being saved again: %s has changed, and %s is left from the time before%s", changed, kept, vouchHint)
		}
	}
	return nil
}

// nothingLost returns a flaw if a file that was published with this very marker has gone or shrunk, as when the
// program was killed while it deleted an old save.
func (s *save) nothingLost(marker string, e *evidence) error {
	if !s.keeps(e.published, marker) {
		return nil
	}
	last, _ := lookup(s.files, marker)
	for _, then := range e.published {
		switch now, there := lookup(s.files, then.Name); {
		case then.Modified > last.Modified+int64(clockSlack): // added later, and no part of the save
		case !there:
			return flawf("%s has gone since it was published%s", then.Name, vouchHint)
		case now.Size < then.Size:
			return flawf("%s is truncated", then.Name)
		}
	}
	return nil
}
