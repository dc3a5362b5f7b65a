package plan

import (
	"maps"
	"strconv"

	"dispatch-slurm/launcher/placeholder"
)

// Sweep is a grid whose last axis varies fastest. The empty sweep has one point.
type Sweep []Axis

// Axis is one dimension of a sweep. It has either Values or Chunks.
type Axis struct {
	Name   string     `json:"name"`
	Values []string   `json:"values,omitempty"`
	Chunks [][]string `json:"chunks,omitempty"`
}

func (a Axis) size() int { return len(a.Values) + len(a.Chunks) }

// Size returns the number of points.
func (s Sweep) Size() int {
	size := 1
	for _, axis := range s {
		size *= axis.size()
	}
	return size
}

// Point returns the value of every axis at index.
func (s Sweep) Point(index int) placeholder.Values {
	values := placeholder.Values{Scalars: map[string]string{}, Lists: map[string][]string{}}
	for i := len(s) - 1; i >= 0; i-- {
		axis := s[i]
		position := index % axis.size()
		index /= axis.size()
		if axis.Chunks != nil {
			values.Lists[axis.Name] = axis.Chunks[position]
		} else {
			values.Scalars[axis.Name] = axis.Values[position]
		}
	}
	return values
}

// Values returns what placeholders stand for in one unit, {{env.NAME}} apart.
func (w *Work) Values(run, unit string, index int) placeholder.Values {
	values := w.Sweep.Point(index)
	scalars := map[string]string{"name": w.Name, "run": run, "unit": unit, "index": strconv.Itoa(index)}
	maps.Copy(scalars, w.Vars)
	maps.Copy(scalars, values.Scalars)
	values.Scalars = scalars
	return values
}
