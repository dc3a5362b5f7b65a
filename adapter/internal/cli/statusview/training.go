package statusview

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/progress"
)

var trainingHeadings = []string{"STEP", "LOSS"}

// trainingCells are empty unless there is one unit, and it has printed those figures.
func trainingCells(units ...*status.Unit) []terminal.Span {
	cells := make([]terminal.Span, len(trainingHeadings))
	if len(units) != 1 || units[0].Training() == nil {
		return cells
	}
	training := units[0].Training()
	if training.Step != nil {
		if cells[0].Text = strconv.FormatInt(*training.Step, 10); training.Total > 0 {
			cells[0].Text += "/" + strconv.FormatInt(training.Total, 10)
		}
	}
	if loss, ok := training.Metrics[progress.Loss]; ok {
		cells[1].Text = loss.String()
	}
	return cells
}

func trainingFields(page *terminal.Page, unit *status.Unit) {
	training := unit.Training()
	if training == nil {
		return
	}
	page.Field("progress", stepWords(training, unit.State == status.Running && unit.Stalled == nil))
	var metrics []string
	for _, name := range slices.Sorted(maps.Keys(training.Metrics)) {
		metrics = append(metrics, name+" "+training.Metrics[name].String())
	}
	page.Field("metrics", strings.Join(metrics, ", "))
}

// stepWords gives the step and the rate, and for training that is going on, the time to its end.
func stepWords(training *progress.Status, going bool) string {
	if training.Step == nil {
		return ""
	}
	step, total, rate := *training.Step, training.Total, training.Rate
	text := fmt.Sprintf("step %d", step)
	if total > 0 && step <= total {
		text += fmt.Sprintf(" of %d (%d%%)", total, 100*step/total)
	}
	switch {
	case rate >= 1:
		text += ", " + terminal.Number(rate) + " steps a second"
	case rate > 0.01:
		text += ", " + terminal.Number(1/rate) + "s a step"
	case rate > 0:
		text += ", " + terminal.Duration(time.Duration(float64(time.Second)/rate)) + " a step"
	}
	if left := float64(total-step) / rate; going && left > 0 && left < 10*unlimited.Seconds() {
		text += ", about " + terminal.Duration(time.Duration(left*float64(time.Second))) + " to go"
	}
	return text
}
