package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/terminal"
)

// ProbeCommand is the hidden command of dispatch that calls Probe.
const ProbeCommand = "probe-site"

const binaryAdvice = "it needs a build for the node's CPU, and DISPATCH_HOME on a disk that is not mounted noexec"

// Probe is the tiny job. It does on a small scale what a supervisor does, and writes its findings into dir.
func Probe(ctx context.Context, dir string) error {
	var p probe
	if err := record.Read(filepath.Join(dir, probeFile), &p); err != nil {
		return err
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	nodes, err := allocation.Scheduler{}.Nodes()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Minute)
	defer cancel()
	hosts, home := terminal.Hosts(nodes), filepath.Dir(dir)
	if where, why := onEach(ctx, nodes, "touch", filepath.Join(dir, "seen")); why != "" {
		p.Checks.add("node home", Failed, "%s cannot write to %s (%s); set DISPATCH_HOME to a shared folder", where, home, why)
	} else {
		p.Checks.add("node home", OK, "%s can write to %s", hosts, home)
		if where, why := onEach(ctx, nodes, binary, "--version"); why != "" {
			p.Checks.add("node binary", Failed, "%s cannot run dispatch (%s); %s", where, why, binaryAdvice)
		} else {
			p.Checks.add("node binary", OK, "%s can run dispatch", hosts)
		}
	}
	if p.Checks.Passed() {
		p.Checks.network(ctx, binary, dir, nodes)
	}

	p.Checks.notify(ctx, dir, nodes[0], p.Options)

	var client slurm.Client
	standby := request(binary, dir, append(slices.Clone(p.Options), valued("dependency", "afterany:"+slurm.OwnJob())))
	standby.Args = []string{"true"}
	receipt, err := client.Submit(ctx, standby, 30*time.Second)
	if err == nil {
		err = client.Cancel(context.WithoutCancel(ctx), receipt.ID)
	}
	if err != nil {
		p.Checks.add("node sbatch", Warning, "a job cannot queue its standby (%v); runs will be unprotected, and go on by requeueing their Slurm job where the site allows that", err)
	} else {
		p.Checks.add("node sbatch", OK, "a job can queue its standby, and cancel it")
	}
	return record.Write(filepath.Join(dir, probeFile), &p)
}

// tryScript runs a command, and says on one line where and why it failed.
const tryScript = `said=$("$@" 2>&1) || { code=$?; said=${said##*: }; echo "` + failedMark + `$SLURMD_NODENAME ${said:-exit code $code}"; }`

const failedMark = "dispatch-failed-on "

// onEach runs argv on all nodes. If it fails, it returns on which, and why on the first.
func onEach(ctx context.Context, nodes []string, argv ...string) (where, why string) {
	out, err := slurm.OnEach(ctx, nodes, os.Environ(), []string{"--chdir=/"}, append([]string{"bash", "-c", tryScript, "try"}, argv...)...).CombinedOutput()
	return failures(nodes, out, err)
}

func failures(nodes []string, out []byte, err error) (where, why string) {
	causes := map[string]string{}
	for line := range strings.Lines(string(out)) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), failedMark); ok {
			node, cause, _ := strings.Cut(rest, " ")
			causes[node] = cause
		}
	}
	failed := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return causes[node] == "" })
	switch {
	case len(failed) > 0:
		return terminal.Hosts(failed), causes[failed[0]]
	case err != nil:
		return "one of " + terminal.Hosts(nodes), cmp.Or(lastLine(out), err.Error())
	}
	return "", ""
}

// network runs the launcher itself, whose agents must reach their coordinator.
func (c *Checks) network(ctx context.Context, binary, dir string, nodes []string) {
	file := filepath.Join(dir, "launch.yaml")
	var result struct{ Message string }
	err := os.WriteFile(file, []byte("train: {command: ['true'], runner: perNode, procsPerNode: 1}\ngpu: {health: 'off'}\n"), 0o600)
	if err == nil {
		var out []byte
		if out, err = exec.CommandContext(ctx, binary, "launch", "train", "--json", "-f", file).Output(); err != nil && json.Unmarshal(out, &result) == nil {
			err = errors.New(result.Message)
		}
	}
	switch {
	case err != nil:
		c.add("network", Failed, "the launcher failed on %s: %v; train.address in launch.yaml names the interface to use", terminal.Hosts(nodes), err)
	case len(nodes) == 1:
		c.add("network", Note, "the launcher ran on %s; one node says nothing about the network", nodes[0])
	default:
		c.add("network", OK, "the launcher's agents on %s reached their coordinator", terminal.Hosts(nodes))
	}
}
