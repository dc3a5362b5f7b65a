package script

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
)

// PrintWork is the argument with which a script's supervisor only calls [Print].
const PrintWork = "--run-print-work"

// Load returns the work of the script at path, for a supervisor that Slurm started with another. It runs the script
// with binary, which must be this program, so that scripts have one reader.
func Load(ctx context.Context, path, binary string) (*plan.Work, error) {
	cmd := exec.CommandContext(ctx, "/bin/bash", path, binary, PrintWork)
	cmd.Env = []string{} // BASH_ENV could print
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w: %s", path, err, strings.TrimSpace(complaint.String()))
	}
	work := &plan.Work{}
	return work, gob.NewDecoder(bytes.NewReader(out)).Decode(work)
}

// Print is the other end of Load.
func Print(out io.Writer, work *plan.Work) error { return gob.NewEncoder(out).Encode(work) }
