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

With --checkpoint and --framework the job is protected: it goes on from its newest complete save after a
fault. Without them, the job file ends with a commented checkpoint section to fill in.

Examples:
   dispatch import train.sbatch > job.yaml
   dispatch import train.sbatch --checkpoint out --framework hf --resume-flag=--resume_from_checkpoint > job.yaml
   dispatch submit job.yaml -- the script's arguments`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "checkpoint", Usage: "the folder `DIR` in which the program saves"},
			&cli.StringFlag{Name: "framework", Usage: "whose rule says that a save is complete: `NAME` is hf, lightning, generic or the like"},
			&cli.StringFlag{Name: "resume-flag", Usage: "the program's `FLAG` for the save to go on from"},
			&cli.StringFlag{Name: "pattern", Usage: "the `NAME` of a save, such as step-{step}.pt", DefaultText: "the framework's"},
			&cli.StringSliceFlag{Name: "complete", Usage: "for generic, a `FILE` that a complete save holds; give the one that is written last at the end"},
			switchFlag("json", "print the job file and the notes as JSON"),
		},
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
	result, err := importer.Import(name, data, importer.Checkpoint{
		Root: c.String("checkpoint"), Framework: c.String("framework"), ResumeFlag: c.String("resume-flag"),
		Pattern: c.String("pattern"), Complete: c.StringSlice("complete"),
	})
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
