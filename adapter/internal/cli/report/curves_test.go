package report

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
)

// train records an attempt that imports for five minutes, and then makes a hundred steps a minute.
func train(t *testing.T, dir string, a *record.Attempt, from int64, loss func(step int64) float64) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	recorder := progress.NewRecorder(progress.Options{Dir: dir})
	began := a.Start.Add(5 * time.Minute)
	for step, now := from+1, began.Add(time.Minute/100); !now.After(a.Ending.Time); step, now = step+1, now.Add(time.Minute/100) {
		metrics := map[string]progress.Value{"loss": progress.Value(loss(step) + math.Sin(float64(step))/10)}
		if step%500 == 0 {
			metrics["val_loss"], metrics["<i>"] = progress.Value(loss(step)+0.25), progress.Value(step)/1e4
		}
		recorder.Add(progress.Sample{Time: now, Position: &progress.Position{Step: step}, Sure: true, Metrics: metrics})
	}
	if err := recorder.Close(time.Minute); err != nil {
		t.Fatal(err)
	}
	a.Training = recorder.Status()
	for i, save := range a.Progress.Published {
		a.Progress.Published[i] = link.Checkpoint{Path: "last.ckpt", Time: save.Time}
	}
}

// sweepOf has a point for each loss. Each crashes at step 3500, and goes on from a save at step 2500.
func sweepOf(t *testing.T, losses ...func(step int64) float64) *Report {
	run := &status.Run{ID: "sweep", Record: &record.Run{Dir: t.TempDir(), Stages: []record.Stage{{}}}}
	run.Record.Stages[0].Recovery.Checkpoints = true
	for index, loss := range losses {
		first, second := attempt(0, 40, record.WorkerFailed, 0, 20, 30), attempt(40, 70, record.Succeeded, 30, 60)
		first.Ending.Message, second.Number = "<b>rank 3 failed", 2
		unit := &status.Unit{Index: index, Params: map[string]any{"lr": fmt.Sprint("<", index)}, Outcome: status.Outcome{State: status.Succeeded}}
		train(t, run.Record.AttemptDir(unit.Key(), 1), &first, 0, loss)
		train(t, run.Record.AttemptDir(unit.Key(), 2), &second, 2500, loss)
		unit.Jobs = []record.Job{job(1, 0, first, second)}
		run.Units = append(run.Units, unit)
	}
	return Make(run, at(200))
}

func falls(to float64) func(int64) float64 {
	return func(step int64) float64 { return to + (8-to)*math.Exp(-float64(step)/500) }
}

func blowsUp(step int64) float64 { return falls(1)(step) + math.Exp(float64(step)-4000) }

func TestTheTimeBeforeTheFirstStepIsStartUp(t *testing.T) {
	stage := sweepOf(t, falls(2)).Stages[0]
	var words []string
	for _, span := range stage.Units[0].Timeline {
		words = append(words, fmt.Sprint(span.Kind, " ", span.seconds()/60))
	}
	if got, want := strings.Join(words, ", "), "startup 5, work 25, lost 10, startup 5, work 25"; got != want || stage.share() != "71%" {
		t.Errorf("got %s (%s), want %s", got, stage.share(), want)
	}

	silent := attempt(0, 9, record.WorkerFailed, 0)
	if got := startupEnd(&silent, true, at(9)); !got.Equal(at(9)) {
		t.Errorf("an attempt that died in its imports started up until %v", got)
	}
	if got := startupEnd(&silent, false, at(9)); !got.IsZero() {
		t.Errorf("a program that prints no steps started up until %v", got)
	}
}

func TestASweepsCurves(t *testing.T) {
	report := sweepOf(t, falls(3), blowsUp, falls(2), falls(2.5))
	stage := report.Stages[0]
	if best := stage.Best; best == nil || best.Index != 2 || best.Metric != "val_loss" {
		t.Fatalf("the best is %+v", best)
	}
	plot := stage.plots()[0]
	if got, want := fmt.Sprint(plot.Name, len(plot.Others), plot.Saves, plot.Restarts),
		"loss3 [{30 save: last.ckpt} {50 save: last.ckpt} {80 save: last.ckpt}] [{50.02 restart after: <b>rank 3 failed}]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if top := plot.Levels[len(plot.Levels)-1].Text; len(top) > 2 {
		t.Errorf("the curve that blew up has stretched the scale to %s", top)
	}

	var text terminal.Page
	var page strings.Builder
	report.Show(&text)
	if err := report.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if want := "point 2 lr=<2, with val_loss 2.2503"; !strings.Contains(text.String(), want) {
		t.Errorf("%q is missing from\n%s", want, text.String())
	}
	for _, unwanted := range []string{"<i>", "<b>rank", "<2", "ZgotmplZ", "NaN%", "LNaN", " NaNL", "Inf%"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
}

func TestScalesStayFinite(t *testing.T) {
	for _, values := range [][]float64{{0}, {5, 5}, {-1, 1}, {1e-300, 1e300}, {-math.MaxFloat64, math.MaxFloat64}, {math.MaxFloat64}, {5e-324, 0}, {1, 1 + 1e-15}, {math.NaN()}} {
		var curve progress.Curve
		for step, value := range values {
			curve = append(curve, progress.Point{Step: int64(step), Mean: progress.Value(value)})
		}
		p := plotter{scaleOf("x", curve), 1}
		if drawn := fmt.Sprint(p.draw(curve), p.levelMarks()); strings.Contains(drawn, "NaN") || strings.Contains(drawn, "Inf") {
			t.Errorf("%v is drawn as %s", values, drawn)
		}
	}
}
