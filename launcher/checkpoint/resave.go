package checkpoint

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// notResaved returns a flaw if s was being written again, over a whole save whose other files still
// satisfy the list. That one file is newer than another proves nothing by itself: the list may be in
// any order, and a copy has its times in the order of the copying.
func (g generic) notResaved(s *save, e *evidence) error {
	for _, earlier := range [][]file{e.published, e.watched} {
		if err := g.notPartlyChanged(s, earlier); err != nil {
			return err
		}
	}
	flag, ok := g.flag(s)
	if !ok {
		return nil
	}
	for _, f := range g.listed(s) {
		overwritten := s.notOverwritten(flag.Name, []file{f}, e)
		if overwritten == nil || saysDone(f.Name) {
			continue
		}
		// A copy keeps the sizes.
		then, known := lookup(e.published, f.Name)
		if f.Size < then.Size && !amended(then, f) || !known && f.Size == 0 && slices.Contains(g.complete, f.Name) {
			return overwritten
		}
		// Slots take turns, so another was finished in between. A copy does one folder at a time.
		if !s.numbered && len(e.older) > 0 {
			other, err := freshStat(filepath.Join(e.older[0].path, flag.Name))
			if err != nil && !absent(err) {
				return err
			}
			if err == nil && other.ModTime().UnixNano() > flag.Modified+int64(clockSlack) && other.ModTime().UnixNano() <= f.Modified {
				return overwritten
			}
		}
	}
	return nil
}

// notPartlyChanged returns a flaw if a listed file has changed, and the one that is written last has not.
func (g generic) notPartlyChanged(s *save, earlier []file) error {
	before := &save{step: s.step, files: earlier}
	last := g.writtenLast(before)
	if flag, ok := g.flag(s); ok {
		last = []file{flag}
	}
	if len(last) == 0 || slices.ContainsFunc(last, func(f file) bool { return !s.keeps(earlier, f.Name) }) {
		return nil
	}
	for _, then := range g.listed(before) {
		if now, ok := lookup(s.files, then.Name); ok && now != then && (!s.numbered || !amended(then, now)) {
			return flawf("it was being saved again: %s has changed, and %s is left from the time before%s", now.Name, last[0].Name, vouchHint)
		}
	}
	return nil
}

// amended reports whether a change is of a kind that a finished save sees: results put into a JSON
// file, which has been parsed, or the growth of a log or of a slow rank's file.
func amended(then, now file) bool {
	return strings.HasSuffix(now.Name, ".json") || now.Size > then.Size && !holdsTensors(now.Name)
}

// listed returns the files that complete stands for.
func (g generic) listed(s *save) (files []file) {
	for _, entry := range g.complete {
		files = append(files, g.required(s, entry)...)
	}
	return files
}

// writtenLast returns the files of the entry of complete that has the newest file, or of the last
// such entry. Among the files of one entry, such as one for each rank, there is no order.
func (g generic) writtenLast(s *save) (last []file) {
	for _, entry := range g.complete {
		if files := g.required(s, entry); len(files) > 0 && (last == nil || !newestOf(files).Before(newestOf(last))) {
			last = files
		}
	}
	return last
}

// flag returns the listed file that is there only to say that the save is finished.
func (g generic) flag(s *save) (flag file, found bool) {
	for _, entry := range g.complete {
		if files := g.required(s, entry); len(files) == 1 && saysDone(files[0].Name) {
			flag, found = files[0], true
		}
	}
	return flag, found
}

func saysDone(name string) bool {
	// With another extension it is data, like completed_steps.json.
	if extension := path.Ext(name); extension != "" && extension != ".txt" && extension != ".flag" {
		name = extension
	}
	return mentions(path.Base(name), "done", "complete", "success", "finished")
}

func mentions(name string, words ...string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}
