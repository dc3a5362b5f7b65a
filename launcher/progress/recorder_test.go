package progress

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var midnight = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// program prints to a Recorder, on a clock of its own.
type program struct {
	*Recorder
	t         *testing.T
	now       time.Time
	collector *Collector
	reader    *Reader
}

func startProgram(t *testing.T, unitDir string, attempt int, earlier *Status) *program {
	dir := filepath.Dir(attemptPath(unitDir, attempt))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	p := &program{Recorder: NewRecorder(Options{Dir: dir, Earlier: earlier}), t: t, now: midnight, collector: NewCollector(1000)}
	p.reader = NewReader(Parser{}, 0, p.collector)
	p.reader.now = func() time.Time { return p.now }
	t.Cleanup(func() { _ = p.Close(time.Minute) })
	return p
}

func (p *program) print(after time.Duration, format string, args ...any) {
	p.now = p.now.Add(after)
	fmt.Fprintf(p.reader, format+"\n", args...)
	p.Add(p.collector.Take()...)
}

func (p *program) end() *Status {
	p.reader.Close()
	p.Add(p.collector.Take()...)
	if err := p.Close(time.Minute); err != nil {
		p.t.Fatal(err)
	}
	return p.Status()
}

func describeCurve(curve Curve) string {
	var points []string
	for _, point := range curve {
		points = append(points, fmt.Sprintf("%d:%v", point.Step, point.Mean))
	}
	return strings.Join(points, " ")
}

func checkCurves(t *testing.T, unitDir string, want map[string]string) *Series {
	t.Helper()
	series, err := Load(unitDir)
	if err != nil || len(series.Curves) != len(want) {
		t.Fatalf("got %v and %v, want %v", series.Curves, err, want)
	}
	summaries, _ := Summarize(unitDir)
	for name, points := range want {
		if got := describeCurve(series.Curves[name]); got != points {
			t.Errorf("%s is %s, want %s", name, got, points)
		} else if got, want := fmt.Sprint(summaries[name]), fmt.Sprint(series.Curves[name].Summary()); got != want {
			t.Errorf("the summary of %s is %s, and its curve's is %s", name, got, want)
		}
	}
	return series
}

// The samples are what testdata/prints.py printed with transformers 5.17, Lightning 2.6 and tqdm 4.70.
func TestWhatTheLibrariesPrint(t *testing.T) {
	for kind, want := range map[string]struct {
		step     string
		curves   map[string]string
		diverged int64
	}{
		"trainer": {step: "30/30", curves: map[string]string{
			"loss": "5:3.9 10:3.899 15:3.899 20:3.896 25:3.902 30:3.896", "eval_loss": "10:3.899 20:3.899 30:3.898"}},
		"trainer-nan": {step: "30/30", diverged: 15, curves: map[string]string{
			"loss": "5:3.9 10:3.899 15:NaN 20:NaN 25:NaN 30:NaN", "eval_loss": "10:NaN 20:NaN 30:NaN"}},
		"trainer-quiet": {curves: map[string]string{
			"loss": "0:3.9 1:3.899 2:3.899 3:3.896 4:3.902 5:3.896", "eval_loss": "0:3.899 1:3.899 2:3.898"}},
		"lightning": {step: "12/0", curves: map[string]string{
			"loss":     "1:100 2:99 3:98 4:97 5:96 6:95 7:94 8:93 9:92 10:91 11:90 12:89",
			"val_loss": "4:50 5:50 6:50 7:50 8:49 9:49 10:49 11:49 12:48"}},
		"lightning-rich": {step: "4/0", curves: map[string]string{"loss": "4:89", "val_loss": "4:48"}},
		"tqdm":           {step: "6/0", curves: map[string]string{"loss": "1:10 2:9 3:8 4:7 5:6 6:5"}},
	} {
		t.Run(kind, func(t *testing.T) {
			output, err := os.ReadFile("testdata/" + kind + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			p := startProgram(t, dir, 1, nil)
			p.print(0, "%s", output)
			status, step, diverged := p.end(), "", int64(0)
			if status.Step != nil {
				step = fmt.Sprintf("%d/%d", *status.Step, status.Total)
			}
			if status.Diverged != nil {
				diverged = status.Diverged.From.Step
			}
			if step != want.step || diverged != want.diverged {
				t.Errorf("at step %q, diverged at %d; want %q and %d", step, diverged, want.step, want.diverged)
			}
			checkCurves(t, dir, want.curves)
		})
	}
}

func TestStepsThatWereRedoneAreReplaced(t *testing.T) {
	dir := t.TempDir()
	p := startProgram(t, dir, 1, nil)
	p.print(0, "step 1 loss 9\nstep 2 loss 8 val_loss 5\nstep 3 loss 1e30\nstep 4 loss nan val_loss 0.1\nstep 5 loss nan")
	p.end()
	startProgram(t, dir, 2, nil).end()
	p = startProgram(t, dir, 10, nil)
	p.print(0, "step 3 loss 7")
	p.print(time.Minute, "step 4 loss 6")
	p.end()
	checkCurves(t, dir, map[string]string{"loss": "1:9 2:8 3:7 4:6", "val_loss": "2:5"})
	if _, ok := recordedSummaries(dir, []int{1, 2, 10}); !ok {
		t.Error("the last attempt's file does not sum up them all")
	}
	// A file that its writer did not see.
	p = startProgram(t, dir, 2, nil)
	p.print(0, "step 2 loss 8.5 val_loss 5")
	p.end()
	checkCurves(t, dir, map[string]string{"loss": "1:9 2:8.5 3:7 4:6", "val_loss": "2:5"})
	if _, ok := recordedSummaries(dir, []int{1, 2, 10}); ok {
		t.Error("a summary that is out of date is believed")
	}
	for name, step := range map[string]int64{"b": 2, "a": 4} {
		if err := AddAt(dir, name, step, map[string]Value{"loss": Value(step), "accuracy": 0.5}); err != nil {
			t.Fatal(err)
		}
	}
	series := checkCurves(t, dir, map[string]string{"loss": "1:9 2:8.5 3:7 4:6", "val_loss": "2:5", "eval_loss": "2:2 4:4", "accuracy": "2:0.5 4:0.5"})
	if step, ok := series.StepAt(10, midnight.Add(time.Second)); !ok || step != 3 {
		t.Errorf("a second into the last attempt, the step was %d", step)
	}
}

func TestACountThatStartsAgainInEachEpochGoesOnAfterARestart(t *testing.T) {
	dir := t.TempDir()
	var status *Status
	for attempt, epochs := range [][]int{{1}, {2, 3}, {3, 4}} {
		p := startProgram(t, dir, attempt+1, status)
		for _, epoch := range epochs {
			p.print(time.Second, "Epoch [%d/5], Step [5/10], Loss: %d\nEpoch [%[1]d/5], Step [10/10], Loss: %[2]d", epoch, attempt)
		}
		status = p.end()
	}
	checkCurves(t, dir, map[string]string{"loss": "5:0 10:0 15:1 20:1 25:2 30:2 35:2 40:2"})
	if status.Total != 50 {
		t.Errorf("the total is %d", status.Total)
	}

	p := startProgram(t, t.TempDir(), 1, nil)
	p.print(0, "epoch 1/5 step 10/50 loss 1\nepoch 2/5 step 20/50 loss 1")
	if status := p.end(); *status.Step != 20 || status.Total != 50 {
		t.Errorf("a count that goes on is at %d of %d", *status.Step, status.Total)
	}
}

func TestAMonthIsBoundedAndKeepsItsExtremes(t *testing.T) {
	dir := t.TempDir()
	p := startProgram(t, dir, 1, nil)
	const steps = 30 * 24 * 360
	for step := int64(1); step <= steps; step++ {
		loss := map[bool]Value{true: Value(math.NaN()), false: 2 + 1/Value(step+2)}[step%1000 == 7]
		if step == 12345 || step == 54321 {
			loss = Value(step) / 12345
		}
		at := midnight.Add(time.Duration(step) * 10 * time.Second)
		p.history.add(Sample{Time: at, Position: &Position{Step: step}, Sure: true, Metrics: map[string]Value{Loss: loss}})
	}
	status := p.end()
	if info, err := os.Stat(attemptPath(dir, 1)); err != nil || info.Size() > 64<<10 {
		t.Errorf("the file has %d bytes: %v", info.Size(), err)
	}
	series, _ := Load(dir)
	if got, want := series.Curves[Loss].Summary(), (Summary{2 + 1/Value(steps+2), 1, Value(54321) / 12345}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if step, _ := series.StepAt(1, midnight.Add(1e6*time.Second)); step < 99_998 || step > 100_002 {
		t.Errorf("after a million seconds the step was %d", step)
	}
	if status.Rate != 0.1 || status.Diverged != nil || status.Slow != nil || !status.Began.Equal(midnight) {
		t.Errorf("got %+v", status)
	}
}

func TestWhenALossHasStayedBad(t *testing.T) {
	for _, c := range []struct {
		name   string
		every  int
		pause  time.Duration
		losses string
		from   int64
	}{
		{"one overflow", 1, time.Second, "1 nan 1 1", 0},
		{"nine overflows", 1, time.Second, "1" + strings.Repeat(" inf", 9), 0},
		{"ten steps", 1, time.Second, "1" + strings.Repeat(" nan", 10), 2},
		{"it recovers", 1, time.Second, strings.Repeat("nan ", 20) + "1", 0},
		{"overflows apart", 1, time.Second, strings.Repeat("nan nan nan 1 ", 9) + "nan", 0},
		{"two rare reports", 100, time.Hour, "1 nan nan", 0},
		{"three rare reports", 100, time.Second, "1 nan -inf nan", 200},
		{"one overflow that a bar goes on showing", 1, time.Second, strings.Repeat("2 ", 20) + strings.Repeat("1 ", 20) + strings.Repeat("nan ", 20), 0},
		{"slow steps", 1, 3 * time.Minute, "1 nan nan nan", 2},
	} {
		p := startProgram(t, t.TempDir(), 1, nil)
		for i, loss := range strings.Fields(c.losses) {
			for range 4 { // four ranks that share an output
				p.print(c.pause/4, "step %d loss %s", (i+1)*c.every, loss)
			}
		}
		got := p.Status().Diverged
		if (got != nil) != (c.from > 0) || got != nil && (got.From.Step != c.from || got.LastFinite.Step != int64(c.every)) {
			t.Errorf("%s: got %+v, want it from step %d", c.name, got, c.from)
		}
	}
}

func TestWhenTrainingHasSlowedDown(t *testing.T) {
	type stretch struct {
		steps int
		each  time.Duration
	}
	usual := stretch{600, time.Second}
	for _, c := range []struct {
		name      string
		stretches []stretch
		earlier   *Status
		slow      bool
	}{
		{"half the rate", []stretch{usual, {200, 2 * time.Second}}, nil, true},
		{"half the rate for a day", []stretch{usual, {4000, 20 * time.Second}}, nil, true},
		{"for three minutes of an hour", []stretch{{3600, time.Second}, {90, 2 * time.Second}}, nil, false},
		{"in a short run", []stretch{{300, 100 * time.Millisecond}, {100, 300 * time.Millisecond}}, nil, true},
		{"warming up after a restart", []stretch{{120, time.Second}}, &Status{UsualRate: 3}, false},
		{"a little slower", []stretch{usual, {600, 1500 * time.Millisecond}}, nil, false},
		{"a long evaluation", []stretch{usual, {1, time.Hour}, {10, time.Second}}, nil, false},
		{"it recovers", []stretch{usual, {200, 3 * time.Second}, {130, time.Second}}, nil, false},
		{"a fast start", []stretch{{1000, 100 * time.Millisecond}, usual}, nil, false},
		{"a restart on a slow node", []stretch{usual}, &Status{UsualRate: 3}, true},
	} {
		p, step := startProgram(t, t.TempDir(), 1, c.earlier), 0
		for _, s := range c.stretches {
			for range s.steps {
				step++
				p.print(s.each, "step %d loss 1", step)
			}
		}
		if got := p.Status(); (got.Slow != nil) != c.slow {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestWhenTrainingBegan(t *testing.T) {
	for name, c := range map[string]struct {
		lines  []string // one a minute
		minute int
	}{
		"after its imports":           {[]string{"", "", "step 100 loss 2", "step 200 loss 1"}, 2},
		"after a bar for its data":    {[]string{bar("", 1, 2), bar("", 2, 2), bar("", 0, 9), bar("", 1, 9), bar("", 2, 9), "loss 1"}, 3},
		"with no loss, and a test":    {[]string{"", bar("", 1, 2), bar("", 2, 2), bar("", 0, 9), bar("", 1, 9), bar("", 2, 9)}, 1},
		"with ranks out of step":      {[]string{"", "step 10", "step 11", "step 10", "step 12", "step 11", "step 13"}, 1},
		"with a bar that has resumed": {[]string{bar("", 0, 9), "", "", bar("", 5, 9), bar("", 6, 9)}, 3},
	} {
		p := startProgram(t, t.TempDir(), 1, nil)
		for _, line := range c.lines {
			p.print(time.Minute, "%s", line)
		}
		if got := p.Status().Began.Sub(midnight); got != time.Duration(c.minute)*time.Minute {
			t.Errorf("%s: after %v, want %d minutes", name, got, c.minute)
		}
	}
}

// Users have such files, so the sample is never written again.
func TestStoredSeriesOpen(t *testing.T) {
	const dir = "../../testdata/records/progress-v1"
	series := checkCurves(t, dir, map[string]string{"loss": "10:8.5 20:7 30:5 40:+Inf", "accuracy": "20:0.5"})
	if step, _ := series.StepAt(2, midnight.Add(time.Hour+time.Second)); step != 30 || series.Curves[Loss].Summary().Max != 9 {
		t.Errorf("got step %d and %+v", step, series.Curves)
	}
}

func TestADamagedFileCostsOnlyItself(t *testing.T) {
	for _, text := range []string{"", `{"version":2}`, `{"version":1}` + "\n" + `{"curves":{"loss":[[1,2,3]]}}`} {
		dir := t.TempDir()
		p := startProgram(t, dir, 1, nil)
		p.print(0, "step 1 loss 9")
		p.end()
		if err := os.WriteFile(filepath.Join(dir, "metrics-x.jsonl"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Summarize(dir); err == nil || !strings.Contains(err.Error(), "metrics-x.jsonl") || got[Loss].Last != 9 {
			t.Errorf("%q: got %v and %v", text, got, err)
		}
	}
}
