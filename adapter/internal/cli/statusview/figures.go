// Package statusview shows the state of runs as text.
package statusview

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/launcher/link"
)

// unlimited is how far away a time must be to mean none: Slurm gives a job without a limit a year.
const unlimited = 300 * 24 * time.Hour

// figures are the numbers in a row of the table, for one unit or several.
type figures struct {
	attempts int
	// nodes are those in use, or else those of a single unit's last attempt.
	nodes      []string
	used       time.Duration // in allocations; side by side counts once
	limit      time.Time     // the earliest
	checkpoint *link.Checkpoint
	output     time.Time
}

func figuresOf(units []*status.Unit, now time.Time) figures {
	var f figures
	var held [][2]time.Time
	for _, unit := range units {
		for i, job := range unit.Jobs {
			if !job.Worked {
				continue
			}
			end, live := job.Updated, unit.State == status.Running && i == len(unit.Jobs)-1 && job.Stopped.IsZero() && job.Ending == nil
			if live {
				end = now
				f.noteLive(unit, now)
			}
			held = append(held, [2]time.Time{job.Start, end})
			if len(units) == 1 {
				f.attempts, f.nodes = len(unit.Attempts), job.Nodes
				for _, attempt := range job.Attempts {
					if last := attempt.LastSave(); last != nil {
						f.checkpoint = last
					}
					f.nodes = attempt.Nodes
				}
			} else if live {
				f.nodes = append(f.nodes, job.Nodes...)
			}
		}
	}
	if len(units) > 1 {
		slices.SortFunc(f.nodes, func(a, b string) int {
			if len(a) != len(b) {
				return len(a) - len(b)
			}
			return strings.Compare(a, b)
		})
		f.nodes = slices.Compact(f.nodes)
	} else if len(units) == 1 && units[0].State == status.Pending {
		f.nodes = nil
	}
	slices.SortFunc(held, func(a, b [2]time.Time) int { return a[0].Compare(b[0]) })
	var counted time.Time
	for _, span := range held {
		if from := latest(span[0], counted); span[1].After(from) {
			f.used, counted = f.used+span[1].Sub(from), span[1]
		}
	}
	return f
}

func (f *figures) noteLive(unit *status.Unit, now time.Time) {
	job := unit.LastJob()
	limit := job.Limit
	if len(unit.Queued) > 0 && !unit.Queued[0].End.IsZero() {
		limit = unit.Queued[0].End
	}
	if !limit.IsZero() && limit.Sub(now) < unlimited && (f.limit.IsZero() || limit.Before(f.limit)) {
		f.limit = limit
	}
	if n := len(job.Attempts); n > 0 && !job.Attempts[n-1].Progress.LastOutput.IsZero() {
		f.output = latest(f.output, job.Attempts[n-1].Progress.LastOutput)
		return
	}
	for _, path := range []string{job.Output.Path, job.Error.Path} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			f.output = latest(f.output, info.ModTime())
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

var figureHeadings = []string{"ATTEMPT", "NODES", "USED", "LEFT", "CHECKPOINT", "OUTPUT"}

func (f figures) cells(now time.Time) []terminal.Span {
	cells := make([]terminal.Span, len(figureHeadings))
	if f.attempts > 0 {
		cells[0].Text = strconv.Itoa(f.attempts)
	}
	cells[1].Text = nodesCell(f.nodes)
	if f.used > 0 {
		cells[2].Text = terminal.Duration(f.used)
	}
	if !f.limit.IsZero() {
		cells[3].Text = terminal.Duration(f.limit.Sub(now))
	}
	if f.checkpoint != nil {
		cells[4].Text = SaveName(f.checkpoint)
	}
	if !f.output.IsZero() {
		cells[5].Text = terminal.Ago(f.output, now)
	}
	return cells
}

func nodesCell(nodes []string) string {
	if text := terminal.Hosts(nodes); len(text) <= 16 {
		return text
	}
	return terminal.Count(len(nodes), "node")
}

// SaveName is a checkpoint's name in few letters.
func SaveName(save *link.Checkpoint) string {
	if save.Step > 0 {
		return fmt.Sprintf("step %d", save.Step)
	}
	return terminal.Shorten(terminal.Clean(filepath.Base(save.Path)), 20)
}

// Params writes the values of a sweep's point.
func Params(unit *status.Unit) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(unit.Params)) {
		if paths, ok := unit.Params[name].([]string); ok {
			words = append(words, fmt.Sprintf("%s=(%s)", name, terminal.Count(len(paths), "file")))
		} else {
			words = append(words, fmt.Sprintf("%s=%v", name, unit.Params[name]))
		}
	}
	return strings.Join(words, " ")
}

// PointName is a point's index and values in few letters.
func PointName(unit *status.Unit) string {
	return terminal.Shorten(terminal.Clean(strconv.Itoa(unit.Index)+" "+Params(unit)), 40)
}

// Address returns the arguments with which a command addresses a unit.
func Address(run *status.Run, unit *status.Unit) string {
	words := run.ID
	if unit.Stage != "" {
		words += " --stage " + unit.Stage
	}
	if len(unit.Params) > 0 {
		words += " --point " + strconv.Itoa(unit.Index)
	}
	return words
}

// State shows a state in its colour.
func State(state status.State) terminal.Span {
	style := terminal.Dim
	switch state {
	case status.Running:
		style = terminal.Cyan
	case status.Pending, status.Paused, status.Unknown:
		style = terminal.Yellow
	case status.Succeeded:
		style = terminal.Green
	case status.Failed:
		style = terminal.Red
	}
	return style.Of(string(state))
}
