package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/jobfile"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/slurm"
)

const (
	// settlePatience is how long a submit that is not to follow its run tries to find out what has become of it.
	settlePatience = time.Minute
	longestPause   = 15 * time.Second
	// mostRefusals keeps reconnecting from getting an account locked.
	mostRefusals = 3
)

// A Client is the laptop's side.
type Client struct {
	jobfile.Target
	// Version is this program's.
	Version string
	Notef   func(format string, args ...any)

	connection *connection
}

// A Command is a command line to run on the cluster.
type Command struct {
	Args []string
	// Job is the job file that it reads, whose code is sent first.
	Job *jobfile.Outline
	// CodeOf names a run whose code is sent first.
	CodeOf string
	// Submits says that it makes a run.
	Submits bool
	// Repeatable says that it changes nothing and lasts, so that it is run again after a lost connection. Stays says
	// the same of what it does once it has queued a run.
	Repeatable, Stays bool
	// Document says that what it prints at its end is of use only if it is whole.
	Document bool
	// Input says that it reads standard input.
	Input bool
	// Stdout takes its output. Default: os.Stdout.
	Stdout io.Writer
}

// A call is a command on its way, over any number of connections.
type call struct {
	*Client
	Command
	errand  Errand
	dir     string
	project *project
	// started says that the cluster may have got the command, and printed that the run's id has been shown.
	started, printed bool
	signals          *signals
}

// Run runs a command, and returns the run that it was about, if any. The error has the command's exit code.
func (c *Client) Run(ctx context.Context, command Command) (run string, err error) {
	k := &call{Client: c, Command: command, errand: Errand{Sent: plan.Sent{Profile: c.Profile}, Positions: map[string]int64{}}}
	defer func() { k.project.release() }()
	if command.Submits {
		k.errand.Sent.Suffix = strings.ToLower(rand.Text()[:6])
	}
	ctx, k.signals = watchSignals(ctx)
	defer k.signals.stop()
	err = k.begin(ctx)
	for errors.Is(err, errLost) && k.resumable() && !k.signals.received() {
		err = k.resume(ctx)
	}
	return k.errand.Run, k.explain(ctx, err)
}

func (c *Client) connect(ctx context.Context, quietly bool) (s *session, err error) {
	if c.connection == nil {
		if c.connection, err = newConnection(ctx, c.Host); err != nil {
			return nil, err
		}
	}
	if err := c.connection.open(ctx, quietly); err != nil {
		return nil, err
	}
	return c.startSession(ctx)
}

func (k *call) begin(ctx context.Context) error {
	// What can be refused here is refused before anybody is asked to log in.
	code, err := k.listJob(ctx)
	if err != nil {
		return err
	}
	s, err := k.connect(ctx, false)
	if err != nil {
		return err
	}
	defer s.close()
	if k.CodeOf != "" {
		if code, err = k.listRun(ctx, s); err != nil {
			return err
		}
	}
	if code != nil {
		if k.dir, err = k.sendCode(s, k.project.Workdir, code); err != nil {
			return err
		}
		if sent := k.errand.Sent.Job; sent != nil {
			sent.Project, sent.Folder = code.Project, k.dir
		}
	}
	if !k.Submits && k.CodeOf == "" {
		k.project.release() // no snapshot follows
	}
	return k.attend(s)
}

// listJob returns the code that goes with the command's job file, or nil.
func (k *call) listJob(ctx context.Context) (*offer, error) {
	if k.Job == nil {
		return nil, nil
	}
	k.errand.Files, k.errand.Sent.Job = k.Job.Files, &plan.SentJob{Workdir: k.Job.Written}
	if k.Job.Workdir == "" {
		if k.Submits && filepath.IsAbs(k.Job.Written) {
			k.Notef("workdir is absolute, so it is a folder on %s, and no code is sent", k.Host)
		}
		return nil, nil
	}
	workdir, err := filepath.EvalSymlinks(k.Job.Workdir)
	if err != nil {
		return nil, err
	}
	if home, err := filepath.EvalSymlinks(os.Getenv("HOME")); err == nil && (workdir == "/" || under(workdir, home)) {
		return nil, exit.Usagef("workdir is %s, so all of your home would be sent, with its keys; move the job into a folder of its own", workdir)
	}
	if k.project, err = holdProject(projectName(workdir), k.Notef); err != nil {
		return nil, err
	}
	p := k.project
	p.Workdir, p.MaxBytes = workdir, k.Job.MaxBytes
	p.Unsent = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Unsent, k.Job.Unsent))))
	code, err := p.list(ctx, k.Notef)
	if err == nil {
		code.Folder, code.Profile = k.RemoteDir, k.ProfileName
	}
	return code, err
}

// listRun returns today's code of the folder from which a run was submitted, or nil if that was on the cluster.
func (k *call) listRun(ctx context.Context, s *session) (*offer, error) {
	run, err := s.ask(message{Kind: findProject, Run: k.CodeOf})
	if err != nil {
		return nil, err
	}
	if k.errand.Run = run.Run; run.Text == "" || len(run.Paths) == 0 {
		k.Notef("the workdir of %s is a folder on %s, so no code is sent", run.Run, k.Host)
		return nil, nil
	}
	if k.project, err = holdProject(run.Text, k.Notef); err != nil {
		return nil, err
	}
	if _, err := os.Stat(k.project.Workdir); err != nil {
		return nil, exit.Usagef("%s was submitted from the folder %s of another machine, or that has moved; run this there, or on the cluster for the code that was last sent", run.Run, run.Text)
	}
	code, err := k.project.list(ctx, k.Notef)
	if err == nil {
		code.Place = run.Paths[0]
	}
	return code, err
}

// unsettled reports a submit of which it is not known whether it has made a run.
func (k *call) unsettled() bool { return k.Submits && k.started && !k.errand.Queued }

func (k *call) resumable() bool {
	return k.started && (k.Repeatable || k.errand.Queued || k.Submits)
}

// resume goes on with the command over a new connection.
func (k *call) resume(ctx context.Context) error {
	if k.errand.Queued && k.printed && !k.Stays && !k.Document {
		return nil
	}
	k.Notef("the connection to %s was lost; reconnecting", k.Host)
	s, err := k.reconnect(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	if k.unsettled() {
		reply, err := s.ask(message{Kind: settle, Text: k.errand.Sent.Suffix})
		if err != nil {
			k.started = errors.Is(err, errLost) // otherwise the error says what has become of it
			return err
		}
		k.errand.Run, k.errand.Queued = reply.Run, true
		k.Notef("%s was submitted", reply.Run)
	}
	return k.attend(s)
}

func (k *call) reconnect(ctx context.Context) (*session, error) {
	refusals, said := 0, ""
	for began, pause := time.Now(), 250*time.Millisecond; slurm.Pause(ctx, pause); pause = min(2*pause, longestPause) {
		s, err := k.connect(ctx, true)
		if err == nil {
			k.Notef("reconnected to %s", k.Host)
			return s, nil
		}
		if errors.Is(err, errInterrupted) {
			return nil, err
		} else if errors.Is(err, errRefused) {
			if refusals++; !atTerminal() || refusals == mostRefusals {
				return nil, err
			}
		} else if !k.Repeatable && !k.Stays && time.Since(began) > settlePatience {
			return nil, exit.With(exit.Unavailable, errors.New(err.Error())) // which no longer counts as a loss to recover from
		} else if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			k.Notef("still trying: %s", said)
		}
	}
	return nil, ctx.Err()
}

// explain adds to a failure of the connection, or to Ctrl-C, what has become of the command.
func (k *call) explain(ctx context.Context, err error) error {
	if ended, ok := errors.AsType[*exit.Error](err); err == nil || ok && ended.Err == nil {
		return err // the command has ended, and has spoken for itself
	}
	code, text := exit.Code(err), err.Error()
	switch {
	case ctx.Err() != nil || k.signals.received() || errors.Is(err, errInterrupted):
		code, text = exit.CtrlC, "interrupted"
	case errors.Is(err, errLost) && code == exit.Failure:
		code, text = exit.Unavailable, fmt.Sprintf("the connection to %s was lost", k.Host)
	case code != exit.Unavailable:
		return err
	}
	switch {
	case k.unsettled():
		text += "\nthe cluster finishes the submit by itself; " + lookFor(k.errand.Sent.Suffix)
	case k.errand.Queued, k.Repeatable && k.errand.Run != "":
		text += fmt.Sprintf("\n%s is not affected; see 'dispatch --host %s status %[1]s'", k.errand.Run, k.Host)
	case k.Submits && !strings.Contains(text, "nothing was submitted"):
		text += "\nnothing was submitted"
	case k.started && !k.Repeatable && !k.Input:
		text += "\nthe command may have taken effect"
	}
	return exit.With(code, errors.New(text))
}
