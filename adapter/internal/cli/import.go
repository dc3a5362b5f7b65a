package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/job/importer"
	"dispatch-slurm/launcher/yamlfile"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "turn an sbatch script into a job file",
		ArgsUsage: "SCRIPT",
		Description: `Prints the job file, and on stderr what was lifted, dropped, kept or changed. It never runs the script,
and needs no Slurm. Save the job file in the folder where you ran sbatch. "-" reads standard input.

Examples:
   dispatch import train.sbatch > job.yaml
   dispatch submit job.yaml -- the script's arguments`,
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print the job file and the notes as JSON"}},
		Action: runImport,
	}
}

func runImport(c *cli.Context) error {
	own, _, err := arguments(c, 1, 1)
	if err != nil {
		return err
	}
	name, path := own[0], own[0]
	if name == "-" {
		name, path = "stdin", "/dev/stdin"
	}
	data, err := yamlfile.ReadFile(path)
	if err != nil {
		return fileError(err)
	}
	result, err := importer.Import(name, data)
	if err != nil {
		return fileError(err)
	}
	if c.Bool("json") {
		return printDocument(map[string]any{"version": 1, "job": result.Job, "lifted": result.Lifted, "notes": result.Notes})
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, yamlfile.Problem{Position: yamlfile.Position{File: name, Line: note.Line, Column: 1}, Message: note.Kind + ": " + note.Text})
	}
	_, err = fmt.Print(result.Job)
	return err
}
