package doctor

import (
	"context"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/adapter/internal/slurm"
)

// notify sends a test message from this node in each of the ways that the settings in dir have.
func (c *Checks) notify(ctx context.Context, dir, node string, options plan.Options) {
	settings, err := notify.Load(dir)
	if err != nil {
		c.add("notify", Warning, "%v", err)
	}
	if settings == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, notify.Patience)
	defer cancel()
	message := notify.Message{Event: notify.Test, RunID: "dispatch-doctor", Subject: "dispatch doctor test", Text: "dispatch doctor: a test from " + node}
	mailer := notify.Mailer{Dir: dir, Options: options, TokenPrefix: slurm.TokenStart + "doctor:"}
	for _, delivery := range settings.Send(ctx, message, mailer) {
		switch {
		case delivery.Err != nil:
			c.add("notify", Warning, "%s did not get a test message from %s: %v", delivery.Key, node, delivery.Err)
		case delivery.Key == "notify.mail":
			c.add("notify", Note, "Slurm has queued a job that mails %s when it starts; see whether that arrives", settings.Mail)
		default:
			c.add("notify", OK, "%s took a test message from %s", delivery.Key, node)
		}
	}
}
