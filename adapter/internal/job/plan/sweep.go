package plan

import (
	"maps"
	"slices"
	"strconv"

	"dispatch-slurm/launcher/placeholder"
)

// Sweep is a grid whose last dimension varies fastest. The empty sweep has one point.
type Sweep []Axis

// Axis is one name of a sweep. It has either Values or Chunks.
type Axis struct {
	Name   string     `json:"name"`
	Values []string   `json:"values,omitempty"`
	Chunks [][]string `json:"chunks,omitempty"`
	// Together says that it adds no dimension: it is as long as the axis before it, and always at the same position.
	Together bool `json:"together,omitempty"`
}

func (a Axis) size() int { return len(a.Values) + len(a.Chunks) }

// Set gives values what the axis has at position.
func (a Axis) Set(values placeholder.Values, position int) {
	if a.Chunks != nil {
		values.Lists[a.Name] = a.Chunks[position]
	} else {
		values.Scalars[a.Name] = a.Values[position]
	}
}

// Dimensions cuts the sweep into runs of axes that go together.
func (s Sweep) Dimensions() []Sweep {
	var dimensions []Sweep
	for i, axis := range s {
		if i == 0 || !axis.Together {
			dimensions = append(dimensions, nil)
		}
		dimensions[len(dimensions)-1] = append(dimensions[len(dimensions)-1], axis)
	}
	return dimensions
}

// Size returns the number of points. It is 0 if axes that go together differ in length, as only damage makes them.
func (s Sweep) Size() int {
	size := 1
	for i, axis := range s {
		if i == 0 || !axis.Together {
			size *= axis.size()
		} else if axis.size() != s[i-1].size() {
			return 0
		}
	}
	return size
}

// positions returns the position of every axis at index.
func (s Sweep) positions(index int) []int {
	positions := make([]int, len(s))
	for i, axis := range slices.Backward(s) {
		positions[i] = index % axis.size()
		if !axis.Together {
			index /= axis.size()
		}
	}
	return positions
}

// Point returns the value of every axis at index.
func (s Sweep) Point(index int) placeholder.Values {
	values := placeholder.Values{Scalars: map[string]string{}, Lists: map[string][]string{}}
	for i, position := range s.positions(index) {
		s[i].Set(values, position)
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
