package cli

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// unitFlags are the flags with which a command addresses one stage or one point of a run.
func unitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{Name: "stage", Usage: "only the stage `NAME`", Value: &repeated{}},
		numberFlag("point", "only the sweep point with the index `N`", "all", "index"),
	}
}

// findRun returns the run that the command's one argument names, or the latest if it is not required,
// and the units that unitFlags select.
func findRun(c *cli.Context, required bool) (*record.Run, record.Selection, error) {
	name, err := runName(c, required)
	if err != nil {
		return nil, record.Selection{}, err
	}
	return runNamed(c, name)
}

func runName(c *cli.Context, required bool) (string, error) {
	least := 0
	if required {
		least = 1
	}
	own, passed, err := arguments(c, least, 1)
	switch {
	case err != nil:
		return "", err
	case len(passed) > 0:
		return "", exit.Usagef("%s takes no arguments after --", c.Command.HelpName)
	case len(own) > 0 && own[0] == "":
		return "", exit.Usagef("the run's name is empty; give an id, a name or a Slurm job id")
	}
	return strings.Join(own, ""), nil
}

// runNamed is runParts for a command that acts on one part.
func runNamed(c *cli.Context, name string) (*record.Run, record.Selection, error) {
	once(c, "stage", "point")
	run, parts, err := runParts(c, name)
	if err != nil {
		return nil, record.Selection{}, err
	}
	return run, parts[len(parts)-1], nil
}

// runParts returns a run, and each part that unitFlags select or, as for scancel, the one that an element of an array stands for.
func runParts(c *cli.Context, name string) (*record.Run, []record.Selection, error) {
	home, err := record.DefaultHome()
	if err != nil {
		return nil, nil, err
	}
	run, err := status.Find(home, name)
	if err != nil {
		return nil, nil, err
	}
	element, err := status.Element(run, name)
	if err != nil {
		return nil, nil, err
	} else if element != (record.Selection{}) && (c.IsSet("stage") || c.IsSet("point")) {
		return nil, nil, exit.Usagef("%s is one point already; leave out --stage and --point, or name the run %s", name, run.ID)
	}
	parts := combine([]record.Selection{element}, given(c, "stage"), func(s *record.Selection, stage string) { s.Stage = &stage })
	parts = combine(parts, given(c, "point"), func(s *record.Selection, point string) {
		index, _ := strconv.Atoi(point) // the flag has checked it
		s.Index = &index
	})
	for _, part := range parts {
		if err := checkSelection(run, part); err != nil {
			return nil, nil, err
		}
	}
	return run, parts, nil
}

// combine narrows each part by each of a flag's values, if it has any.
func combine(parts []record.Selection, values []string, narrow func(*record.Selection, string)) []record.Selection {
	if len(values) == 0 {
		return parts
	}
	var narrowed []record.Selection
	for _, part := range parts {
		for _, value := range values {
			narrow(&part, value)
			narrowed = append(narrowed, part)
		}
	}
	return narrowed
}

func checkSelection(run *record.Run, selection record.Selection) error {
	stages := run.Stages
	if selection.Stage != nil {
		stage := run.Stage(*selection.Stage)
		if stage == nil && stages[0].Name == "" {
			return exit.Usagef("%s has no stages", run.ID)
		} else if stage == nil {
			var names []string
			for _, stage := range stages {
				names = append(names, stage.Name)
			}
			return exit.Usagef("%s has no stage %q; it has %s", run.ID, *selection.Stage, strings.Join(names, ", "))
		}
		stages = []record.Stage{*stage}
	}
	if selection.Index != nil {
		largest := slices.MaxFunc(stages, func(a, b record.Stage) int { return a.Sweep.Size() - b.Sweep.Size() })
		if size := largest.Sweep.Size(); *selection.Index < 0 || *selection.Index >= size {
			return exit.Usagef("%s has no point %d; its points are 0 to %d", run.ID, *selection.Index, size-1)
		}
	}
	return nil
}

// partNames puts parts of a run into words, as in "point 1, point 2 of sweep-k3f9ab".
func partNames(run *record.Run, parts ...record.Selection) string {
	var names []string
	for _, part := range parts {
		var words []string
		if part.Stage != nil && *part.Stage != "" {
			words = append(words, "stage", *part.Stage)
		}
		if part.Index != nil {
			words = append(words, "point", strconv.Itoa(*part.Index))
		}
		if words == nil {
			return run.ID
		}
		names = append(names, strings.Join(words, " "))
	}
	return strings.Join(names, ", ") + " of " + run.ID
}

// printRuns writes the document of status --json.
func printRuns(runs ...*status.Run) error {
	return printDocument(statusview.NewDocument(runs, time.Now()))
}
