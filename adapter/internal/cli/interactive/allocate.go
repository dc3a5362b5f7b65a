package interactive

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// briefFile lies in a shell's folder until the node has read it.
const briefFile = "shell.json"

// brief is what the node needs to know of the job.
type brief struct {
	record.Versioned
	Work  plan.Work
	Index int
	// Variables are those that dispatch gives a job, as NAME=value.
	Variables []string
}

// Allocate waits for a stage's resources, and runs argv, or a shell, on the first node with the env and
// setup of one of its points. A job with a snapshot gets none: edits are meant to reach a shell.
func Allocate(home record.Home, job *plan.Job, stage plan.Stage, index int, argv []string, notef func(string, ...any)) error {
	binary, err := home.InstallBinary()
	if err != nil {
		return err
	}
	b := &brief{Work: stage.Work, Index: index, Variables: []string{"DISPATCH_HOME=" + string(home)}}
	if b.Work.NodeSetup != "" {
		notef("nodeSetup does not run for a shell")
	}
	if job.Snapshot != nil {
		notef("a shell takes no snapshot: it works in %s itself", b.Work.Workdir)
		commit, _ := exec.Command("git", "-C", b.Work.Workdir, "rev-parse", "--verify", "--quiet", "HEAD").Output() // empty outside a repository
		b.Variables = append(b.Variables, "DISPATCH_WORKDIR="+b.Work.Workdir, "DISPATCH_COMMIT="+strings.TrimSpace(string(commit)))
	}
	// The folder stands in for a run's, and stays only if something is put there.
	dir := home.Path("shells", record.RunID(b.Work.Name+"-shell", ""))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make the shell's folder: %w", err)
	}
	defer func() {
		os.Remove(filepath.Join(dir, briefFile))
		if os.Remove(dir) != nil {
			notef("what was written to DISPATCH_RUN_DIR stays in %s", dir)
		}
	}()
	if err := record.Write(filepath.Join(dir, briefFile), b); err != nil {
		return fmt.Errorf("cannot write to the shell's folder: %w", err)
	}
	return attend(slurm.Interactive(withoutSpares(stage), record.BinaryToken(binary), os.Environ(), hasTerminal(), append([]string{binary, EnterCommand, dir, "--"}, argv...)...))
}

func withoutSpares(stage plan.Stage) plan.Options {
	options := slices.Clone(stage.Options)
	for i, option := range options {
		if nodes, err := strconv.Atoi(option.Value); option.Name == "nodes" && err == nil {
			options[i].Value = strconv.Itoa(nodes - stage.Work.Recovery.SpareNodes)
		}
	}
	return options
}
