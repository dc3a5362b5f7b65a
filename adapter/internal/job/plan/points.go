package plan

import (
	"errors"
	"fmt"
	"math/big"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// PointFilter picks points of a sweep, either by their indexes or by their values.
type PointFilter struct {
	spans      []span
	conditions []condition
}

// A span holds the indexes from first to last, both included.
type span struct{ first, last int }

type condition struct{ axis, value string }

// ParsePointFilter reads indexes, as in "1,3-7", or values that a point must all have, as in "lr=1e-3,seed=0".
func ParsePointFilter(text string) (PointFilter, error) {
	var filter PointFilter
	if strings.Contains(text, "=") {
		return parseConditions(text)
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil {
			return filter, errors.New("write an index such as 3, indexes such as 1,3-7, or a value such as lr=1e-3")
		} else if last < first {
			return filter, fmt.Errorf("the range %s is empty; put the smaller number first", part)
		}
		filter.spans = append(filter.spans, span{first, last})
	}
	return filter, nil
}

// parseConditions ends a value only at a comma that a name and "=" follow, since values may hold commas too.
func parseConditions(text string) (PointFilter, error) {
	var filter PointFilter
	named := regexp.MustCompile(`(?s)^ *([A-Za-z_][\w.-]*)=(.*)$`)
	for part := range strings.SplitSeq(text, ",") {
		match := named.FindStringSubmatch(part)
		switch {
		case match != nil:
			filter.conditions = append(filter.conditions, condition{match[1], match[2]})
		case len(filter.conditions) == 0:
			return filter, errors.New("write either indexes such as 1,3-7, or values such as lr=1e-3,seed=0")
		default:
			filter.conditions[len(filter.conditions)-1].value += "," + part
		}
	}
	return filter, nil
}

// Pick returns, for each of the sweeps, the indexes that the filter picks, in order. It is an error to name an index or an
// axis that none of them has, or to pick nothing. The error reads well after the name of the run or job.
func (f PointFilter) Pick(sweeps ...Sweep) ([][]int, error) {
	picked, largest := make([][]int, len(sweeps)), 0
	for i, sweep := range sweeps {
		picked[i], largest = f.pick(sweep), max(largest, sweep.Size())
	}
	for _, span := range f.spans {
		if span.last >= largest {
			return nil, fmt.Errorf("has no point %d; its points are 0 to %d", span.last, largest-1)
		}
	}
	if slices.ContainsFunc(picked, func(indexes []int) bool { return len(indexes) > 0 }) {
		return picked, nil
	}
	return nil, f.explainMiss(slices.Concat(sweeps...))
}

func (f PointFilter) pick(sweep Sweep) []int {
	matches := make([][]bool, len(sweep)) // by axis and position; nil allows all
	for _, c := range f.conditions {
		i := slices.IndexFunc(sweep, func(axis Axis) bool { return axis.Name == c.axis })
		if i < 0 {
			return nil
		}
		found := sweep[i].matching(c.value)
		for position, allowed := range matches[i] {
			found[position] = found[position] && allowed
		}
		matches[i] = found
	}
	var indexes []int
	for index := range sweep.Size() {
		picked := f.spans == nil || slices.ContainsFunc(f.spans, func(s span) bool { return s.first <= index && index <= s.last })
		for i, position := range sweep.positions(index) {
			picked = picked && (matches[i] == nil || matches[i][position])
		}
		if picked {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// matching says for each position whether it has the value. Where none has that very text, an equal number will do,
// so 0.001 finds 1e-3, while 3.1 does not find 3.10 beside it.
func (a Axis) matching(value string) []bool {
	matches, exact := make([]bool, a.size()), slices.Contains(a.Values, value)
	wanted := number(value)
	for i, own := range a.Values {
		if exact || wanted == nil {
			matches[i] = own == value
		} else if n := number(own); n != nil {
			matches[i] = n.Cmp(wanted) == 0
		}
	}
	for i, paths := range a.Chunks {
		matches[i] = slices.ContainsFunc(paths, func(path string) bool { return filepath.Clean(path) == filepath.Clean(value) })
	}
	return matches
}

// number returns nil for other text. Its precision tells 64-bit seeds apart.
func number(text string) *big.Float {
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		return nil
	}
	n, _, _ := big.ParseFloat(text, 10, 128, big.ToNearestEven)
	return n
}

func (f PointFilter) explainMiss(axes []Axis) error {
	for _, c := range f.conditions {
		var names, values []string
		found := false
		for _, axis := range axes {
			names = append(names, axis.Name)
			if axis.Name == c.axis {
				values = slices.Concat(values, axis.Values, slices.Concat(axis.Chunks...))
				found = found || slices.Contains(axis.matching(c.value), true)
			}
		}
		switch {
		case names == nil:
			return errors.New("has no sweep")
		case values == nil:
			return fmt.Errorf("has no axis %q; it has %s", c.axis, someOf(names))
		case !found:
			return fmt.Errorf("has no point with %s=%s; %[1]s is one of %[3]s", c.axis, c.value, someOf(values))
		}
	}
	return errors.New("has no point with all of these values")
}

// someOf lists the first few different words.
func someOf(words []string) string {
	const most = 12
	var shown []string
	for _, word := range words {
		if slices.Contains(shown, word) {
			continue
		} else if len(shown) == most {
			return strings.Join(shown, ", ") + " and more"
		}
		shown = append(shown, word)
	}
	return strings.Join(shown, ", ")
}
