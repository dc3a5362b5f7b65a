package jobfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

const maxPoints = 100_000

func (s *stageLoader) loadSweep() {
	var dimensions []dimension
	points := 1
	for _, pair := range s.Sweep {
		if !s.checkPlaceholderName(pair.Key, pair.At) {
			continue
		}
		d := s.loadDimension(pair.Key, pair.Value, s.tree.Get("sweep", pair.Key))
		if s.Sample == nil && points*d.axes.Size() > maxPoints {
			s.report.Errorf(pair.At, "with this axis the sweep has %d points, and the limit is %d; split it, or give each point more to do", points*d.axes.Size(), maxPoints)
			d.axes = nil
		}
		if d.interval == nil && (len(d.axes) == 0 || d.axes.Size() == 0) {
			// There is an error, and a stand-in keeps the checks that follow from adding false ones.
			d.axes = plan.Sweep{{Name: pair.Key, Values: []string{"1"}}}
		}
		points *= d.axes.Size()
		dimensions, s.work.Sweep = append(dimensions, d), append(s.work.Sweep, d.axes...)
	}
	if len(dimensions) > 0 {
		s.planned.MaxParallel, s.planned.SharesSweep = s.MaxParallel, !s.sets("sweep") && !s.sets("sample")
		if s.Sample != nil {
			s.work.Sweep = s.loadSample(dimensions)
		}
	}
	if n := s.tree.Get("sweep"); n != nil {
		for _, entry := range n.Entries {
			if entry.Value.Kind == yamlfile.Null && entry.Value.Text == "" {
				s.report.Errorf(entry.At, "the axis %s is empty; list its values, as in [1, 2]", entry.Key)
			}
		}
	}
}

// loadDimension reads one key of sweep. It has no points after an error.
func (s *stageLoader) loadDimension(name string, given axis, n *yamlfile.Node) dimension {
	d, source := dimension{name: name}, given.Source
	forms := slices.DeleteFunc([]string{"range", "files", "uniform", "logUniform"}, func(key string) bool {
		return n.Get(key) == nil || n.Get(key).Kind == yamlfile.Scalar && n.Get(key).Text == ""
	})
	switch {
	case source == nil && len(given.Values) == 0:
		s.report.Errorf(n.Position, "the axis %s is empty; list its values, as in [1, 2]", name)
	case source == nil:
		d.axes = s.loadValues(name, given.Values, n)
	case len(forms) != 1:
		s.report.Errorf(n.Position, "the axis %s needs one of range, files, uniform and logUniform; write {range: 0-9} or {files: \"data/*.wav\"}", name)
	case forms[0] != "files" && source.Chunks > 0:
		s.report.Errorf(n.At("chunks"), "chunks is for files; remove it, or use a step, as in range: 0-100:10")
	case forms[0] == "uniform" || forms[0] == "logUniform":
		d.interval = s.loadInterval(forms[0], slices.Concat(source.Uniform, source.LogUniform), n.At(forms[0]))
	case source.Range != "":
		d.axes = plan.Sweep{s.loadRange(name, source.Range, n)}
	default:
		d.axes = plan.Sweep{s.loadFiles(name, source.Files, source.Chunks, n)}
	}
	return d
}

// loadValues returns one axis for a list of values, and one for each key of a list of maps. It returns nil after an error.
func (s *stageLoader) loadValues(name string, values []axisValue, n *yamlfile.Node) (axes plan.Sweep) {
	isMap := func(item *yamlfile.Node) bool { return item.Kind == yamlfile.Mapping }
	if i := slices.IndexFunc(n.Items, func(item *yamlfile.Node) bool { return isMap(item) != isMap(n.Items[0]) }); i >= 0 {
		s.report.Errorf(n.Items[i].Position, `the axis %s mixes maps and plain values; make all items alike, and put text that has ": " or braces in quotes`, name)
		return nil
	}
	if !isMap(n.Items[0]) {
		axes = plan.Sweep{{Name: name}}
		for _, value := range values {
			axes[0].Values = append(axes[0].Values, value.Text)
		}
		return axes
	}
	if len(values[0].Together) == 0 {
		s.report.Errorf(n.Items[0].Position, "the first item of the axis %s is empty; give it values, as in {width: 256, lr: 1e-3}", name)
		return nil
	}
	for _, item := range values {
		for _, pair := range item.Together {
			if n.Items[0].Get(pair.Key) == nil {
				s.report.Errorf(pair.At, "the first item of the axis %s has no %s; give all items the same keys", name, pair.Key)
				return nil
			}
		}
	}
	for i, pair := range values[0].Together {
		// A key may be one of dispatch's own names, since the axis's name stands in front of it.
		if !slices.Contains(builtIn, pair.Key) && !s.checkPlaceholderName(pair.Key, pair.At) {
			return nil
		}
		axis := plan.Axis{Name: name + "." + pair.Key, Together: i > 0}
		for _, item := range n.Items {
			if item.Get(pair.Key) == nil {
				s.report.Errorf(item.Position, `this item of the axis %s has no %s; give all items the same keys, with "" for no text`, name, pair.Key)
				return nil
			}
			axis.Values = append(axis.Values, item.Get(pair.Key).Text)
		}
		axes = append(axes, axis)
	}
	if name == "env" {
		s.report.Errorf(n.Position, "{{env.NAME}} is a variable of the environment; choose another name for the axis")
	}
	return axes
}

// axisNames lists the placeholders that a sweep, as it is written, gives values.
func axisNames(sweep *yamlfile.Node) (names []string) {
	if sweep == nil {
		return nil
	}
	for _, entry := range sweep.Entries {
		if first := entry.Value.Get("0"); first != nil && first.Kind == yamlfile.Mapping {
			for _, field := range first.Entries {
				names = append(names, entry.Key+"."+field.Key)
			}
		} else if entry.Value.Get() != nil {
			names = append(names, entry.Key)
		}
	}
	return names
}

// loadRange returns the axis of a range, which is empty after an error.
func (s *stageLoader) loadRange(name, numbers string, n *yamlfile.Node) plan.Axis {
	values, err := expandRange(numbers)
	if err != nil {
		s.report.Errorf(n.At("range"), "%v", err)
	}
	return plan.Axis{Name: name, Values: values}
}

// loadFiles returns the axis of the files that a glob matches, which is empty after an error.
func (s *stageLoader) loadFiles(name, glob string, chunks int, n *yamlfile.Node) plan.Axis {
	files, err := s.listFiles(glob)
	if err != nil {
		s.report.Errorf(n.At("files"), "%v", err)
		return plan.Axis{Name: name}
	}
	if chunks > len(files) {
		s.report.Warnf(n.At("chunks"), "there are %d files for %d chunks, so the axis has %[1]d points", len(files), chunks)
	}
	return plan.Axis{Name: name, Chunks: split(files, min(cmp.Or(chunks, len(files)), len(files)))}
}

var rangeForm = pattern(`^(\d{1,15})(?:-(\d{1,15})(?::(\d{1,15}))?)?$`)

// expandRange lists the numbers of FIRST-LAST[:STEP], or of several such with commas between them.
func expandRange(text string) ([]string, error) {
	var values []string
	for part := range strings.SplitSeq(strings.ReplaceAll(text, " ", ""), ",") {
		match := rangeForm().FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("%q is not a range; write 0-9, or 0-100:10 for every tenth", text)
		}
		first, _ := strconv.Atoi(match[1])
		last, _ := strconv.Atoi(cmp.Or(match[2], match[1]))
		step, _ := strconv.Atoi(cmp.Or(match[3], "1"))
		switch {
		case match[2] == "" && !strings.Contains(text, ","):
			return nil, fmt.Errorf("the range %s has no end; write 0-%d for %[1]s points, or [%[1]s] for that one value", match[1], max(0, first-1))
		case last < first || step == 0:
			return nil, fmt.Errorf("the range %s is empty; put the smaller number first, and use a step of 1 or more", part)
		case len(values)+(last-first)/step >= maxPoints:
			return nil, fmt.Errorf("the range has more points than the limit of %d; split it, or give each point more to do", maxPoints)
		}
		width := 0
		if match[1][0] == '0' {
			width = len(match[1])
		}
		for number := first; number <= last; number += step {
			values = append(values, fmt.Sprintf("%0*d", width, number))
		}
	}
	return values, nil
}

// listFiles returns what a glob matches, sorted. As in a shell, the paths are relative if the glob is,
// and a wildcard does not match a leading dot.
func (s *stageLoader) listFiles(glob string) ([]string, error) {
	base, rest := doublestar.SplitPattern(filepath.Clean(glob))
	folder := absolute(s.work.Workdir, base)
	key := folder + "\x00" + rest
	matches, ok := s.listed[key]
	if !ok {
		if !doublestar.ValidatePattern(rest) {
			return nil, fmt.Errorf("%q is not a glob; close its brackets and braces, or put a backslash before them", glob)
		}
		var err error
		matches, err = doublestar.Glob(s.folder(folder), rest, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
		if err != nil {
			return nil, fmt.Errorf("cannot list %q in %s: %w", rest, folder, err)
		}
		slices.Sort(matches)
		matches = slices.Compact(matches)
		s.listed[key] = matches
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("no file matches %q in %s; correct the glob, which is relative to workdir and listed at submit", rest, folder)
	}
	if s.job.Snapshot != nil {
		base = folder // data is seldom part of the copy
	}
	files := make([]string, len(matches))
	for i, match := range matches {
		if files[i] = filepath.Join(base, match); strings.HasPrefix(files[i], "-") {
			files[i] = "./" + files[i]
		}
		if !validText(files[i]) {
			return nil, fmt.Errorf("the name of %q is not UTF-8; rename the file", files[i])
		}
	}
	return files, nil
}

// split cuts files into count runs whose lengths differ by at most one, the longer ones first.
func split(files []string, count int) [][]string {
	chunks := make([][]string, count)
	for i := range chunks {
		size := (len(files) + count - i - 1) / (count - i)
		chunks[i], files = files[:size:size], files[size:]
	}
	return chunks
}
