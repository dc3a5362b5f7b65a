package checkpoint

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A series holds saves whose steps can be compared. Steps that are known for certain, from the
// user's pattern or from a save's content, are all in the zero series.
type series struct {
	prefix           string
	epochs, stepless bool
}

func lazily(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?is)` + expression) })
}

var (
	labelledStep  = lazily(`^.*(?:step|iter|iteration)[-_=.]?([0-9]+)`)
	labelledSave  = lazily(`(?:checkpoint|ckpt)[-_=.]?([0-9]+)(?:\.[a-z]+)?$`)
	labelledEpoch = lazily(`(?:epoch|(?:^|[^a-z])ep)[-_=]?([0-9]+)`)
	lastNumber    = lazily(`([0-9]+)$`)
	anyNumber     = lazily(`[0-9]+`)
	secondCount   = lazily(`^[-_]([0-9]+)$`)
	notAStep      = lazily(`(?:[0-9]\.|slot[-_]?)[0-9]+$`)
	// A metric, or a word for a save's merit, does not start a count of its own.
	incidental = lazily(`[0-9]+\.[0-9]+|best|final|latest|last|[-_=]`)
)

// splitAtStep returns the number in a name that is most likely the step, or UnknownStep, and what comes before it.
func splitAtStep(name string) (prefix string, step int64) {
	at := labelledSave().FindStringSubmatchIndex(name)
	if at == nil {
		at = labelledStep().FindStringSubmatchIndex(name)
	}
	if at == nil && !notAStep().MatchString(name) {
		at = lastNumber().FindStringSubmatchIndex(name)
	}
	if at == nil {
		return name, UnknownStep
	}
	// Of two counts, as in iter100_3000, the smaller is the one that can start again.
	return name[:at[2]], max(parseStep(name[at[2]:at[3]]), numberIn(name[at[3]:], secondCount()))
}

// numberIn returns the number that is the expression's first group, or UnknownStep.
func numberIn(name string, expression *regexp.Regexp) int64 {
	if groups := expression.FindStringSubmatch(name); groups != nil {
		return parseStep(groups[1])
	}
	return UnknownStep
}

func parseStep(number string) int64 {
	step, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return UnknownStep
	}
	return step
}

// series places s. Where its step is a guess, the count may start again with each epoch, or with
// another number before it, as in stage2_step_100.
func (s *save) series() (in series, epoch int64) {
	if in.stepless = s.step == UnknownStep; in.stepless || !s.guessed {
		return in, 0
	}
	if groups := labelledEpoch().FindStringSubmatch(s.name); groups != nil {
		epoch, _ = strconv.ParseInt(groups[1], 10, 64)
		in.epochs = true
	}
	prefix, _ := splitAtStep(s.name)
	in.prefix = incidental().ReplaceAllString(labelledEpoch().ReplaceAllString(prefix, ""), "")
	return in, epoch
}

// family is the same for series that differ in a number alone.
func (in series) family() series {
	in.prefix = anyNumber().ReplaceAllString(in.prefix, "0")
	return in
}

// newestFirst finds the saves and orders them.
func (st *Store) newestFirst() ([]*save, error) {
	found, err := st.find()
	if err != nil {
		return nil, err
	}
	if err := each(len(found), func(i int) error { return st.findStep(found[i]) }); err != nil {
		return nil, err
	}
	return st.order(found)
}

// order puts the newest first: by epoch and step within a series, by time within a family, and by step
// among families. Saves with no step go in by time.
func (st *Store) order(saves []*save) (ordered []*save, failure error) {
	byTime := func(a, b *save) int {
		aTime, aErr := st.placeInTime(a)
		bTime, bErr := st.placeInTime(b)
		failure = cmp.Or(failure, aErr, bErr)
		return bTime.Compare(aTime)
	}
	byStep := func(a, b *save) int {
		if a.step != b.step {
			return cmp.Compare(b.step, a.step)
		}
		return cmp.Or(byTime(a, b), compareCounts(b, a), strings.Compare(b.name, a.name))
	}
	byTimeFirst := func(a, b *save) int { return cmp.Or(byTime(a, b), byStep(a, b)) }
	members, epochs := map[series][]*save{}, map[*save]int64{}
	for _, s := range saves {
		var in series
		in, epochs[s] = s.series()
		members[in] = append(members[in], s)
	}
	families := map[series][][]*save{}
	for in, queue := range members {
		slices.SortFunc(queue, func(a, b *save) int {
			if epochs[a] != epochs[b] {
				return cmp.Compare(epochs[b], epochs[a])
			}
			return byStep(a, b)
		})
		families[in.family()] = append(families[in.family()], queue)
	}
	var stepped, rest [][]*save
	for family, queues := range families {
		if family.stepless {
			rest = queues
		} else {
			stepped = append(stepped, merge(queues, byTimeFirst))
		}
	}
	ordered = merge(append(rest, merge(stepped, byStep)), byTimeFirst)
	return ordered, failure
}

// compareCounts puts checkpoint_9 before checkpoint_10, for file systems that keep whole seconds.
func compareCounts(a, b *save) int {
	if !a.counted || !b.counted {
		return 0
	}
	return cmp.Compare(len(a.name), len(b.name))
}

// merge keeps the order within each queue, and takes the least of their heads each time.
func merge(queues [][]*save, compare func(a, b *save) int) (merged []*save) {
	for {
		if queues = slices.DeleteFunc(queues, func(queue []*save) bool { return len(queue) == 0 }); len(queues) < 2 {
			return append(merged, slices.Concat(queues...)...)
		}
		next := 0
		for i := 1; i < len(queues); i++ {
			if compare(queues[i][0], queues[next][0]) < 0 {
				next = i
			}
		}
		merged, queues[next] = append(merged, queues[next][0]), queues[next][1:]
	}
}

// placeInTime returns the time that s is ordered by. Saves with a count in their names may be many, so of those only
// the marker is looked at.
func (st *Store) placeInTime(s *save) (time.Time, error) {
	if s.counted && s.markerTime.IsZero() && !s.dated {
		if info, err := os.Stat(filepath.Join(s.path, st.framework.marker(s))); err == nil {
			s.markerTime = info.ModTime()
		}
	}
	if !s.markerTime.IsZero() {
		return s.markerTime, nil
	}
	err := st.date(s)
	return s.time(), err
}

// date loads s, and takes its time from its publication if files have only been added since. With a
// record that cannot be read, the save can only rank too high, and then judge reports the error.
func (st *Store) date(s *save) error {
	if err := s.load(); err != nil || s.dated {
		return err
	}
	published, _ := readRecord[publication](st, publishedFolder, s.name)
	st.dateBy(s, published)
	return nil
}

func (st *Store) dateBy(s *save, published *publication) {
	if s.dated = true; published == nil || len(published.Files) == 0 {
		return
	}
	saved := cmp.Or(published.Saved, newestOf(published.Files).UnixNano())
	if marker := st.framework.marker(s); s.has(marker) && !s.keeps(published.Files, marker) {
		return
	}
	if !slices.ContainsFunc(published.Files, func(f file) bool { return f.Modified <= saved && !s.keeps(published.Files, f.Name) }) {
		s.saved = time.Unix(0, saved)
	}
}

// outnumbers says how the name of s speaks for it against the chosen save, or returns "".
func outnumbers(s, chosen *save) string {
	if !s.guessed && !chosen.guessed || chosen.step == UnknownStep {
		return ""
	}
	in, _ := s.series()
	if own, _ := chosen.series(); in != own && s.step > chosen.step {
		return "has a higher step"
	}
	last, chosenLast := numberIn(s.name, lastNumber()), numberIn(chosen.name, lastNumber())
	if s.step != UnknownStep && last != s.step && chosenLast != UnknownStep && last > chosenLast && !notAStep().MatchString(s.name) {
		return "ends in a higher number"
	}
	return ""
}

// disorder returns a warning if step, name and time disagree on whether the chosen save is the latest that
// is complete. It judges only a few: the nearest, and those with a recent folder or a higher step.
func (st *Store) disorder(r Resolution) []string {
	const closest, most = 3, 8
	chosen, below := r.saves[r.passed], r.saves[r.passed+1:]
	after := chosen.time().Add(clockSlack)
	suspect := make([]bool, len(below))
	_ = each(len(below), func(i int) error {
		info, err := os.Stat(below[i].path)
		suspect[i] = err == nil && (i < closest || info.ModTime().After(after) || outnumbers(below[i], chosen) != "")
		return nil
	})
	looks := 0
	for i, s := range below {
		if !suspect[i] {
			continue
		}
		if looks++; looks > most {
			break
		}
		doubt := outnumbers(s, chosen)
		if st.date(s) == nil && s.time().After(after) {
			doubt = "was written later"
		} else if doubt == "" {
			continue
		}
		if v, err := st.judge(s, r.request.evidence(r.saves, r.passed+1+i)); err == nil && v.complete() {
			return []string{fmt.Sprintf("%s is taken for the latest save, though %s %s; if that is wrong, "+
				"move saves out of %s, or set checkpoint.pattern", chosen.name, s.name, doubt, st.config.Root)}
		}
	}
	return nil
}
