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
	points := 1
	for _, pair := range s.Sweep {
		if !s.checkPlaceholderName(pair.Key, pair.At) {
			continue
		}
		axis := s.loadAxis(pair.Key, pair.Value, s.tree.Get("sweep", pair.Key))
		size := len(axis.Values) + len(axis.Chunks)
		if size > 0 && points*size > maxPoints {
			s.report.Errorf(pair.At, "with this axis the sweep has %d points, and the limit is %d; split it, or give each point more to do", points*size, maxPoints)
			size = 0
		}
		if size == 0 {
			// There is an error, and a stand-in keeps the checks that follow from adding false ones.
			axis, size = plan.Axis{Name: pair.Key, Values: []string{"1"}}, 1
		}
		points *= size
		s.work.Sweep = append(s.work.Sweep, axis)
	}
	if len(s.work.Sweep) > 0 {
		s.planned.MaxParallel, s.planned.SharesSweep = s.MaxParallel, !s.sets("sweep")
	}
	if n := s.tree.Get("sweep"); n != nil {
		for _, entry := range n.Entries {
			if entry.Value.Kind == yamlfile.Null && entry.Value.Text == "" {
				s.report.Errorf(entry.At, "the axis %s is empty; list its values, as in [1, 2]", entry.Key)
			}
		}
	}
}

// loadAxis returns an axis, which is empty after an error.
func (s *stageLoader) loadAxis(name string, given axis, n *yamlfile.Node) plan.Axis {
	result, source := plan.Axis{Name: name}, given.Source
	var err error
	switch {
	case source == nil && len(given.Values) == 0:
		s.report.Errorf(n.Position, "the axis %s is empty; list its values, as in [1, 2]", name)
	case source == nil:
		result.Values = given.Values
	case (source.Range == "") == (source.Files == ""):
		s.report.Errorf(n.Position, "the axis %s needs either range or files; write {range: 0-9} or {files: \"data/*.wav\"}", name)
	case source.Range != "" && source.Chunks > 0:
		s.report.Errorf(n.At("chunks"), "chunks is for files; remove it, or use a step, as in range: 0-100:10")
	case source.Range != "":
		if result.Values, err = expandRange(source.Range); err != nil {
			s.report.Errorf(n.At("range"), "%v", err)
		}
	default:
		files, err := s.listFiles(source.Files)
		if err != nil {
			s.report.Errorf(n.At("files"), "%v", err)
			break
		}
		if source.Chunks > len(files) {
			s.report.Warnf(n.At("chunks"), "there are %d files for %d chunks, so the axis has %[1]d points", len(files), source.Chunks)
		}
		result.Chunks = split(files, min(cmp.Or(source.Chunks, len(files)), len(files)))
	}
	return result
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
