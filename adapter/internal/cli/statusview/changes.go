package statusview

import (
	"fmt"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
	"dispatch-slurm/templates"
)

// givenJSON is what the user has given a run on command lines.
type givenJSON struct {
	Args    []string     `json:"args"`
	Sets    []string     `json:"sets"`
	Changes []changeJSON `json:"changes"`
}

type changeJSON struct {
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	Part    string    `json:"part"`
	Sets    []string  `json:"sets"`
	// Snapshot is the new copy of workdir that the change has made.
	Snapshot *string `json:"snapshot"`
}

func givenTo(run *status.Run) givenJSON {
	given := givenJSON{Args: []string{}, Sets: []string{}, Changes: []changeJSON{}}
	if run.Record == nil {
		return given
	}
	given.Args, given.Sets = append(given.Args, run.Record.Args...), append(given.Sets, run.Record.Sets...)
	known := len(run.Record.Snapshots(nil))
	for i, change := range run.Changes {
		described := changeJSON{Time: change.Time, Command: change.Command, Part: change.Part, Sets: append([]string{}, change.Sets...)}
		if snapshots := run.Record.Snapshots(run.Changes[:i+1]); len(snapshots) > known {
			known, described.Snapshot = len(snapshots), &snapshots[known].Dir
		}
		given.Changes = append(given.Changes, described)
	}
	return given
}

// givenFields shows the run's arguments, its --set values, and each change since.
func givenFields(page *terminal.Page, run *status.Run, now time.Time) {
	given := givenTo(run)
	page.Field("arguments", words("", given.Args))
	page.Field("set", words("", given.Sets))
	var lines []string
	for _, change := range given.Changes {
		line := strings.TrimSpace(fmt.Sprintf("%s: %s %s", terminal.Clock(change.Time, now), change.Command, words("--set ", change.Sets)))
		if change.Part != run.ID {
			line += ", for " + strings.TrimSuffix(change.Part, " of "+run.ID)
		}
		if change.Snapshot != nil {
			line += ", with a new snapshot"
		}
		lines = append(lines, line)
	}
	if len(run.Units) == 1 {
		lines = append(lines, carriedOver(run.Units[0])...)
	}
	page.Field("changed", lines...)
}

// carriedOver lists what scontrol update has given the unit's later jobs.
func carriedOver(unit *status.Unit) (lines []string) {
	if job := unit.LastJob(); job != nil {
		for _, term := range job.Terms {
			if term.Carried {
				lines = append(lines, fmt.Sprintf("--%s=%s, from scontrol update", term.Name, term.Given))
			}
		}
	}
	return lines
}

func words(prefix string, texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, prefix+templates.Word(text))
	}
	return strings.Join(quoted, " ")
}

func latestSnapshot(run *status.Run) *record.Snapshot {
	if all := run.Record.Snapshots(run.Changes); len(all) > 0 {
		return &all[len(all)-1]
	}
	return nil
}
