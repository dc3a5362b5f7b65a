package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/usage"
)

func at(minute int) time.Time { return time.Date(2026, 3, 4, 0, minute, 0, 0, time.UTC) }

// attempt resumes from the save of a minute, or from none if that is 0.
func attempt(start, end int, reason record.Reason, resumed int, saves ...int) record.Attempt {
	a := record.Attempt{Number: 1, Start: at(start), Progress: link.Progress{Started: at(start)}, Ending: &record.Ending{Reason: reason, Time: at(end)}}
	if resumed > 0 {
		a.Progress.ResumedFrom = &link.Checkpoint{Time: at(resumed)}
	}
	for _, minute := range saves {
		a.Progress.Published = append(a.Progress.Published, link.Checkpoint{Time: at(minute)})
	}
	return a
}

func job(round, start int, attempts ...record.Attempt) record.Job {
	last := attempts[len(attempts)-1].Ending
	return record.Job{Turn: record.Turn{Round: round}, Worked: true, Start: at(start), Updated: last.Time, Ending: last, Attempts: attempts}
}

func TestTimeline(t *testing.T) {
	const failed, done = record.WorkerFailed, record.Succeeded
	for name, c := range map[string]struct {
		checkpoints bool
		jobs        []record.Job
		want        string
	}{
		"a crash and a time limit": {true, []record.Job{
			job(1, 10, attempt(12, 40, failed, 0, 20, 30), attempt(41, 60, record.TimeLimit, 30, 60)), job(1, 90, attempt(92, 100, done, 60)),
		}, "queue 10, setup 2, work 18, lost 10, setup 1, work 19, queue 30, setup 2, work 8"},
		"a save that went unrecorded": {true, []record.Job{job(1, 0, attempt(0, 40, record.NodeLost, 0, 20), attempt(40, 50, done, 35))}, "work 35, lost 5, work 10"},
		"a fallback": {true, []record.Job{
			job(1, 0, attempt(0, 31, failed, 0, 20, 30), attempt(31, 32, failed, 30), attempt(32, 50, done, 20)),
		}, "work 20, lost 11, lost 1, work 18"},
		"no checkpoints":      {false, []record.Job{job(1, 0, attempt(0, 10, failed, 0), attempt(10, 30, done, 0))}, "lost 10, work 20"},
		"one resumes itself":  {false, []record.Job{job(1, 0, attempt(0, 10, record.TimeLimit, 0)), job(1, 10, attempt(10, 15, done, 0))}, "work 10, work 5"},
		"a retry a day later": {false, []record.Job{job(1, 0, attempt(0, 10, failed, 0)), job(2, 1445, attempt(1445, 1450, done, 0))}, "lost 10, queue 5, work 5"},
	} {
		var words []string
		for _, span := range timeline(&status.Unit{Jobs: c.jobs}, []*record.Round{{Created: at(0)}, {Created: at(1440)}}, c.checkpoints, at(9999)) {
			words = append(words, fmt.Sprint(span.Kind, " ", span.seconds()/60))
		}
		if got := strings.Join(words, ", "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func options(words string) plan.Options {
	var all plan.Options
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		all = append(all, plan.Option{Name: name, Value: value})
	}
	return all
}

func TestAsked(t *testing.T) {
	for words, want := range map[string]asked{
		"":                                     {1, 1, 0, 0},
		"mem=60G cpus-per-task=8 time=2:00:00": {1, 8, 60 << 30, 2 * time.Hour},
		"nodes=2 ntasks=8 cpus-per-task=2 mem-per-cpu=1024": {4, 8, 8 << 30, 0},
		"gres=gpu:a100:4,tmp:9 mem-per-gpu=10G exclusive":   {1, 0, 40 << 30, 0},
	} {
		if got := askedOf(options(words)); got != want {
			t.Errorf("%q: got %+v, want %+v", words, got, want)
		}
	}
}

// loader is a run of 100 minutes that needs 100G for the first ten, and 30G and one of its two GPUs after that.
func loader(t *testing.T, reason record.Reason, state status.State) *Report {
	run := &record.Run{Dir: t.TempDir(), Stages: []record.Stage{{Options: options("mem=200G cpus-per-task=16 time=10:00:00")}}}
	file := usage.File{Version: 1, Start: at(0), End: at(100), GPUs: make([]usage.GPU, 2)}
	for minute := 1; minute <= 100; minute++ {
		span, memory := usage.Span{At: float64(60 * minute), Seconds: 60}, float64(30<<30)
		if minute <= 10 {
			memory = 100 << 30
		}
		file.Points = append(file.Points, usage.Point{Span: span, CPU: usage.Stat{Mean: 4, Max: 6}, Memory: usage.Stat{Mean: memory, Max: memory}})
		for i, busy := range []float64{90, 0} {
			file.GPUs[i].Points = append(file.GPUs[i].Points, usage.GPUPoint{Span: span, Utilization: &usage.Stat{Mean: busy, Max: busy}})
		}
	}
	dir := run.AttemptDir(record.Key{}, 1)
	text, err := json.Marshal(file)
	if err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(usage.Path(dir, "a"), text, 0o600), os.WriteFile(usage.Path(dir, "torn"), text[:9], 0o600)); err != nil {
		t.Fatal(err)
	}
	only := attempt(0, 100, reason, 0)
	only.Ending.Message, only.Nodes = "</td><script>alert(1)</script>\u202e", []string{`"><img src=x>`}
	unit := &status.Unit{Outcome: status.Outcome{State: state, Reason: &reason}, Jobs: []record.Job{job(1, 0, only)}}
	return Make(&status.Run{ID: "<b>r", Record: run, Units: []*status.Unit{unit}}, at(200))
}

func TestMemoryThatVaries(t *testing.T) {
	var page terminal.Page
	loader(t, record.Succeeded, status.Succeeded).Show(&page)
	for _, want := range []string{
		"memory      ▅▅▅▅▅▅▂▂▂", "mean 37G, peak 100G of 200G", "up to 100G for the first 10m, then up to 30G for 1h30m", "mean 45%",
		"mem: 120G", "cpusPerTask: 5", "time: 120m", "shrink --mem 36G", "1 of 2 GPUs did no work", "100% of 1h40m", "usage-torn.json",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("%q is missing from\n%s", want, page.String())
		}
	}
}

func TestWhatRanOutIsRaised(t *testing.T) {
	for reason, want := range map[record.Reason][]string{
		record.OutOfMemory: {"mem 400G", "cpusPerTask 5"}, record.TimeLimit: {"mem 120G", "cpusPerTask 5", "time 20h"},
	} {
		var got []string
		for _, s := range loader(t, reason, status.Failed).Stages[0].Resources {
			got = append(got, s.Key+" "+s.Value)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("after %s: %s", reason, diff)
		}
	}
}

func TestAnEarlyCrashSuggestsNothing(t *testing.T) {
	unit := &Unit{State: status.Failed, Usage: &Usage{Seconds: 5, Memory: &Measure{Peak: 1 << 20}}}
	if got := suggest(asked{tasks: 1, memory: 60 << 30}, []*Unit{unit}); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestThePageKeepsTextAsTextAndLoadsNothing(t *testing.T) {
	var page strings.Builder
	if err := loader(t, record.Succeeded, status.Succeeded).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"<script", "<img", "<b>r", "\u202e", "href=", "url(", "NaN", "ZgotmplZ"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
	if strings.Count(page.String(), "<figure>") != 3 || !strings.Contains(page.String(), "&lt;script&gt;") {
		t.Errorf("the charts or the message are missing:\n%s", page.String())
	}
}

func TestAProgramThatNoSampleSawHasNoUsage(t *testing.T) {
	file := &usage.File{Start: at(0), End: at(0).Add(time.Second), Points: []usage.Point{{Span: usage.Span{At: 1, Seconds: 1}}}}
	if got := usageOf([][]*usage.File{{file}}); got != nil {
		t.Errorf("a peak of %v would be taken for its need", got.Memory.Peak)
	}
}
