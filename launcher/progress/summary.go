package progress

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// joined sums up a unit's curves as far as one attempt, so that a sweep's results need one line of one file a point.
type joined struct {
	Summaries map[string]Summary `json:"summaries"`
	// EarlierBytes is the size of the earlier attempts' files as the writer saw them, which a cache may have hidden.
	EarlierBytes int64 `json:"earlierBytes"`
}

// Summarize returns the summaries of the curves that [Load] would, and is much faster.
func Summarize(unitDir string) (map[string]Summary, error) {
	attempts, added, err := list(unitDir)
	if err == nil && len(added) == 0 {
		if all, ok := recordedSummaries(unitDir, attempts); ok {
			return all, nil
		}
	}
	s, problems := load(unitDir, attempts, added)
	return summaries(s.Curves), errors.Join(err, problems)
}

func recordedSummaries(unitDir string, attempts []int) (map[string]Summary, bool) {
	for i, number := range slices.Backward(attempts) {
		f, err := read(attemptPath(unitDir, number), false)
		if err != nil && unlessMissing(err) == nil {
			continue
		} else if err != nil {
			return nil, false
		}
		if f.Joined == nil {
			return f.Summaries, sizeOf(unitDir, attempts[:i]) == 0
		}
		return f.Joined.Summaries, sizeOf(unitDir, attempts[:i]) == f.Joined.EarlierBytes
	}
	return nil, true
}

func sizeOf(unitDir string, attempts []int) (size int64) {
	for _, number := range attempts {
		if info, err := os.Stat(attemptPath(unitDir, number)); err == nil {
			size += info.Size()
		}
	}
	return size
}

// past is what is left of the earlier attempts' curves, once the steps of one attempt's file are taken away.
type past struct {
	joined
	// first and stepless are that file's. They change only while its first values come in.
	first    map[string]int64
	stepless bool
}

// join returns nil if no earlier attempt has curves, or they cannot be read. dir is the folder of f's attempt.
func (p *past) join(dir string, f *file) *joined {
	if p.first == nil || !maps.Equal(p.first, f.First) || p.stepless != f.Stepless {
		p.first, p.stepless, p.joined = f.First, f.Stepless, readPast(dir, f)
	}
	if p.EarlierBytes == 0 {
		return nil
	}
	all := summaries(f.Curves)
	for name, before := range p.Summaries {
		if own, ok := all[name]; ok {
			both := Curve{{0, before.Min, before.Min, before.Max}, {1, own.Min, own.Min, own.Max}}.Summary()
			before = Summary{own.Last, both.Min, both.Max}
		}
		all[name] = before
	}
	return &joined{all, p.EarlierBytes}
}

func readPast(dir string, f *file) joined {
	unitDir := filepath.Dir(dir)
	own, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), attemptPrefix))
	attempts, _, _ := list(unitDir) // a list that is short shows in the size
	attempts = slices.DeleteFunc(attempts, func(number int) bool { return number >= own })
	size := sizeOf(unitDir, attempts)
	series, err := load(unitDir, attempts, nil)
	if err != nil {
		return joined{}
	}
	series.dropRedone(f)
	return joined{summaries(series.Curves), size}
}
