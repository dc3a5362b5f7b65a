package interactive

import (
	"context"
	"os"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/terminal"
)

// Attach runs argv, or the user's shell, on a node of a running unit, beside its work.
func Attach(ctx context.Context, run *status.Run, node string, argv []string) error {
	units := run.Holding()
	switch {
	case run.SlurmError != nil:
		return exit.With(exit.Unavailable, run.SlurmError)
	case len(units) == 0:
		return exit.Usagef("%s has no node now (%s); 'dispatch shell JOB.yaml' asks for one", run.ID, run.State)
	case len(units) > 1:
		return exit.Usagef("%s has %d units running, such as %s; pick one with --stage or --point", run.ID, len(units), units[0].ID)
	}
	unit := units[0]
	job := unit.LastJob()
	if node == "" {
		node = job.Nodes[0]
	} else if !slices.Contains(job.Nodes, node) {
		return exit.Usagef("%s runs on %s, and not on %q", run.ID, terminal.Hosts(job.Nodes), node)
	}
	dir := run.Record.Stage(unit.Stage).Workdir
	if copied := run.Record.As(run.Changes, unit.Key()).Snapshot; copied != nil {
		dir = copied.Dir
	}
	options := []string{"--job-name=dispatch-shell", "--chdir=" + dir}
	if hasTerminal() {
		options = append(options, "--pty")
	}
	if len(argv) == 0 {
		if argv = []string{os.Getenv("SHELL")}; !strings.HasPrefix(argv[0], "/") {
			argv[0] = "bash"
		}
	}
	cmd := run.Client().Visit(ctx, job.SlurmNumber, node, options, argv...)
	cmd.Env = append(cmd.Env, "DISPATCH_RUN="+run.ID, "DISPATCH_RUN_DIR="+run.Dir, "DISPATCH_UNIT="+unit.ID)
	return attend(cmd)
}
