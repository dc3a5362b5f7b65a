package cli

import (
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// unitFlags are the flags with which a command addresses one stage or some points of a run.
func unitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{Name: "stage", Usage: "only the stage `NAME`", Value: &repeated{}},
		&cli.GenericFlag{
			Name: "point", Aliases: []string{"index"}, Usage: "only these `POINTS` of a sweep: 3, or 1,3-7, or lr=1e-3,seed=0",
			DefaultText: "all", Value: &repeated{normal: normalPoints},
		},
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
	run, err := runMeant(home, name)
	if err != nil {
		return nil, nil, err
	}
	element, err := status.Element(run, name)
	if err != nil {
		return nil, nil, err
	} else if element != (record.Selection{}) && (c.IsSet("stage") || c.IsSet("point")) {
		return nil, nil, exit.Usagef("%s is one point already; leave out --stage and --point, or name the run %s", name, run.ID)
	}
	parts := []record.Selection{element}
	if stages := given(c, "stage"); len(stages) > 0 {
		parts = nil
		for _, stage := range stages {
			if err := checkStage(run, stage); err != nil {
				return nil, nil, err
			}
			parts = append(parts, record.Selection{Stage: &stage})
		}
	}
	if len(given(c, "point")) == 0 {
		return run, parts, nil
	}
	var narrowed []record.Selection
	for _, part := range parts {
		for _, points := range given(c, "point") {
			selection, err := selectPoints(run, part.Stage, points)
			if err != nil {
				return nil, nil, err
			}
			narrowed = append(narrowed, selection)
		}
	}
	return run, narrowed, nil
}

func checkStage(run *record.Run, name string) error {
	if run.Stage(name) != nil {
		return nil
	} else if run.Stages[0].Name == "" {
		return exit.Usagef("%s has no stages", run.ID)
	}
	var names []string
	for _, stage := range run.Stages {
		names = append(names, stage.Name)
	}
	return exit.Usagef("%s has no stage %q; it has %s", run.ID, name, strings.Join(names, ", "))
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
		} else if part.Points != nil {
			words = append(words, "points", part.Points.Text)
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
