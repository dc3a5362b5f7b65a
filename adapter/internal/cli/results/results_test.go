package results

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/progress"
)

// sweep has a point for each value of the parameter x, which has printed the losses given.
func sweep(t *testing.T, values []string, losses ...[]float64) *Table {
	run := &status.Run{Record: &record.Run{Dir: t.TempDir()}}
	for index, value := range values {
		unit := &status.Unit{Index: index, Params: map[string]any{"x": value}, Outcome: status.Outcome{State: status.Succeeded}}
		run.Units = append(run.Units, unit)
		if index >= len(losses) {
			continue
		}
		dir := run.Record.AttemptDir(unit.Key(), 1)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		recorder := progress.NewRecorder(progress.Options{Dir: dir})
		for _, loss := range losses[index] {
			recorder.Add(progress.Sample{Time: time.Now(), Metrics: map[string]progress.Value{"loss": progress.Value(loss)}})
		}
		if err := recorder.Close(time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	table, problems := Read(run)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return table
}

func TestSort(t *testing.T) {
	for by, want := range map[string]string{
		"loss": "2 0 3 1 4", "-loss": "3 0 2 1 4", "loss.last": "2 0 3 1 4", "loss.min": "1 2 0 3 4", "-loss.max": "2 0 3 1 4",
		"x": "1 2 0 4 3", "-x": "0 2 1 3 4", "-index": "4 3 2 1 0",
		"los": `there is no "los"; did you mean "loss"?`,
	} {
		table := sweep(t, []string{"10", "1e-3", "9", "inf", "adam"}, []float64{5, 2}, []float64{0.5, math.NaN()}, []float64{9, 1}, []float64{3})
		var order []string
		if err := table.Sort(by); err != nil {
			order = append(order, err.Error())
		} else {
			for _, point := range table.Points {
				order = append(order, fmt.Sprint(point.Index))
			}
		}
		if got := strings.Join(order, " "); got != want {
			t.Errorf("by %s: got %s, want %s", by, got, want)
		}
	}
}

func TestWhatIsNotFiniteIsNull(t *testing.T) {
	table := sweep(t, []string{"a"}, []float64{2, 1, math.Inf(1)})
	const want = `{"version":1,"points":[{"stage":"","index":0,"params":{"x":"a"},"state":"succeeded","metrics":{"loss":{"last":null,"min":1,"max":2}},"step":null}]}`
	if got, err := json.Marshal(table); err != nil || string(got) != want {
		t.Errorf("got %s and %v", got, err)
	}
	var page terminal.Page
	var text strings.Builder
	table.Show(&page)
	if err := table.WriteCSV(&text); err != nil || text.String() != "stage,index,state,x,step,loss,loss.min,loss.max\n,0,succeeded,a,,,1,2\n" {
		t.Errorf("got %q and %v", text.String(), err)
	}
	if diff := cmp.Diff(strings.Fields("index state x loss 0 succeeded a +Inf"), strings.Fields(page.String())); diff != "" {
		t.Error(diff)
	}
}

func TestASpreadsheetGetsTextAndNumbers(t *testing.T) {
	for value, want := range map[string]string{
		"-1e-3": "-1e-3", "+5": "+5", `a,"b"`: `a,"b"`, "größe": "größe", "a-b;c": "a-b;c",
		"=1+1": "'=1+1", "-1+1": "'-1+1", "-inf": "'-inf", "@SUM(A1)": "'@SUM(A1)", "+A1": "'+A1", "\t=A1": "' =A1", "＝A1": "'＝A1",
		"a;=A1": "a;'=A1", "a\n=A1": "a =A1", "\x1b[2Ja": "a",
	} {
		var text strings.Builder
		if err := sweep(t, []string{value}).WriteCSV(&text); err != nil {
			t.Fatal(err)
		}
		if lines, err := csv.NewReader(strings.NewReader(text.String())).ReadAll(); err != nil || lines[1][3] != want {
			t.Errorf("%q gives %q and %v, want %q", value, lines, err, want)
		}
	}
}
