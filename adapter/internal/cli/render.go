package cli

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/job/script"
)

func renderCommand() *cli.Command {
	return &cli.Command{
		Name:      "render",
		Usage:     "print the script that submit would hand to sbatch",
		ArgsUsage: "JOB.yaml [-- ARG...]",
		Description: `Writes nothing, and needs no Slurm. The script of a job without stages also runs by itself, as one
Slurm job with no standby, if dispatch is on PATH.

Examples:
   dispatch render job.yaml --set resources.nodes=4
   dispatch render pipeline.yaml --stage train
   dispatch render job.yaml | sbatch`,
		Flags: append(jobFlags(), &cli.StringFlag{Name: "stage", Usage: "print the script of the stage `NAME`"}),
		Action: func(c *cli.Context) error {
			job, err := loadJob(c)
			if err != nil {
				return err
			}
			stage, err := stageToRender(job, c.String("stage"))
			if err != nil {
				return err
			}
			text, err := script.Render(stage)
			if err != nil {
				return exit.With(exit.Usage, err)
			}
			if job.Notify != nil {
				notef("warning: notify is not part of the script, and takes effect only through 'dispatch submit'")
			}
			_, err = os.Stdout.Write(text)
			return err
		},
	}
}

func stageToRender(job *plan.Job, name string) (plan.Stage, error) {
	var names []string
	for _, stage := range job.Stages {
		if stage.Work.Stage == name || name == "" && len(job.Stages) == 1 {
			return stage, nil
		}
		names = append(names, stage.Work.Stage)
	}
	switch {
	case names[0] == "":
		return plan.Stage{}, exit.Usagef("the job has no stages; leave out --stage")
	case name == "":
		return plan.Stage{}, exit.Usagef("each stage has a script of its own; add --stage with one of %s", strings.Join(names, ", "))
	}
	return plan.Stage{}, exit.Usagef("the job has no stage %q; it has %s", name, strings.Join(names, ", "))
}
