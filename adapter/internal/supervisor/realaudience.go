package supervisor

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/shell"
)

// realAudience implements audience with the command that package notify names, and with Slurm's commands.
type realAudience struct {
	unit
	id   string
	mail notify.UnitMail
	// session returns the job's environment, as far as setup has made it.
	session func() shell.Session
	logf    func(format string, args ...any)
}

func newRealAudience(u unit, id string, session func() shell.Session, logf func(string, ...any)) *realAudience {
	settings, _ := notify.Load(u.run.Dir) // Tell reports what cannot be read
	return &realAudience{unit: u, id: id, mail: notify.MailFor(u.run, u.stage(), settings), session: session, logf: logf}
}

func (r *realAudience) Tell(ctx context.Context, e notify.Event) {
	if !notify.Wanted(r.run, r.key, e) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, tellPatience)
	defer cancel()
	// Without the unit's mark it outlives the killing of the unit's processes, and it needs no workdir, which may be gone.
	session := r.session().Without("DISPATCH_UNIT")
	session.Dir = "/"
	cmd := session.Command(ctx, notify.Argv(r.run, r.key, e)...)
	cmd.WaitDelay = time.Second
	said, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(said)) {
		r.logf("%s", strings.TrimPrefix(strings.TrimSpace(line), "dispatch: "))
	}
	if err != nil && len(said) == 0 {
		r.logf("warning: the event %q may not have been notified: %v", e, err)
	}
}

func (r *realAudience) SetMail(ctx context.Context, types string) error {
	var client slurm.Client
	settings := []string{"MailType=" + types}
	if r.mail.User != "" {
		settings = append(settings, "MailUser="+r.mail.User)
	}
	if err := client.Update(ctx, r.id, settings...); err != nil || types == notify.NoMail {
		return err
	}
	job, err := client.Own(ctx, r.id, os.Getenv("SLURM_JOB_ID"))
	if err == nil && (job == nil || !job.Running()) {
		return errors.New("the job is ending")
	}
	return nil
}

func (r *realAudience) MailOutcome(ctx context.Context, outcome notify.Event) error {
	name, _ := r.stage().Options.Get("job-name")
	return notify.MailerFor(r.run, r.round, r.stage()).Send(ctx, r.mail.User, name, outcome)
}
