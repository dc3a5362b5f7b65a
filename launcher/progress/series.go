package progress

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A unit's series are in its folder, in files that each have one writer:
//
//	attempt-N/progress.jsonl   what attempt N printed
//	metrics-NAME.jsonl         what someone else has measured at one step
//
// A file is two lines of JSON, so that its summary can be read without its curves.
const (
	version       = 1
	attemptPrefix = "attempt-"
	attemptFile   = "progress.jsonl"
	addedPrefix   = "metrics-"
	addedSuffix   = ".jsonl"
)

type header struct {
	Version int `json:"version"`
	// Stepless says that no step was printed, so that each curve counts its own values.
	Stepless  bool               `json:"stepless,omitempty"`
	Summaries map[string]Summary `json:"summaries"`
	Joined    *joined            `json:"joined,omitempty"`
}

type body struct {
	Curves map[string]Curve `json:"curves"`
	// First has each curve's first step.
	First map[string]int64 `json:"first,omitempty"`
	// Clock has the seconds after Start at which each step was reached.
	Start time.Time `json:"start,omitzero"`
	Clock Curve     `json:"clock,omitempty"`
}

type file struct {
	header
	body
}

func (f *file) write(path string) error {
	f.Version, f.Summaries = version, summaries(f.Curves)
	first, err1 := json.Marshal(f.header)
	second, err2 := json.Marshal(f.body)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	// It is not synced, since a restart waits for the last write, and the logs hold the same figures.
	if err := os.WriteFile(path+".new", slices.Concat(first, []byte("\n"), second, []byte("\n")), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func read(path string, withBody bool) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	var f file
	decoder := json.NewDecoder(bufio.NewReader(opened))
	if err = decoder.Decode(&f.header); f.Version > version {
		return nil, fmt.Errorf("cannot read %s: its version is %d, which needs a newer dispatch", path, f.Version)
	}
	if err == nil && withBody {
		err = decoder.Decode(&f.body)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	maps.DeleteFunc(f.Curves, func(_ string, c Curve) bool { return len(c) == 0 })
	return &f, nil
}

func summaries(curves map[string]Curve) map[string]Summary {
	all := map[string]Summary{}
	for name, curve := range curves {
		all[name] = curve.Summary()
	}
	return all
}

// AddAt puts metrics into a unit's curves at one step, as for the evaluation of a save. The name, which must be fit for
// a file, belongs to one writer, whose next call replaces this one. A loss becomes eval_loss, to keep it apart from
// the training's.
func AddAt(unitDir, name string, step int64, metrics map[string]Value) error {
	f := file{body: body{Curves: map[string]Curve{}}}
	for metric, value := range metrics {
		if _, taken := metrics["eval_loss"]; metric == Loss && taken {
			continue
		} else if metric == Loss {
			metric = "eval_loss"
		}
		f.Curves[metric] = Curve{single(step, value)}
	}
	return f.write(filepath.Join(unitDir, addedPrefix+name+addedSuffix))
}

// Series is a unit's curves over all its attempts. Steps that were redone have their latest values.
type Series struct {
	Curves map[string]Curve
	// Stepless says that the program has printed no step, so that each curve counts its own values.
	Stepless bool
	clocks   map[int]body
}

// Steps returns the first and the last step that an attempt printed.
func (s *Series) Steps(attempt int) (first, last int64, ok bool) {
	clock := s.clocks[attempt].Clock
	if len(clock) == 0 {
		return 0, 0, false
	}
	return s.clocks[attempt].First[clockName], clock[len(clock)-1].Step, true
}

// clockName is the clock's key in a body's First, which no metric can have.
const clockName = stepPattern

// StepAt returns the step that an attempt had reached at a time, as nearly as is known.
func (s *Series) StepAt(attempt int, at time.Time) (step int64, ok bool) {
	step, _, ok = s.Steps(attempt)
	seconds := Value(at.Sub(s.clocks[attempt].Start).Seconds())
	for _, point := range s.clocks[attempt].Clock {
		if point.Max > seconds {
			if point.Min <= seconds {
				step += 1 + int64(math.Round(float64(Value(point.Step-step-1)*(seconds-point.Min)/(point.Max-point.Min))))
			}
			break
		}
		step = point.Step
	}
	return step, ok
}

// Load reads a unit's series, which has no curves if nothing was recorded. With an error, it returns what could be read.
func Load(unitDir string) (*Series, error) {
	attempts, added, err := list(unitDir)
	s, problems := load(unitDir, attempts, added)
	return s, errors.Join(err, problems)
}

func attemptPath(unitDir string, attempt int) string {
	return filepath.Join(unitDir, attemptPrefix+strconv.Itoa(attempt), attemptFile)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func list(unitDir string) (attempts []int, added []string, err error) {
	entries, err := os.ReadDir(unitDir)
	for _, entry := range entries {
		name := entry.Name()
		if number, err := strconv.Atoi(strings.TrimPrefix(name, attemptPrefix)); err == nil {
			attempts = append(attempts, number)
		} else if strings.HasPrefix(name, addedPrefix) && strings.HasSuffix(name, addedSuffix) {
			added = append(added, name)
		}
	}
	slices.Sort(attempts)
	return attempts, added, unlessMissing(err)
}

func load(unitDir string, attempts []int, added []string) (*Series, error) {
	s := &Series{Curves: map[string]Curve{}, Stepless: true, clocks: map[int]body{}}
	var problems []error
	for _, number := range attempts {
		if f, err := read(attemptPath(unitDir, number), true); err != nil {
			problems = append(problems, unlessMissing(err))
		} else {
			s.continueWith(f)
			s.clocks[number] = body{First: f.First, Start: f.Start, Clock: f.Clock}
		}
	}
	for _, name := range added {
		if f, err := read(filepath.Join(unitDir, name), true); err != nil {
			problems = append(problems, unlessMissing(err))
		} else {
			s.insert(f.Curves)
		}
	}
	return s, errors.Join(problems...)
}

// dropRedone removes the steps that the next attempt has done again.
func (s *Series) dropRedone(next *file) {
	if next.Stepless {
		return
	}
	// Where the loss begins again, the earlier attempts' other metrics are out of date too.
	restart, trained := next.First[Loss]
	for name, curve := range s.Curves {
		if trained {
			s.Curves[name] = curve.before(restart)
		} else if first, ok := next.First[name]; ok {
			s.Curves[name] = curve.before(first)
		}
	}
	maps.DeleteFunc(s.Curves, func(_ string, c Curve) bool { return len(c) == 0 })
}

// continueWith adds the curves of the next attempt.
func (s *Series) continueWith(f *file) {
	s.dropRedone(f)
	s.Stepless = s.Stepless && f.Stepless
	for name, next := range f.Curves {
		curve := s.Curves[name]
		for _, point := range next {
			// What was printed before the first step, or with none, follows what there is.
			if n := len(curve); n > 0 {
				point.Step = max(point.Step, curve[n-1].Step+1)
			}
			curve = append(curve, point)
		}
		s.Curves[name] = curve
	}
}

func (s *Series) insert(curves map[string]Curve) {
	for name, points := range curves {
		for _, point := range points {
			curve := s.Curves[name]
			if i, found := slices.BinarySearchFunc(curve, point.Step, func(p Point, step int64) int { return cmp.Compare(p.Step, step) }); found {
				curve[i] = point
			} else {
				s.Curves[name] = slices.Insert(curve, i, point)
			}
		}
	}
}
