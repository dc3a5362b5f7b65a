package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/roots"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

// prepare runs what comes once per Slurm job, and leaves the command's session in s. setUp reports that
// setup has run to its end, so that teardown is owed.
func (s *supervisor) prepare(ctx context.Context) (failure *record.Ending, setUp bool) {
	if s.monitor.termed.Load() {
		_ = s.monitor.consult(ctx) // sets the ending, with or without an answer
	}
	if s.journal.read().Ending != nil {
		return nil, false
	}
	// There is nothing to save yet, so any reason to end the job ends these programs at once.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.monitor.over:
			cancel()
		case <-ctx.Done():
		}
	}()

	if err := s.startSession(ctx); err != nil {
		return badConfig(err), false
	}
	if failure := s.setup(ctx); failure != nil {
		return failure, false
	}
	var err error
	if s.session, err = s.session.WithJobEnv(s.work.Env, s.values, true); err == nil {
		s.session = s.session.WithPath(filepath.Dir(s.run.Binary))
		err = errors.Join(s.redirect(true), s.shareRoot(), s.claimRoot(ctx))
	}
	if err != nil {
		return badConfig(err), true
	}
	for failure := s.nodeSetup(ctx); failure != nil; failure = s.nodeSetup(ctx) {
		if s.monitor.consult(ctx) == nil || s.journal.read().Ending != nil {
			return failure, true
		}
		// srun cannot start without the controller, and that is no fault of the job's.
		s.monitor.awaitController(ctx)
	}
	return s.prepareContainer(), true
}

func (s *supervisor) startSession(ctx context.Context) (err error) {
	// Slurm starts a job whose folder is missing in /tmp.
	if _, err := os.Stat(s.workdir()); err != nil {
		return fmt.Errorf("cannot use the workdir on %s: %w", s.journal.read().Nodes[0], err)
	}
	s.session = shell.Session{Env: s.submitEnv, Dir: s.workdir()}.With(
		"PWD="+s.workdir(), "DISPATCH_HOME="+string(s.run.Home()), "DISPATCH_RUN="+s.run.ID, "DISPATCH_RUN_DIR="+s.run.Dir,
		"DISPATCH_UNIT="+s.run.UnitID(s.key),
	).With(s.snapshotVariables()...).WithPath(filepath.Dir(s.run.Binary))
	// A later job is queued from another folder, and may have another name, and paths are built from both.
	if s.run.SubmitDir != "" {
		name, _ := s.stage.Options.Get("job-name")
		s.session = s.session.With("SLURM_SUBMIT_DIR="+s.run.SubmitDir, "SLURM_JOB_NAME="+name)
	}
	if tracker := s.round.Site.Proctrack; tracker != "" {
		s.session = s.session.With("DISPATCH_SLURM_PROCTRACK=" + tracker)
	}
	// From 22.05 to 23.02 srun does not inherit --cpus-per-task.
	if cpus, ok := s.session.Lookup("SLURM_CPUS_PER_TASK"); ok {
		s.session = s.session.With("SRUN_CPUS_PER_TASK=" + cpus)
	}
	// srun would inherit --export=NONE, and start its tasks without the job's env and setup.
	if _, ok := s.session.Lookup("SLURM_EXPORT_ENV"); ok {
		s.session = s.session.With("SLURM_EXPORT_ENV=ALL")
	}
	if s.session, err = s.session.WithJobEnv(s.work.Env, s.values, false); err != nil {
		return err
	}
	texts := []string{s.work.Setup, s.work.NodeSetup, s.work.Teardown, s.work.Command.Bash, s.work.Launch}
	for _, group := range s.work.Steps {
		for _, step := range group {
			texts = append(texts, step.Command.Bash)
		}
	}
	s.session = s.session.Login(ctx, texts...)
	return s.redirect(false)
}

// redirect opens the output files whose names are known before setup, or those known only after it.
func (s *supervisor) redirect(afterSetup bool) error {
	for _, stream := range []struct {
		name     string
		redirect func(path string) error
	}{{s.work.Output, s.output.RedirectOutput}, {s.work.Error, s.output.RedirectError}} {
		if stream.name == "" || shell.ReadsEnv(stream.name) != afterSetup {
			continue
		}
		path, err := s.session.Values(s.values).Text(stream.name)
		if err == nil {
			if !filepath.IsAbs(path) {
				path = filepath.Join(s.work.Workdir, path)
			}
			err = stream.redirect(path)
		}
		if err != nil {
			return fmt.Errorf("cannot open the job's output: %w", err)
		}
		stdout, stderr := s.output.Places()
		s.journal.update(func(job *record.Job) { job.Output, job.Error = stdout, stderr })
	}
	s.shareOutputFolders()
	return nil
}

func (s *supervisor) setup(ctx context.Context) *record.Ending {
	if s.work.Setup == "" {
		return nil
	}
	text, err := s.session.Values(s.values).Bash(s.work.Setup)
	if err != nil {
		return badConfig(fmt.Errorf("setup: %w", err))
	}
	relay, err := s.output.Relay()
	if err != nil {
		return badConfig(err)
	}
	// What setup has started must not wait for the job's end, which Slurm may cut short.
	defer context.AfterFunc(ctx, func() { s.killAll(context.WithoutCancel(ctx), s.mark()) })()
	s.session, err = s.session.Setup(ctx, text, s.work.Setup, s.work.Args, relay.Stdout, relay.Stderr)
	relay.Close(200 * time.Millisecond)
	if err == nil {
		return nil
	}
	code := exit.Failure
	if failure, ok := errors.AsType[*shell.Failure](err); ok && failure.Code != 0 {
		code = failure.Code
	}
	failure := ending(record.SetupFailed, code, "%v", err)
	failure.LastLines = relay.LastLines()
	return failure
}

// claimRoot makes sure that no other live unit saves where this one does.
func (s *supervisor) claimRoot(ctx context.Context) error {
	checkpoint, err := roots.Of(s.work, s.session.Values(s.values), s.session.Dir)
	if err != nil || checkpoint == nil {
		return err
	}
	var taken error
	err = s.persist(ctx, cachePatience, func() error {
		err := roots.NewLook(ctx).Claim(s.run, s.key, checkpoint.Root)
		if _, ok := errors.AsType[*roots.TakenError](err); ok {
			taken, err = err, nil
		}
		return err
	})
	return errors.Join(taken, err)
}

// nodeSetup runs on the spare nodes too, so that they are ready when they are needed.
func (s *supervisor) nodeSetup(ctx context.Context) *record.Ending {
	if s.work.NodeSetup == "" {
		return nil
	}
	text, err := s.session.Values(s.values).Bash(s.work.NodeSetup)
	if err != nil {
		return badConfig(fmt.Errorf("nodeSetup: %w", err))
	}
	relay, err := s.output.Relay()
	if err != nil {
		return badConfig(err)
	}
	const namesFailure = `trap 'echo "nodeSetup failed on $SLURMD_NODENAME at line $LINENO: $BASH_COMMAND" >&2' ERR; `
	cmd := slurm.OnEach(ctx, s.journal.read().Nodes, s.session.Env, []string{"--job-name=nodeSetup", "--kill-on-bad-exit=1"},
		shell.Argv("nodeSetup", namesFailure+text, s.work.Args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.session.Dir, relay.Stdout, relay.Stderr
	code := shell.ExitCode(cmd.Run())
	relay.Close(time.Second)
	if code == 0 {
		return nil
	}
	if lost := s.watch.lostNodes(); len(lost) > 0 {
		failure := ending(record.NodeLost, exit.Interrupted, "node %s was lost during nodeSetup", strings.Join(lost, ", "))
		failure.BadNodes = lost
		return failure
	}
	failure := ending(record.SetupFailed, code, "nodeSetup failed with exit code %d", code)
	failure.LastLines = relay.LastLines()
	for _, line := range failure.LastLines {
		if strings.HasPrefix(line, "nodeSetup failed on ") {
			failure.Message = line
			break
		}
	}
	return failure
}

// teardown runs after the job's last attempt. It cannot change the outcome.
func (s *supervisor) teardown(ctx context.Context, cause *record.Ending) {
	text, err := s.session.Values(s.values).Bash(s.work.Teardown)
	if err != nil {
		s.warn("teardown did not run: %v", err)
		return
	}
	session := s.session.With("DISPATCH_REASON=" + string(cause.Reason))
	if cause.ExitCode != nil {
		session = session.With("DISPATCH_EXIT_CODE=" + strconv.Itoa(*cause.ExitCode))
	}
	script := session.Teardown(ctx, text, s.work.Args)
	if script == nil {
		return
	}
	// Slurm may kill this job in its teardown, and the next one need not wait for a lease on that account.
	s.journal.commit(func(job *record.Job) { job.Phase, job.Stopped = "teardown", time.Now() })
	s.output.Flush()
	script.Stdout, script.Stderr = s.output.Files()
	if code := shell.ExitCode(script.Run()); code != 0 {
		s.warn("teardown failed with exit code %d", code)
	}
}
