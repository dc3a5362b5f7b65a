package checkpoint

import (
	"cmp"
	"slices"
)

// A verdict is what judge found out about a save.
type verdict struct {
	// ignored says that there is no save here after all.
	ignored bool
	// flaw is why the save is incomplete, or nil.
	flaw error
	// current says that the publication describes the save as it is.
	current     bool
	publication *publication
	beginning   *beginning
	evidence    evidence
}

func (v verdict) complete() bool { return !v.ignored && v.flaw == nil }

// judge applies the framework's rule to s, in the light of e and of its records. It writes nothing.
// An error means that there is no verdict.
func (st *Store) judge(s *save, e evidence) (verdict, error) {
	v := verdict{evidence: e}
	if err := s.load(); err != nil {
		return v, err
	}
	if !s.exists || st.framework.foreign(s) {
		v.ignored = true
		return v, nil
	}
	err := st.weigh(s, &v)
	if isFlaw(err) {
		v.flaw, err = err, nil
	}
	return v, err
}

func (st *Store) weigh(s *save, v *verdict) (err error) {
	if len(s.files) == 0 {
		v.beginning, err = readRecord[beginning](st, begunFolder, s.name)
		return cmp.Or(err, error(flaw("it is empty")))
	}
	e := &v.evidence
	if e.vouched {
		return st.framework.check(s, e)
	}
	if v.publication, err = readRecord[publication](st, publishedFolder, s.name); err != nil {
		return err
	}
	published := v.publication
	st.dateBy(s, published)
	unchanged := published != nil && published.Rule == st.rule() && slices.Equal(published.Files, s.files)
	// The other saves may have changed since s was published, so no record but a commit settles this.
	if !unchanged || !published.Vouched {
		if err := st.framework.checkAmong(s, e.all); err != nil {
			return err
		}
	}
	if unchanged && !published.Guessed {
		v.current, e.worldSize = true, published.WorldSize
		s.step = max(s.step, published.Step)
		return nil
	}
	if v.beginning, err = readRecord[beginning](st, begunFolder, s.name); err != nil {
		return err
	}
	if st.framework.traits().needsCommit {
		if published != nil && published.Rule != st.rule() {
			published = nil
		}
		err := stillCommitted(s, published)
		v.current = err == nil
		return err
	}
	marker := st.framework.marker(s)
	if v.beginning != nil && s.keeps(v.beginning.Leftover, marker) && !slices.Equal(v.beginning.Leftover, s.files) {
		return flawf("it was being saved again, and %s is left from the time before%s", marker, vouchHint)
	}
	e.leftover = v.beginning != nil && (slices.Equal(v.beginning.Leftover, s.files) || slices.Equal(v.beginning.Passed, s.files))
	if v.beginning != nil {
		e.passedOver = v.beginning.Leftover
	}
	if published != nil {
		e.published = published.Files
	}
	switch {
	case e.worldSize > 0: // a watcher's own attempt is writing it
	case published != nil && s.keeps(published.Files, marker):
		e.worldSize, e.guessed = published.WorldSize, published.Guessed
	case v.beginning != nil:
		e.worldSize = v.beginning.WorldSize
	}
	if err := st.framework.check(s, e); err != nil {
		return err
	}
	v.current = unchanged && published.Guessed == e.guessed
	return nil
}
