package jobfile

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

// A seed must give the same points on every machine and in every release, since checkpoint roots are named after them.
// So a draw is a hash and not a library's generator, and nothing here that decides a value may change.

// A dimension is one key of sweep: either axes that go together, or an interval to draw from.
type dimension struct {
	name     string
	axes     plan.Sweep
	interval *interval
}

// An interval holds the numbers from low to high, spread evenly or evenly in their logarithm.
type interval struct {
	low, high   float64
	logarithmic bool
}

// loadInterval reads the ends of uniform or logUniform, and returns nil after an error.
func (s *stageLoader) loadInterval(key string, ends []string, at yamlfile.Position) *interval {
	var numbers []float64
	for _, end := range ends {
		if number, err := strconv.ParseFloat(end, 64); err == nil && math.Abs(number) <= 1e300 {
			numbers = append(numbers, number)
		}
	}
	switch {
	case len(ends) != 2 || len(numbers) != 2:
		s.report.Errorf(at, "%s takes two numbers; write, for example, %[1]s: [1e-4, 1e-1]", key)
	case numbers[0] >= numbers[1]:
		s.report.Errorf(at, "%s from %s to %s is empty; put the smaller number first", key, ends[0], ends[1])
	case key == "logUniform" && numbers[0] < 1e-300:
		s.report.Errorf(at, "logUniform cannot start at %s; give the values themselves, above 0, as in [1e-4, 1e-1]", ends[0])
	case s.Sample == nil:
		s.report.Errorf(at, "%s has no list of values, so there is no grid; add sample: {count: 20} beside sweep", key)
	default:
		return &interval{numbers[0], numbers[1], key == "logUniform"}
	}
	return nil
}

// at returns the number that lies a fraction of the way along. Rounding makes it readable, and hides the last bits, in
// which machines' logarithms differ.
func (v interval) at(fraction float64) string {
	// The conversions keep a compiler from fusing the multiplication with the addition.
	number := v.low + float64(fraction*(v.high-v.low))
	if v.logarithmic {
		number = math.Exp(math.Log(v.low) + float64(fraction*(math.Log(v.high)-math.Log(v.low))))
	}
	// A narrow interval, such as 0.999 to 0.9999, needs more digits to tell its values apart.
	digits := 4
	for width := v.high - v.low; digits < 12 && width*2 < max(math.Abs(v.low), math.Abs(v.high)); width *= 10 {
		digits++
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'e', digits-1, 64), 64)
	return strconv.FormatFloat(min(max(rounded, v.low), v.high), 'g', -1, 64)
}

// randomBits depends on nothing but its arguments, so a larger count keeps the earlier points.
func randomBits(seed int, name string, draw int) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, name, draw))
	return binary.BigEndian.Uint64(sum[:])
}

// samplePoints draws count different points, and returns them as axes that all go together. It returns fewer if the
// dimensions do not seem to have that many.
func samplePoints(dimensions []dimension, count, seed int) plan.Sweep {
	var sweep plan.Sweep
	for _, d := range dimensions {
		if d.interval != nil {
			sweep = append(sweep, plan.Axis{Name: d.name, Together: true})
		}
		for _, axis := range d.axes {
			sweep = append(sweep, plan.Axis{Name: axis.Name, Together: true})
		}
	}
	sweep[0].Together = false
	seen := map[string]bool{}
	// All but one of a grid's 100,000 points take about 12 draws each.
	for draw := 0; len(seen) < count && draw < 30*count+1000; draw++ {
		positions, texts := make([]int, len(dimensions)), make([]string, len(dimensions))
		for i, d := range dimensions {
			if bits := randomBits(seed, d.name, draw); d.interval != nil {
				texts[i] = d.interval.at(float64(bits>>11) / (1 << 53))
			} else {
				positions[i] = int(bits % uint64(d.axes.Size()))
				texts[i] = strconv.Itoa(positions[i])
			}
		}
		if point := strings.Join(texts, " "); !seen[point] {
			seen[point] = true
			addPoint(sweep, dimensions, positions, texts)
		}
	}
	return sweep
}

// addPoint appends to each of the sweep's axes its dimension's value: the one at a position, or for an interval a text.
func addPoint(sweep plan.Sweep, dimensions []dimension, positions []int, texts []string) {
	for i, d := range dimensions {
		if d.interval != nil {
			sweep[0].Values, sweep = append(sweep[0].Values, texts[i]), sweep[1:]
		}
		for _, axis := range d.axes {
			if axis.Chunks != nil {
				sweep[0].Chunks = append(sweep[0].Chunks, axis.Chunks[positions[i]])
			} else {
				sweep[0].Values = append(sweep[0].Values, axis.Values[positions[i]])
			}
			sweep = sweep[1:]
		}
	}
}

// loadSample returns the sweep that sample makes of the dimensions.
func (s *stageLoader) loadSample(dimensions []dimension) plan.Sweep {
	count, at := s.Sample.Count, s.tree.At("sample", "count")
	if s.tree.Get("sample", "count") == nil {
		s.report.Errorf(at, "sample.count is missing; say how many points to draw, as in sample: {count: 20}")
	}
	count = max(count, 1)
	if !slices.ContainsFunc(dimensions, func(d dimension) bool { return d.interval != nil }) {
		points := 1
		for _, d := range dimensions {
			points = min(points*d.axes.Size(), maxPoints+1)
		}
		if points < count {
			s.report.Warnf(at, "the grid has only %d points for a sample of %d, so each runs once", points, count)
			count = points
		}
	}
	sweep := samplePoints(dimensions, count, s.Sample.Seed)
	if sweep.Size() < count {
		s.report.Errorf(at, "only %d different points were found, since a value has about four digits; lower sample.count", sweep.Size())
	}
	return sweep
}
