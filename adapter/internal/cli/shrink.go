package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"dispatch-slurm/adapter/internal/cli/shrink"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// shrinkJobCommand is what shrink runs inside a job.
func shrinkJobCommand() *cli.Command {
	return &cli.Command{Name: shrink.MeasureCommand, Hidden: true, Action: func(*cli.Context) error { return shrink.Measure(os.Stdout) }}
}

func shrinkCommand() *cli.Command {
	return &cli.Command{
		Name:      "shrink",
		Usage:     "give a running job's spare memory back",
		ArgsUsage: "[RUN]",
		Description: `Lowers the memory on each of the job's nodes, so that other jobs can use the rest. It refuses to go
below what is in use, and cannot be undone. Inside a job, RUN can be left out. It needs Slurm 26.05
with PrologFlags=Contain; elsewhere it changes nothing and exits 1.

Examples:
   dispatch shrink llama-sft --mem 35G
   python load.py; dispatch shrink --mem 35G || true; python train.py`,
		Flags: append(unitFlags(), &cli.StringFlag{Name: "mem", Usage: "the `SIZE` to keep on each node, such as 35G"}, asJSONFlag()),
		Action: func(c *cli.Context) error {
			bytes, err := jobfile.ParseSize(c.String("mem"))
			if !c.IsSet("mem") || err == nil && bytes == 0 {
				return exit.Usagef("say how much memory to keep on each node, as in --mem 35G")
			} else if err != nil {
				return exit.Usagef("--mem %v", err)
			}
			run, err := runToShrink(c)
			if err != nil {
				return err
			}
			results, err := shrink.Shrink(c.Context, run, bytes)
			if len(results) == 0 {
				return err
			}
			for _, name := range slurm.MemoryVariables {
				if os.Getenv(name) != "" && os.Getenv("DISPATCH_UNIT") == results[0].Unit {
					notef("run 'unset %s' before any srun in this shell, which would ask for the old amount", name)
				}
			}
			return errors.Join(err, present(c, map[string]any{"version": 1, "units": results}, func(page *terminal.Page) {
				for _, r := range results {
					page.Line(terminal.Span{Text: fmt.Sprintf("Slurm job %s now has %s on each node, and uses up to %s",
						r.SlurmJob, terminal.Bytes(float64(r.Memory)), terminal.Bytes(float64(r.InUse)))})
				}
			}))
		},
	}
}

// runToShrink returns what the command line selects. A job that names no run, or just its own, means its own unit.
func runToShrink(c *cli.Context) (*status.Run, error) {
	dir := os.Getenv("DISPATCH_RUN_DIR")
	if own := c.NArg() == 0 || c.NArg() == 1 && c.Args().First() == os.Getenv("DISPATCH_RUN") && !c.IsSet("stage") && !c.IsSet("point"); dir == "" || !own {
		if c.NArg() == 0 {
			return nil, exit.Usagef("outside a job, name the run to shrink; 'dispatch status' lists them")
		}
		return inspectRun(c)
	}
	found, err := record.OpenRun(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, exit.Usagef("%s is no run's folder, so name the run to shrink; a shell cannot shrink", dir)
	} else if err != nil {
		return nil, err
	}
	run := status.NewView(c.Context).Run(found, record.Selection{})
	run.Units = slices.DeleteFunc(run.Units, func(unit *status.Unit) bool { return unit.ID != os.Getenv("DISPATCH_UNIT") })
	return run, nil
}
