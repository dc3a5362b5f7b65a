package task

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/templates"
)

// srunWrapper lets steps overlap, since one on a lost node would hold its share of the other nodes too. A step that
// asks for --exclusive, or for GPUs of its own with --exact, is kept apart, and leaves a file to say so.
const srunWrapper = `#!/bin/sh
asks= value=
for word; do
	case $word in
	--exclusive) asks="$asks exact gpus" value= ;;
	--exact | --overlap) asks="$asks ${word#--}" value= ;;
	--gres* | --gpus* | -G*) asks="$asks gpus" value=maybe ;;
	--*=* | -[!-]?*) value= ;;
	-*) value=maybe ;;
	*) [ -n "$value" ] || break; value= ;;
	esac
done
case $asks in
*overlap*) ;;
*exact*gpus* | *gpus*exact*) true >%s"$DISPATCH_ATTEMPT" ;;
*) set -- --overlap "$@" ;;
esac
exec %s ${DISPATCH_JOB_IDLE_NODES:+"--exclude=$DISPATCH_JOB_IDLE_NODES"} "$@"
`

// hideSpares makes the job look as if it had only the attempt's nodes. srun takes no list of nodes from its
// environment, so a small srun in front of the real one leaves out the others.
//
// The function that it returns reports whether any step has run that does not overlap the others.
func (b *base) hideSpares() (mayBlockSteps func() bool) {
	nodes := b.attempt.Brief.Nodes
	idle := slices.DeleteFunc(slices.Clone(b.Nodes), func(node string) bool { return slices.Contains(nodes, node) })
	// A range has no idle node at first, but its steps must overlap for a later attempt's to start.
	if len(idle) == 0 && b.Work.Recovery.Dispensable(len(b.Nodes)) == 0 || b.contained() { // a container has no srun
		return func() bool { return false }
	}
	b.Session = b.Session.With("DISPATCH_JOB_IDLE_NODES=" + strings.Join(idle, ","))
	if len(idle) > 0 {
		b.describeOnly(nodes)
	}
	dir, apart := filepath.Join(b.Dir, "bin"), filepath.Join(b.Dir, "steps-apart-")
	srun, missing := b.Session.LookPath("srun")
	if missing != nil { // then the command cannot start a step
		return func() bool { return false }
	}
	if err := installWrapper(dir, fmt.Sprintf(srunWrapper, templates.Word(apart), templates.Word(srun))); err != nil {
		b.Post.Warnf("srun cannot be kept off the spare nodes, so a lost node means the next Slurm job: %v", err)
		return func() bool { return true }
	}
	b.Session = b.Session.WithPath(dir)
	return func() bool {
		exists, answered := onDisk(func() bool {
			_, err := os.Stat(apart + b.attempt.ID)
			return err == nil
		})
		return exists || !answered
	}
}

// describeOnly gives Slurm's variables the values of a job that has only these nodes.
func (b *base) describeOnly(nodes []string) {
	count, list := strconv.Itoa(len(nodes)), strings.Join(nodes, ",")
	b.Session = b.Session.Without("SLURM_TASKS_PER_NODE").With(
		"SLURM_NNODES="+count, "SLURM_JOB_NUM_NODES="+count, "SLURM_NODELIST="+list, "SLURM_JOB_NODELIST="+list)
	text, _ := b.Session.Lookup("SLURM_NTASKS_PER_NODE")
	if each, err := strconv.Atoi(text); err == nil {
		tasks := strconv.Itoa(each * len(nodes))
		b.Session = b.Session.With("SLURM_NTASKS="+tasks, "SLURM_NPROCS="+tasks)
	}
}

// installWrapper writes the job's srun, unless an earlier attempt has. It becomes executable once it is whole.
//
// Another process does the writing. If this one had the file open, so would any child that it forked meanwhile, and
// Linux refuses to run a file that is open for writing.
func installWrapper(dir, text string) error {
	path := filepath.Join(dir, "srun")
	if info, err := os.Stat(path); err == nil && info.Mode()&0o100 != 0 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Unlike the shell's own commands, cat reports an error on closing, which is when NFS finds a quota full.
	write := exec.Command("/bin/sh", "-c", `command -p cat >"$1"`, "sh", path)
	write.Stdin = strings.NewReader(text)
	if complaint, err := write.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot write %s: %w: %s", path, err, bytes.TrimSpace(complaint))
	}
	return os.Chmod(path, 0o700)
}
