package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

// nodeSetup runs on the spare nodes too, so that they are ready when they are needed. In a job that has spares
// it runs to its end on every node, and returns those where it failed.
func (w *Workspace) nodeSetup(ctx context.Context, nodes []string) (failure *record.Ending, failedNodes []string) {
	if w.Work.NodeSetup == "" {
		return nil, nil
	}
	text, err := w.Session.Values(w.Values).Bash(w.Work.NodeSetup)
	if err != nil {
		return record.Misconfigured(fmt.Errorf("nodeSetup: %w", err)), nil
	}
	relay, err := w.Log.Relay()
	if err != nil {
		return record.Misconfigured(err), nil
	}
	const namesFailure = `trap 'echo "nodeSetup failed on $SLURMD_NODENAME at line $LINENO: $BASH_COMMAND" >&2' ERR; `
	hasSpares, onFailure := w.Work.Recovery.Dispensable(len(w.Nodes)) > 0, "--kill-on-bad-exit=1"
	if hasSpares {
		onFailure = "--kill-on-bad-exit=0"
	}
	cmd := allocation.OnEach(ctx, w.Run.Binary, nodes, w.Session.Env, []string{"--job-name=nodeSetup", "--wait=0", onFailure},
		shell.Argv("nodeSetup", namesFailure+text, w.Work.Args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.Session.Dir, relay.Stdout, relay.Stderr
	var failed failedTasks
	if hasSpares {
		cmd.Stderr = io.MultiWriter(&failed, relay.Stderr)
	}
	code := shell.ExitCode(cmd.Run())
	relay.Close(time.Second)
	if code == 0 {
		return nil, nil
	}
	return nodeSetupEnding(relay.LastLines(), code), failed.nodes
}

// failedTasks reads srun's standard error for the nodes whose task has failed.
type failedTasks struct {
	nodes []string
	line  []byte
}

func (f *failedTasks) Write(text []byte) (int, error) {
	const longestNotice = 1000
	for piece := range bytes.Lines(text) {
		f.line = append(f.line, piece...)
		f.line = f.line[max(len(f.line)-longestNotice, 0):]
		if !bytes.HasSuffix(piece, []byte("\n")) {
			continue
		}
		// A task's unfinished line may stand in front of srun's.
		start := max(bytes.LastIndex(f.line, []byte("srun: error: ")), 0)
		notice, _ := allocation.ReadNotice(strings.TrimSpace(string(f.line[start:])))
		if notice.Failed && !slices.Contains(f.nodes, notice.Node) {
			f.nodes = append(f.nodes, notice.Node)
		}
		f.line = f.line[:0]
	}
	return len(text), nil
}

// nodeSetupEnding describes the task that failed first. srun exits with the highest code of all, which is that of the
// tasks that it then killed.
func nodeSetupEnding(lines []string, srunCode int) *record.Ending {
	failure := record.NewEnding(record.SetupFailed, srunCode, "nodeSetup failed with exit code %d", srunCode)
	for _, line := range lines {
		if notice, _ := allocation.ReadNotice(line); notice.Failed && notice.Code != 0 {
			failure = record.NewEnding(record.SetupFailed, notice.Code, "nodeSetup failed on %s with exit code %d", notice.Node, notice.Code)
			break
		}
	}
	// The trap's own line says more. An exit prints none, and Slurm can lose a task's last output as it kills the step.
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "nodeSetup failed on ") }); i >= 0 {
		failure.Message = lines[i]
	}
	failure.LastLines = lines
	return failure
}
