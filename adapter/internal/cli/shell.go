package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/interactive"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
)

// shellJobCommand is what shell runs inside a job.
func shellJobCommand() *cli.Command {
	return &cli.Command{Name: interactive.EnterCommand, Hidden: true, ArgsUsage: "DIR [-- COMMAND...]", Action: func(c *cli.Context) error {
		own, argv, err := arguments(c, 1, 1)
		if err != nil {
			return err
		}
		return interactive.Enter(c.Context, own[0], argv, notef)
	}}
}

func shellCommand() *cli.Command {
	return &cli.Command{
		Name:      "shell",
		Usage:     "open a shell with a job file's resources, or on a node of a running job",
		ArgsUsage: "JOB.yaml|RUN [-- COMMAND...]",
		Description: `With a job file, waits for its resources and opens bash on the first node, after env and setup; srun and
'launch train' work there. With a run, opens your shell beside its work. Leaving that does not end the run.

Examples:
   dispatch shell job.yaml --set resources.time=30m
   dispatch shell job.yaml -- python -c 'import torch'
   dispatch shell llama-sft --node gpu017 -- nvidia-smi`,
		Flags: append(append(jobFlags(), unitFlags()...), &cli.StringFlag{Name: "node", Usage: "with a run, the node `NAME`", DefaultText: "its first"}),
		Action: func(c *cli.Context) error {
			own, argv, err := arguments(c, 1, 1)
			if err != nil {
				return err
			}
			if isJobFile(own[0]) {
				return shellForFile(c, argv)
			}
			if c.IsSet("set") || own[0] == "" {
				return exit.Usagef("%q is not a job file, and --set needs one", own[0])
			}
			found, selection, err := runNamed(c, own[0])
			if err != nil {
				return err
			}
			return interactive.Attach(c.Context, status.NewView(c.Context).Run(found, selection), c.String("node"), argv)
		},
	}
}

func isJobFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular() || strings.Contains(name, "/") || filepath.Ext(name) == ".yaml" || filepath.Ext(name) == ".yml"
}

func shellForFile(c *cli.Context, argv []string) error {
	if c.IsSet("node") {
		return exit.Usagef("--node is for a run; with a job file, use --set resources.nodelist=%s", c.String("node"))
	}
	once(c, "stage", "point")
	job, err := jobfile.Load(c.Args().First(), jobOptions(c))
	if err != nil {
		return fileError(err)
	}
	stage, err := stageToRender(job, c.String("stage"))
	if err != nil {
		return err
	}
	index, err := onePoint(stage.Work.Sweep, cmp.Or(c.String("point"), "0"))
	if err != nil {
		return err
	}
	home, err := record.DefaultHome()
	if err != nil {
		return err
	}
	return interactive.Allocate(home, job, stage, index, argv, notef)
}
