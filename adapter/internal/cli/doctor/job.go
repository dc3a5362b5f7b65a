package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/cli/statusview"
	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// The files in a tiny job's folder.
const scriptFile, outputFile, probeFile = "job.sbatch", "output.log", "probe.json"

// The script's own first step needs nothing but the folder, so that a missing binary is told from a missing home.
const script = "#!/bin/bash\necho started\nexec \"$@\"\n"

// probe is what the tiny job is told, and what it finds.
type probe struct {
	record.Versioned
	Options plan.Options `json:"options"`
	Checks  Checks       `json:"checks"`
}

// Trial is what the tiny job is made of.
type Trial struct {
	// options are the profile's sbatch options, with a size of its own.
	options plan.Options
	notify  *plan.Notify
}

// NewTrial reads the profile and the overrides. If file names a job file, the notify to try is that job's.
func NewTrial(options jobfile.Options, file string) (*Trial, error) {
	dir, err := os.MkdirTemp("", "dispatch-doctor-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "doctor.yaml")
	if err := os.WriteFile(path, []byte("name: dispatch-doctor\ncommand: [srun, hostname]\nresources: {time: 5m}\n"), 0o600); err != nil {
		return nil, err
	}
	own := options
	own.Sent.Job = nil // this file is no laptop's
	job, err := jobfile.Load(path, own)
	if err != nil {
		return nil, err
	}
	all := slices.DeleteFunc(job.Stages[0].Options, func(o plan.Option) bool {
		return slices.Contains([]string{"chdir", "output", "error", "mail-type", "array"}, o.Name)
	})
	if _, ok := all.Get("nodes"); !ok {
		all = append(all, valued("nodes", "2"))
	}
	if file != "" {
		job, err = jobfile.Load(file, options)
	} else if job.Notify != nil {
		job.Notify.Workdir, err = os.Getwd()
	}
	if err != nil {
		return nil, err
	}
	return &Trial{all, job.Notify}, nil
}

func valued(name, value string) plan.Option {
	return plan.Option{Name: name, Value: value, HasValue: true}
}

func request(binary, dir string, options plan.Options) slurm.Request {
	return slurm.Request{
		Script: filepath.Join(dir, scriptFile), Directives: options, Env: os.Environ(), Token: record.BinaryToken(binary) + rand.Text(),
		Options: append(slices.Clone(options), valued("chdir", dir), valued("output", strings.ReplaceAll(dir, "%", "%%")+"/"+outputFile)),
		Args:    []string{binary, ProbeCommand, dir},
	}
}

// Job runs the tiny job and waits for its findings. It leaves nothing behind, even if ctx ends.
func Job(ctx context.Context, home record.Home, trial *Trial, notef func(string, ...any)) (Checks, error) {
	options := trial.options
	var checks Checks
	var dir string
	binary, err := home.InstallBinary()
	if err == nil {
		dir, err = os.MkdirTemp(string(home), "doctor-")
	}
	if err == nil {
		defer os.RemoveAll(dir)
		err = errors.Join(os.WriteFile(filepath.Join(dir, scriptFile), []byte(script), 0o600), record.Write(filepath.Join(dir, probeFile), &probe{Options: options}),
			notify.Save(dir, trial.notify))
	}
	if err != nil {
		checks.add("job", Failed, "%v; free some space, or set DISPATCH_HOME to another folder that compute nodes share", err)
		return checks, nil
	}
	var client slurm.Client
	lasting := context.WithoutCancel(ctx)
	receipt, err := client.Submit(lasting, request(binary, dir, options), 30*time.Second)
	if err != nil {
		checks.add("job", Failed, "%v; give what the site requires in a profile, or as in --set resources.account=NAME or --set resources.nodes=1", err)
		return checks, nil
	}
	client.Cluster = receipt.Cluster
	state := await(ctx, client, receipt.ID, notef)
	if ctx.Err() != nil {
		return nil, exit.With(exit.Interrupted, errors.Join(fmt.Errorf("interrupted; cancelling Slurm job %s", receipt.ID), client.Cancel(lasting, receipt.ID)))
	}

	var found probe
	var output []byte
	// NFS may hide what the node wrote for up to a minute.
	for deadline := time.Now().Add(time.Minute); ; {
		_, _ = record.Names(dir)
		output, _ = os.ReadFile(filepath.Join(dir, outputFile))
		if record.Read(filepath.Join(dir, probeFile), &found) == nil && len(found.Checks) > 0 || !home.Cached() || time.Now().After(deadline) || !slurm.Pause(ctx, time.Second) {
			break
		}
	}
	if len(found.Checks) > 0 {
		return found.Checks, nil
	}
	return silence(receipt.ID, state, output, home), nil
}

// silence explains a tiny job that ended without findings.
func silence(id, state string, output []byte, home record.Home) (checks Checks) {
	switch {
	case state != "FAILED" && state != "COMPLETED" && state != "unknown":
		checks.add("job", Failed, "Slurm job %s ended as %s before it had checked anything; try again", id, state)
	case len(output) == 0:
		checks.add("node home", Failed, "Slurm job %s ended as %s and wrote nothing: its node does not see %s, or cannot write there; set DISPATCH_HOME to a shared folder", id, state, home)
	default:
		checks.add("node home", OK, "a compute node sees %s, and can write there", home)
		checks.add("node binary", Failed, "dispatch did not run to its end there (%s: %s); %s", state, lastLine(output), binaryAdvice)
	}
	return checks
}

// await returns the job's final state. It says why the job waits whenever that changes.
func await(ctx context.Context, client slurm.Client, id string, notef func(string, ...any)) string {
	notef("waiting for the tiny Slurm job %s; Ctrl-C cancels it", id)
	reason := ""
	for pause := 250 * time.Millisecond; slurm.Pause(ctx, pause); pause = min(pause*3/2, 15*time.Second) {
		switch job, err := client.Job(ctx, id); {
		case err != nil:
		case job == nil:
			return "unknown"
		case job.Ended():
			return job.State
		case job.Pending() && job.Reason != reason:
			reason = job.Reason
			notef("queued: %s", statusview.Waiting(job, time.Now()))
		}
	}
	return ""
}

func lastLine(output []byte) string {
	text := strings.TrimSpace(string(output))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
