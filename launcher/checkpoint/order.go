package checkpoint

import (
	"cmp"
	"fmt"
	"os"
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
	notAStep      = lazily(`(?:[0-9]\.|slot[-_]?)[0-9]+$`)
	// A metric, or a word for a save's merit, does not start a count of its own.
	incidental = lazily(`[0-9]+\.[0-9]+|best|final|latest|last|[-_=]`)
)

// splitAtStep returns the number in a name that is most likely the step, or "", and what comes before it.
func splitAtStep(name string) (prefix, number string) {
	at := labelledSave().FindStringSubmatchIndex(name)
	if at == nil {
		at = labelledStep().FindStringSubmatchIndex(name)
	}
	if at == nil && !notAStep().MatchString(name) {
		at = lastNumber().FindStringSubmatchIndex(name)
	}
	if at == nil {
		return name, ""
	}
	return name[:at[2]], name[at[2]:at[3]]
}

func guessStep(name string) int64 {
	_, number := splitAtStep(name)
	step, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return UnknownStep
	}
	return step
}

// series places s. Where its step is a guess, the count may start again with each epoch, or with
// whatever else comes before it, as in stage2_step_100.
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

// order puts the newest first: by epoch and step within a series, and otherwise by time.
func (st *Store) order(saves []*save) (ordered []*save, failure error) {
	byTime := func(a, b *save) int {
		failure = cmp.Or(failure, st.date(a), st.date(b))
		return b.time().Compare(a.time())
	}
	var queues [][]*save
	index, epochs := map[series]int{}, map[*save]int64{}
	for _, s := range saves {
		var in series
		in, epochs[s] = s.series()
		if _, ok := index[in]; !ok {
			index[in], queues = len(queues), append(queues, nil)
		}
		queues[index[in]] = append(queues[index[in]], s)
	}
	for _, queue := range queues {
		slices.SortFunc(queue, func(a, b *save) int {
			if c := cmp.Or(cmp.Compare(epochs[b], epochs[a]), cmp.Compare(b.step, a.step)); c != 0 {
				return c
			}
			return cmp.Or(byTime(a, b), strings.Compare(b.name, a.name))
		})
	}
	for len(queues) > 1 {
		next := 0
		for i, queue := range queues {
			if a, b := queue[0], queues[next][0]; cmp.Or(byTime(a, b), cmp.Compare(b.step, a.step)) < 0 {
				next = i
			}
		}
		ordered = append(ordered, queues[next][0])
		if queues[next] = queues[next][1:]; len(queues[next]) == 0 {
			queues = slices.Delete(queues, next, next+1)
		}
	}
	return append(ordered, slices.Concat(queues...)...), failure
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

// disorder returns a warning if step and time disagree on whether the chosen save is the latest that
// is complete. It judges only a few: the nearest, and those with a recent folder or a higher step.
func (st *Store) disorder(r Resolution) []string {
	const nearest, most = 3, 8
	chosen, below := r.saves[r.passed], r.saves[r.passed+1:]
	after := chosen.time().Add(clockSlack)
	own, _ := chosen.series()
	higher := func(s *save) bool {
		if own.stepless || s.step <= chosen.step {
			return false
		}
		in, _ := s.series()
		return in != own
	}
	suspect := make([]bool, len(below))
	_ = each(len(below), func(i int) error {
		info, err := os.Stat(below[i].path)
		suspect[i] = err == nil && (i < nearest || info.ModTime().After(after) || higher(below[i]))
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
		doubt := "has a higher step"
		if st.date(s) == nil && s.time().After(after) {
			doubt = "was written later"
		} else if !higher(s) {
			continue
		}
		if v, err := st.judge(s, r.request.evidence(r.saves, r.passed+1+i)); err == nil && !v.ignored && v.flaw == nil {
			return []string{fmt.Sprintf("%s is taken for the latest save, though %s %s; if that is wrong, "+
				"move saves out of %s, or set checkpoint.pattern", chosen.name, s.name, doubt, st.config.Root)}
		}
	}
	return nil
}
