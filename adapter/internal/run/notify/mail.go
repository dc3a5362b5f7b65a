package notify

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
)

// Slurm mails of the end of a Slurm job, and users want to hear of the end of a unit. So a job that has a successor
// has its mail turned off, and the job that ends the unit turns it on. Where no job of the unit can carry a mail, a
// Mailer queues one for the purpose.

// NoMail is the MailType of a job whose end Slurm keeps quiet about.
const NoMail = "NONE"

// UnitMail holds the MailType that a unit's Slurm job is to have at each point of its life. With the zero value,
// dispatch leaves the job's mail alone.
type UnitMail struct {
	// User is the address, or "" for Slurm's default.
	User string
	// Queued is what the unit's first job is queued with. Its later ones are queued with NoMail.
	Queued string
	// Last is for a job that has no successor, so that Slurm reports its death even if nothing else is left to.
	Last string
	// Warnings is for a job that has a successor. It holds the types that tell of no end, or is "".
	Warnings string
	// Ends is for the job that ends the unit. An outcome that is missing is not mailed.
	Ends map[Event]string
}

// MailFor returns the mail of a stage's units: that of --mail-type, or else that of notify.mail.
func MailFor(run *record.Run, stage *record.Stage, s *Settings) UnitMail {
	asked := askedOf(stage)
	switch {
	case asked.needsOwnSummary():
		return UnitMail{Queued: asked.types, Last: NoMail}
	case asked.forWholeArray():
		return UnitMail{} // each point is one job, so Slurm's own summary of the array is true
	case asked.types != "":
		mail := UnitMail{User: asked.user, Queued: asked.types, Last: asked.types, Ends: map[Event]string{}}
		mail.Warnings = strings.Join(slices.DeleteFunc(strings.Split(asked.types, ","), func(kind string) bool {
			return !strings.HasPrefix(strings.ToUpper(kind), "TIME_LIMIT_")
		}), ",")
		for _, outcome := range asked.outcomes() {
			mail.Ends[outcome] = asked.types
		}
		return mail
	case s != nil && s.Mail != "" && OneUnit(run):
		mail := UnitMail{User: s.Mail, Queued: NoMail, Last: NoMail, Ends: map[Event]string{}}
		if s.Wants(Succeeded) {
			mail.Ends[Succeeded] = "END"
		}
		if s.Wants(Failed) {
			mail.Last, mail.Ends[Failed] = "FAIL", "FAIL"
		}
		return mail
	}
	return UnitMail{}
}

// MailedByOwnJob reports that notify.mail's message about the event is the business of the unit's own Slurm job.
func (s *Settings) MailedByOwnJob(run *record.Run, event Event) bool {
	stage := &run.Stages[0]
	return askedOf(stage).types == "" && MailFor(run, stage, s).Ends[event] != ""
}

// SweepMail reports whether a stage's --mail-type asks for one mail about a sweep that Slurm cannot sum up, since its
// points go on in other jobs. If so, it returns the address, and the outcomes that are to be mailed.
func SweepMail(stage *record.Stage) (user string, outcomes []Event) {
	asked := askedOf(stage)
	if !asked.needsOwnSummary() {
		return "", nil
	}
	return asked.user, asked.outcomes()
}

// asked is a stage's --mail-type and --mail-user. types is empty if they ask for no mail.
type asked struct {
	stage       *record.Stage
	types, user string
}

func askedOf(stage *record.Stage) asked {
	a := asked{stage: stage}
	a.types, _ = stage.Options.Get("mail-type")
	a.user, _ = stage.Options.Get("mail-user")
	if a.has(NoMail) {
		a.types = ""
	}
	return a
}

func (a asked) has(kind string) bool {
	return slices.Contains(strings.Split(strings.ToUpper(a.types), ","), kind)
}

// outcomes lists those that are to be mailed. It follows Slurm, for which END covers all, and a cancel is no failure.
func (a asked) outcomes() []Event {
	switch {
	case a.has("ALL") || a.has("END"):
		return []Event{Succeeded, Failed, Cancelled}
	case a.has("FAIL"):
		return []Event{Failed}
	}
	return nil
}

// forWholeArray reports a sweep that is to have one mail, and not one for each point.
func (a asked) forWholeArray() bool {
	return a.types != "" && len(a.stage.Sweep) > 0 && !a.has("ARRAY_TASKS")
}

// needsOwnSummary reports that dispatch must send that mail, since points can go on in jobs outside the array.
func (a asked) needsOwnSummary() bool { return a.forWholeArray() && a.stage.Recovery.MaxJobs > 1 }

// Mute turns off the mail of a queued job whose start and end say nothing about its unit: a standby, a backup, or that
// of a stage which is skipped. In some releases sbatch adds a --mail-type to the script's, so NONE cannot be given there.
func Mute(ctx context.Context, client slurm.Client, stage *record.Stage, id string) error {
	if askedOf(stage).types == "" {
		return nil
	}
	return client.Update(ctx, id, "MailType="+NoMail)
}

// Mailer has Slurm send a mail, through a job of one CPU and one minute whose name is the subject.
type Mailer struct {
	// Dir takes the job's script.
	Dir string
	// Options are those of the user's job.
	Options plan.Options
	Cluster string
	// TokenPrefix starts the job's token.
	TokenPrefix string
}

// MailerFor returns the mailer for news of a stage.
func MailerFor(run *record.Run, round *record.Round, stage *record.Stage) Mailer {
	return Mailer{Dir: filepath.Join(run.Dir, Folder), Options: stage.Options, Cluster: round.Cluster, TokenPrefix: run.TokenPrefix()}
}

// Send returns once the job is queued. That job ends as the event did, so that Slurm's own words in the mail are true.
func (m Mailer) Send(ctx context.Context, user, subject string, event Event) error {
	script := filepath.Join(m.Dir, "mail.sbatch")
	if err := os.MkdirAll(m.Dir, 0o700); err != nil {
		return err
	}
	if err := record.Replace(script, []byte("#!/bin/sh\nexit \"$1\"\n")); err != nil {
		return err
	}
	options := slices.DeleteFunc(slices.Clone(m.Options), func(o plan.Option) bool {
		return !slices.Contains([]string{"account", "partition", "qos", "reservation", "constraint", "wckey"}, o.Name)
	})
	add := func(name, value string) {
		options = append(options, plan.Option{Name: name, Value: value, HasValue: true})
	}
	add("job-name", subject)
	add("time", "1")
	add("chdir", "/")
	add("output", os.DevNull)
	if user != "" {
		add("mail-user", user)
	}
	code := "0"
	switch event {
	case Succeeded:
		add("mail-type", "END")
	case Failed:
		add("mail-type", "FAIL")
		code = "1"
	case Cancelled:
		add("mail-type", "END")
		options = append(options, plan.Option{Name: "hold"})
	default:
		add("mail-type", "BEGIN")
	}
	client := slurm.Client{Cluster: m.Cluster}
	receipt, err := client.Submit(ctx, slurm.Request{
		Script: script, Directives: options, Options: options, Args: []string{code},
		Env: slurm.WithDefaultsOfJob(os.Environ()), Token: m.TokenPrefix + "mail:" + rand.Text(),
	}, Patience)
	if err != nil {
		return fmt.Errorf("cannot queue the job that carries the mail: %w", err)
	}
	if event == Cancelled {
		return client.Cancel(ctx, receipt.ID)
	}
	return nil
}
