package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/launchfile"
)

// SetUp runs what comes once per Slurm job on the batch node. Ending ctx kills it.
func (w *Workspace) SetUp(ctx context.Context) *record.Ending {
	defer func() { w.afterSetUp.Store(new(w.Session)) }()
	if w.Session.Env != nil {
		w.EndServices(ctx)
		w.killAll() // what an earlier try has left behind
	}
	if err := w.gatherOutputs(); err != nil {
		return record.Misconfigured(fmt.Errorf("cannot bring the run's outputs into its new snapshot: %w", err))
	}
	if err := w.startSession(ctx); err != nil {
		return record.Misconfigured(err)
	}
	if failure := w.setup(ctx); failure != nil {
		return failure
	}
	defer func() { w.setUp = new(w.Job) }()
	if w.Run.Evaluation != nil {
		if err := evaluate.Check(w.Run); err != nil {
			return record.NewEnding(record.SetupFailed, exit.Failure, "%v", err)
		}
	}
	var err error
	if w.Session, err = w.Session.WithJobEnv(w.Work.Env, w.Values, true); err == nil {
		w.Session = w.Session.WithPath(filepath.Dir(w.Run.Binary))
		err = errors.Join(w.redirect(true), w.shareRoot(), w.claimRoot(ctx))
	}
	if err != nil {
		return record.Misconfigured(err)
	}
	return nil
}

// Environment returns the session as the latest SetUp has left it, even one that failed. Before that it returns
// before. Unlike the other methods, it may be called at any time.
func (w *Workspace) Environment(before shell.Session) shell.Session {
	if session := w.afterSetUp.Load(); session != nil && session.Env != nil {
		return *session
	}
	return before
}

// NodeFailure is why the nodes are not ready.
type NodeFailure struct {
	*record.Ending
	// RetryFor is set if srun never began, for a cause that may pass within that time.
	RetryFor time.Duration
	// OnlyOn names the nodes where nodeSetup failed, if it is known to have passed on all others.
	OnlyOn []string
}

// SetUpNodes runs nodeSetup, and then finds out how to start the container, whose image nodeSetup may fetch.
func (w *Workspace) SetUpNodes(ctx context.Context, nodes []string) *NodeFailure {
	failure, failedNodes := w.nodeSetup(ctx, nodes)
	if failure == nil || len(failedNodes) > 0 {
		if unusable := w.prepareContainer(ctx); unusable != nil {
			failure, failedNodes = cmp.Or(failure, unusable), nil
		}
	}
	if failure == nil {
		return nil
	}
	return &NodeFailure{failure, allocation.Scheduler{}.Explain(strings.Join(failure.LastLines, "\n")).RetryFor, failedNodes}
}

func (w *Workspace) startSession(ctx context.Context) (err error) {
	// Slurm starts a job whose folder is missing in /tmp.
	if _, err := os.Stat(w.workdir()); err != nil {
		return fmt.Errorf("cannot use the workdir on %s: %w", w.Nodes[0], err)
	}
	w.Session = shell.Session{Env: w.SubmitEnv, Dir: w.workdir()}.With(
		"PWD="+w.workdir(), "DISPATCH_HOME="+string(w.Run.Home()), "DISPATCH_RUN="+w.Run.ID, "DISPATCH_RUN_DIR="+w.Run.Dir,
		"DISPATCH_UNIT="+w.Run.UnitID(w.Key),
	).With(w.snapshotVariables()...).WithPath(filepath.Dir(w.Run.Binary))
	// A later job is queued from another folder, and may have another name, and paths are built from both.
	if w.Run.SubmitDir != "" {
		name, _ := w.stage().Options.Get("job-name")
		w.Session = w.Session.With("SLURM_SUBMIT_DIR="+w.Run.SubmitDir, "SLURM_JOB_NAME="+name)
	}
	w.Session = w.Session.With(allocation.Describe(ctx, w.SubmitEnv)...)
	if tracker := w.Site.Proctrack; tracker != "" {
		w.Session = w.Session.With("DISPATCH_SLURM_PROCTRACK=" + tracker)
	}
	// From 22.05 to 23.02 srun does not inherit --cpus-per-task.
	if cpus, ok := w.Session.Lookup("SLURM_CPUS_PER_TASK"); ok {
		w.Session = w.Session.With("SRUN_CPUS_PER_TASK=" + cpus)
	}
	// srun would inherit --export=NONE, and start its tasks without the job's env and setup.
	if _, ok := w.Session.Lookup("SLURM_EXPORT_ENV"); ok {
		w.Session = w.Session.With("SLURM_EXPORT_ENV=ALL")
	}
	if w.Session, err = w.Session.WithJobEnv(w.Work.Env, w.Values, false); err != nil {
		return err
	}
	texts := []string{w.Work.Setup, w.Work.NodeSetup, w.Work.Teardown, w.Work.Command.Bash, w.Work.Launch}
	for _, group := range w.Work.Steps {
		for _, step := range group {
			texts = append(texts, step.Command.Bash, step.Launch)
		}
	}
	w.Session = w.Session.Login(ctx, texts...)
	return w.redirect(false)
}

// redirect opens the output files whose names are known before setup, or those known only after it. After a
// Switch the output stays where it is.
func (w *Workspace) redirect(afterSetup bool) error {
	for _, stream := range []struct {
		name     string
		redirect func(path string) error
	}{{w.Work.Output, w.Log.RedirectOutput}, {w.Work.Error, w.Log.RedirectError}} {
		if stream.name == "" || w.switchedRun.Load() != nil || shell.ReadsEnv(stream.name) != afterSetup {
			continue
		}
		path, err := w.Session.Values(w.Values).Text(stream.name)
		if err == nil {
			if !filepath.IsAbs(path) {
				path = filepath.Join(w.Work.Workdir, path)
			}
			err = stream.redirect(path)
		}
		if err != nil {
			return fmt.Errorf("cannot open the job's output: %w", err)
		}
		stdout, stderr := w.Log.Places()
		w.Post(event.OutputMoved{Stdout: stdout, Stderr: stderr})
	}
	w.shareOutputFolders()
	return nil
}

func (w *Workspace) setup(ctx context.Context) *record.Ending {
	if w.Work.Setup == "" {
		return nil
	}
	text, err := w.Session.Values(w.Values).Bash(w.Work.Setup)
	if err != nil {
		return record.Misconfigured(fmt.Errorf("setup: %w", err))
	}
	relay, err := w.Log.Relay()
	if err != nil {
		return record.Misconfigured(err)
	}
	// What setup has started must not wait for the job's end, which Slurm may cut short.
	defer context.AfterFunc(ctx, w.killAll)()
	w.Session, err = w.Session.Setup(ctx, text, w.Work.Setup, w.Work.Args, relay.Stdout, relay.Stderr)
	relay.Close(200 * time.Millisecond)
	if err == nil {
		return nil
	}
	code := exit.Failure
	if failure, ok := errors.AsType[*shell.Failure](err); ok && failure.Code != 0 {
		code = failure.Code
	}
	failure := record.NewEnding(record.SetupFailed, code, "%v", err)
	failure.LastLines = relay.LastLines()
	return failure
}

// checkpoints returns the job's checkpoint sections, with relative roots taken from dir.
func (w *Workspace) checkpoints(dir string) ([]*launchfile.Checkpoint, error) {
	return roots.Every(w.Work, w.Session.Values(w.Values), dir)
}

// claimRoot makes sure that no other live unit saves where this one does, and tells launch publish about the root.
func (w *Workspace) claimRoot(ctx context.Context) error {
	configs, err := w.checkpoints(w.Session.Dir)
	if err != nil || len(configs) == 0 {
		return err
	}
	store, err := checkpoint.Open(*configs[0])
	if err != nil {
		return err
	}
	w.Session = w.Session.With(store.Environment()...)
	for _, config := range configs {
		if err := w.claim(ctx, config.Root); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) claim(ctx context.Context, root string) error {
	// Another unit's claim may take a while to become readable.
	for deadline := time.Now().Add(record.CachePatience); ; {
		err := roots.NewLook(ctx).Claim(w.Run, w.Key, root)
		_, taken := errors.AsType[*roots.TakenError](err)
		if err == nil || taken || time.Now().After(deadline) || !slurm.Pause(ctx, time.Second) {
			return err
		}
	}
}
