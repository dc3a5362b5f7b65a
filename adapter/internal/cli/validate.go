package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/launcher/yamlfile"
)

func validateJobCommand() *cli.Command {
	return &cli.Command{
		Name:      "validate",
		Usage:     "check a job file and its launch file, without Slurm",
		ArgsUsage: "JOB.yaml [-- ARG...]",
		Description: `Reports every error at once, each with its file, line and column, and exits 64 if there is one.

Examples:
   dispatch validate job.yaml
   dispatch validate job.yaml --set resources.nodes=4 --json`,
		Flags: append(jobFlags(), &cli.BoolFlag{Name: "json", Usage: "print the verdict as JSON"}),
		Action: func(c *cli.Context) error {
			if c.Bool("json") {
				return validateAsJSON(c)
			}
			job, err := loadJob(c)
			if err != nil {
				return err
			}
			_, err = fmt.Printf("%s is valid%s\n", c.Args().First(), jobShape(job))
			return err
		},
	}
}

// jobShape says how many stages and units a job has, where that is more than one.
func jobShape(job *plan.Job) string {
	var parts []string
	if len(job.Stages) > 1 {
		parts = append(parts, fmt.Sprintf("%d stages", len(job.Stages)))
	}
	if units := countJobUnits(job); units > len(job.Stages) {
		parts = append(parts, fmt.Sprintf("%d units", units))
	}
	if parts == nil {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}

func countJobUnits(job *plan.Job) (units int) {
	for _, stage := range job.Stages {
		units += stage.Work.Sweep.Size()
	}
	return units
}

func validateAsJSON(c *cli.Context) error {
	verdict := struct {
		Version  int               `json:"version"`
		Valid    bool              `json:"valid"`
		Name     *string           `json:"name"`
		Units    *int              `json:"units"`
		Errors   yamlfile.Problems `json:"errors"`
		Warnings yamlfile.Problems `json:"warnings"`
	}{Version: 1, Errors: yamlfile.Problems{}, Warnings: yamlfile.Problems{}}
	job, err := readJob(c)
	if _, usage := errors.AsType[*exit.Error](err); usage {
		return err
	}
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		verdict.Errors = problems
	} else if err != nil {
		verdict.Errors = yamlfile.Problems{{Position: yamlfile.Position{File: c.Args().First()}, Message: err.Error()}}
	} else {
		verdict.Valid, verdict.Name, verdict.Units = true, &job.Name, new(countJobUnits(job))
		verdict.Warnings = append(verdict.Warnings, job.Warnings...)
	}
	if err := printDocument(verdict); err != nil || verdict.Valid {
		return err
	}
	return exit.Silently(exit.Usage)
}
