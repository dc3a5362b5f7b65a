package progress

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
)

// maxPoints bounds a curve. One that outgrows it keeps half as many points, each twice as wide.
const maxPoints = 512

// Point sums up a metric's values over some steps, of which Step is the last. Values that are not finite count only
// where there is no other.
type Point struct {
	Step           int64
	Mean, Min, Max Value
}

// Curve is a metric's points in the order of their steps. The last is a single value, unless later steps were redone.
type Curve []Point

// Summary is a curve in three numbers. Min and Max are finite if any of its values is.
type Summary struct {
	Last Value `json:"last"`
	Min  Value `json:"min"`
	Max  Value `json:"max"`
}

// Summary sums up a curve that is not empty.
func (c Curve) Summary() Summary {
	all := bucket{}
	for _, point := range c {
		all.absorb(bucket{Point: point, values: 1})
	}
	return Summary{Last: c[len(c)-1].Mean, Min: all.Min, Max: all.Max}
}

// Thinned returns the curve with at most about so many points.
func (c Curve) Thinned(points int) Curve {
	if len(c) <= points {
		return c
	}
	var thinned Curve
	for chunk := range slices.Chunk(c[:len(c)-1], (len(c)+points-1)/points) {
		var b bucket
		for _, point := range chunk {
			b.absorb(bucket{Point: point, values: 1})
		}
		thinned = append(thinned, b.Point)
	}
	return append(thinned, c[len(c)-1])
}

// before returns the points that lie before a step.
func (c Curve) before(step int64) Curve {
	for len(c) > 0 && c[len(c)-1].Step >= step {
		c = c[:len(c)-1]
	}
	return c
}

// MarshalJSON writes a point as [step, value], or as [step, mean, min, max].
func (c Curve) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, point := range c {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(append(text, '['), point.Step, 10)
		values := []Value{point.Mean}
		if point.Min < point.Max {
			mean, _ := strconv.ParseFloat(strconv.FormatFloat(float64(point.Mean), 'g', 6, 64), 64)
			values = []Value{Value(mean), point.Min, point.Max}
		}
		for _, value := range values {
			encoded, _ := value.MarshalJSON()
			text = append(append(text, ','), encoded...)
		}
		text = append(text, ']')
	}
	return append(text, ']'), nil
}

// UnmarshalJSON does without reflection, since a sweep's results may need a million points.
func (c *Curve) UnmarshalJSON(text []byte) error {
	*c = nil
	for item := range bytes.SplitSeq(text, []byte("]")) {
		if item = bytes.Trim(item, "[, \n"); len(item) == 0 {
			continue
		}
		var values [4]Value
		n := 0
		for field := range bytes.SplitSeq(item, []byte(",")) {
			if n == len(values) || values[n].UnmarshalJSON(bytes.TrimSpace(field)) != nil {
				return errPoint
			}
			n++
		}
		switch n {
		case 2:
			*c = append(*c, single(int64(values[0]), values[1]))
		case 4:
			*c = append(*c, Point{int64(values[0]), values[1], values[2], values[3]})
		default:
			return errPoint
		}
	}
	return nil
}

var errPoint = errors.New("a curve has a malformed point")

func single(step int64, value Value) Point { return Point{step, value, value, value} }

// bucket is a point that can take in more.
type bucket struct {
	Point
	first int64 // its first step
	// values counts all that it has taken in, and finite those in its mean, unless that is just one.
	values, finite int
}

func (b *bucket) absorb(next bucket) {
	switch {
	case b.values == 0:
		*b = next
		return
	case !b.Mean.Finite():
		b.Point, b.finite = next.Point, next.finite
	case next.Mean.Finite():
		own, other := max(b.finite, 1), max(next.finite, 1)
		share := Value(other) / Value(own+other)
		b.Min, b.Max, b.finite = min(b.Min, next.Min), max(b.Max, next.Max), own+other
		b.Mean = min(max(b.Mean*(1-share)+next.Mean*share, b.Min), b.Max)
	}
	b.Step, b.values = next.Step, b.values+next.values
}

// builder makes a Curve of bounded size from any number of values.
type builder struct {
	buckets  []bucket
	halvings int // a full bucket has 2^halvings values
	// newest stays apart until a later step comes, since a bar is drawn several times in one step.
	newest bucket
}

// add takes a value in the place of those at its step or later.
func (b *builder) add(step int64, value Value) {
	if b.newest.values > 0 && b.newest.Step < step {
		b.push(b.newest)
	}
	for n := len(b.buckets); n > 0 && b.buckets[n-1].first >= step; n-- {
		b.buckets = b.buckets[:n-1]
	}
	if n := len(b.buckets); n > 0 {
		b.buckets[n-1].Step = min(b.buckets[n-1].Step, step-1)
	} else {
		b.halvings = 0
	}
	b.newest = bucket{Point: single(step, value), first: step, values: 1}
	if len(b.buckets) >= maxPoints {
		old := b.buckets
		b.buckets, b.halvings = nil, b.halvings+1
		for _, next := range old {
			b.push(next)
		}
	}
}

func (b *builder) push(next bucket) {
	if n := len(b.buckets); n > 0 && b.buckets[n-1].values < 1<<b.halvings {
		b.buckets[n-1].absorb(next)
	} else {
		b.buckets = append(b.buckets, next)
	}
}

// next returns the step for a value that comes with none.
func (b *builder) next() int64 {
	if b.newest.values == 0 {
		return 0
	}
	return b.newest.Step + 1
}

// first returns the first step of a builder that is not empty.
func (b *builder) first() int64 {
	if len(b.buckets) > 0 {
		return b.buckets[0].first
	}
	return b.newest.first
}

func (b *builder) curve() Curve {
	var curve Curve
	for _, each := range b.buckets {
		curve = append(curve, each.Point)
	}
	if b.newest.values > 0 {
		curve = append(curve, b.newest.Point)
	}
	return curve
}
