package jobfile

import (
	"slices"
	"strconv"
	"strings"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/notify"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/yamlfile"
)

type notification struct {
	Events  []string           `key:"events" aka:"on,when" doc:"Any of started, restarted, stalled, succeeded, failed and cancelled. Default: [succeeded, failed, stalled]."`
	Command launchfile.Command `key:"command" aka:"cmd,run,script" doc:"Runs in workdir, with the event as JSON on its standard input."`
	URL     string             `key:"url" aka:"webhook,hook,slack" doc:"Gets the same by POST. Its text field suits Slack and the like."`
	Mail    string             `key:"mail" aka:"email,to" doc:"An address, which is reached through Slurm's own mail."`
}

// loadNotify reads the run's notifications from its first stage. No stage may have its own.
func (l *loader) loadNotify(stages []*stageLoader) {
	for _, s := range stages {
		if s.sets("notify") {
			l.report.Errorf(s.tree.At("notify"), "notify is about the whole run; move it to the top level")
			return
		}
	}
	if len(stages) == 0 || stages[0].Notify == nil {
		return
	}
	s := stages[0]
	given, node := s.Notify, s.tree.Get("notify")
	if command := node.Get("command"); command != nil {
		given.Command.Check(command, l.report)
	} else if given.URL == "" && given.Mail == "" {
		if !l.inProfile(node.Position) { // a profile may choose the events, for jobs that say where they go
			l.report.Errorf(node.Position, "notify has nowhere to send to; add command, url or mail")
		}
		return
	}
	vars, early := map[string]string{}, s.early().Scalars
	node.Rewrite(func(path []string, scalar *yamlfile.Node) {
		for _, name := range placeholder.Names(scalar.Text) {
			if value, ok := early[name]; ok {
				vars[name] = value
			}
			if name == "index" || name == "unit" || slices.Contains(axisNames(s.tree.Get("sweep")), name) {
				l.report.Errorf(scalar.Position, "notify is about the whole run, so notify.%s cannot hold {{%s}}; the event lists every unit", path[0], name)
			}
		}
	})
	if address, _ := s.early().Text(given.URL); address != "" && late(address, nil) == "" {
		if err := notify.CheckURL(address); err != nil {
			l.report.Errorf(node.At("url"), "cannot use notify.url: %v", err)
		}
	}
	if strings.HasPrefix(given.Mail, "-") || strings.ContainsAny(given.Mail, " \t\r\n") {
		l.report.Errorf(node.At("mail"), "%q is not an address; write me@example.org, with commas between several", given.Mail)
	}
	l.job.Notify = &plan.Notify{
		Events: l.notifyEvents(given.Events, node), Argv: given.Command.Argv, Bash: given.Command.Bash, URL: given.URL, Mail: given.Mail,
		Workdir: s.work.Workdir, Vars: vars,
	}
}

func (l *loader) notifyEvents(given []string, node *yamlfile.Node) []string {
	names := func(events []notify.Event) (names []string) {
		for _, event := range events {
			names = append(names, string(event))
		}
		return names
	}
	if node.Get("events") == nil {
		return names(notify.DefaultEvents)
	}
	known := names(notify.Events)
	for i, event := range given {
		if !slices.Contains(known, event) {
			l.report.Errorf(node.At("events", strconv.Itoa(i)), "there is no event %q; %s", event, choices(event, known))
		}
	}
	return given
}
