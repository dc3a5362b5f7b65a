// Package shrink gives a running job's spare memory back to Slurm.
package shrink

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/terminal"
)

// MeasureCommand is the hidden command of dispatch that calls Measure.
const MeasureCommand = "measure-memory"

// Result is one job that has shrunk. Sizes are in bytes on each node.
type Result struct {
	Unit     string `json:"unit"`
	SlurmJob string `json:"slurmJob"`
	Memory   int64  `json:"memory"`
	InUse    int64  `json:"inUse"` // on the fullest node
}

// Shrink lowers the memory of every selected unit that is running, or of none if one uses more.
func Shrink(ctx context.Context, run *status.Run, bytes int64) ([]Result, error) {
	megabytes := (bytes + 1<<20 - 1) >> 20
	units := run.Holding()
	if len(units) == 0 {
		if run.SlurmError != nil {
			return nil, exit.With(exit.Unavailable, run.SlurmError)
		}
		return nil, exit.Usagef("%s has no node now (%s), and only a running job can shrink", run.ID, run.State)
	}
	client := run.Client()
	config, err := client.Config(ctx)
	if err == nil {
		err = config.CanShrink()
	}
	if err != nil {
		return nil, explain(err)
	}
	results := make([]Result, len(units))
	for i, unit := range units {
		job := unit.LastJob()
		node, used, err := presentUse(ctx, client, run.Record.Binary, job, unit.Queued[0].Nodes)
		if err != nil {
			return nil, fmt.Errorf("cannot find out how much memory %s uses, so nothing was changed: %w", unit.ID, err)
		}
		if used > megabytes<<20 {
			return nil, exit.Usagef("%s uses %s on %s now, which is more than %s; nothing was changed", unit.ID, terminal.Bytes(float64(used)), node, terminal.Bytes(float64(bytes)))
		}
		results[i] = Result{unit.ID, job.SlurmJob, megabytes << 20, used}
	}
	for i, unit := range units {
		job := unit.LastJob()
		if err := client.Shrink(ctx, job.SlurmJob, megabytes); err != nil {
			return results[:i], explain(err)
		}
		if err := run.Record.SaveShrink(unit.Key(), job.Turn, &record.Shrink{Megabytes: megabytes, Time: time.Now()}); err != nil {
			return results[:i+1], fmt.Errorf("cannot record it, so a restart may run out of memory: %w", err)
		}
	}
	// Slurm's nodes refuse the steps that are made in the second in which they hear of the change.
	last := units[len(units)-1]
	for deadline := time.Now().Add(30 * time.Second); slurm.Pause(ctx, time.Second) && time.Now().Before(deadline); {
		if _, _, err := presentUse(ctx, client, run.Record.Binary, last.LastJob(), last.Queued[0].Nodes); err == nil {
			break
		}
	}
	return results, nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, slurm.ErrCannotShrink):
		return fmt.Errorf("%w; nothing was changed; split the job into stages, each with its own resources.mem", err)
	case errors.Is(err, slurm.ErrUnreachable):
		return exit.With(exit.Unavailable, err)
	}
	return err
}

// presentUse asks each node, since the usage files can be minutes old, and returns the fullest.
func presentUse(ctx context.Context, client slurm.Client, binary string, job *record.Job, hostlist string) (node string, bytes int64, err error) {
	nodes, err := slurm.ExpandHosts(hostlist)
	if err != nil {
		return "", 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	out, err := client.Beside(ctx, job.SlurmNumber, nodes, []string{"--job-name=dispatch-shrink", "--chdir=/"}, binary, MeasureCommand).Output()
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", 0, &slurm.Refusal{Command: "srun", Stderr: string(exited.Stderr)}
	} else if err != nil {
		return "", 0, err
	}
	answers := 0
	for line := range strings.Lines(string(out)) {
		// A site's task prolog may print lines of its own.
		if words := strings.Fields(line); len(words) == 3 && words[0] == MeasureCommand {
			used, _ := strconv.ParseInt(words[2], 10, 64)
			if answers++; used >= bytes {
				node, bytes = words[1], used
			}
		}
	}
	if answers < len(nodes) {
		return "", 0, fmt.Errorf("only %d of %d nodes answered", answers, len(nodes))
	}
	return node, bytes, nil
}
