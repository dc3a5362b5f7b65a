//go:build slurm

package hooks

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// server appends what is posted to it to the file "events". It runs on the lab's login node.
const server = `import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        with open("events", "ab") as events:
            events.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.send_response(200)
        self.end_headers()
server = http.server.HTTPServer(("", 8765), Hook)
open("listening", "w").close()
server.serve_forever()
`

// onReal starts a site that appends its mail to the file "mail", and a server whose URL is in HOOK.
func onReal(t *testing.T, options cluster.Options) user {
	t.Parallel()
	u := user{cluster.Real(t, options), t}
	u.WriteFile("server.py", server)
	u.sees("setsid python server.py >server.log 2>&1 </dev/null &", 0)
	u.Setenv("HOOK", "http://login:8765/s3cret")
	program := u.WriteFile("mailer", "#!/bin/sh\necho \"to $3: $2\" >>"+u.WriteFile("mail", "")+"\n")
	u.Admin("bash", "-c", `sed -i "s|^MailProg=.*|MailProg=$0|" "$SLURM_CONF" && scontrol reconfigure`, program)
	u.awaits("ls; scontrol show config", program)
	u.awaits("ls", "listening")
	return u
}

// mailed checks all the mail so far, and forgets it. Each text is a subject's parts, with * between them.
func (u user) mailed(subjects ...string) {
	u.t.Helper()
	u.awaitsEmptyQueue()
	// Slurm sends its mail in order, so one more shows that none is on its way.
	u.sees("scancel $(sbatch --parsable --hold --mail-type=END -J sentinel --wrap true)", 0)
	lines := func() []string { return strings.Split(strings.TrimSpace(u.ReadFile("mail")), "\n") }
	u.Eventually("the mail has come", func() bool { return strings.Contains(u.ReadFile("mail"), "sentinel") && len(lines()) > len(subjects) })
	if len(lines()) != len(subjects)+1 {
		u.t.Fatalf("want %q, got:\n%s", subjects, u.ReadFile("mail"))
	}
	for _, subject := range subjects {
		u.sees("grep -- '"+strings.ReplaceAll(subject, "*", ".*")+"' mail", 0)
	}
	u.sees(": >mail", 0)
}

// twoJobs hands over once, and then ends with the code in vars.
const twoJobs = `
vars: {code: 0}
recovery: {maxJobs: 5, doneFile: "done-{{unit}}"}
command: if [ -e began-{{unit}} ]; then touch done-{{unit}}; exit {{code}}; fi; touch began-{{unit}}
teardown: echo "$DISPATCH_REASON final=$DISPATCH_FINAL"
`

func TestMailTypeIsTruthful(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Prolog: true})
	const all = "sbatch: [--mail-type=ALL, --mail-user=me@lab]\n"
	u.submit(all + twoJobs)
	u.mailed("to me@lab: *Began", "to me@lab: *Name=job Ended*COMPLETED")
	u.sees("dispatch logs", 0, "unfinished final=0", "succeeded final=1")

	u.submit(all+twoJobs, "--set", "vars.code=3")
	u.mailed("Began", "Failed*ExitCode 3")

	u.submit(all+twoJobs, "--set", "sweep={i: [a, b, c]}")
	u.mailed("Began", "to me@lab: *Name=job: 3 succeeded Ended*COMPLETED")

	run := u.submit(all + "recovery: {maxJobs: 2}\ncommand: [sleep, '600']")
	u.awaits("dispatch status "+run, "is queued behind it")
	u.awaits("scontrol show job $(squeue -h -t running -o %i) | grep -c MailType=INVALID", "0")
	u.sees("dispatch cancel "+run, 0)
	u.mailed("Began", "Ended*CANCELLED")

	run = u.submit("sbatch: [--mail-type=END, --hold]\ncommand: [hostname]")
	u.sees("dispatch pause "+run, 0)
	u.mailed()

	u.submit("sbatch: [--mail-type=END]\nstages: [{name: a, command: [hostname]}, {name: b, needs: a, when: failure, command: [hostname]}]")
	u.mailed("Name=job-a Ended*COMPLETED")
}

func TestNotifyByURLAndMail(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, Strict: true})
	const notify = "notify: {url: '{{env.HOOK}}', mail: me@lab}\n"
	run := u.submit(notify+twoJobs, "--set", "notify.events=[restarted, succeeded]")
	u.mailed("to me@lab: *Name="+run+" restarted Began", "to me@lab: *Name=job Ended*COMPLETED")
	u.heard("restarted", "succeeded")

	run = u.submit(notify + "sweep: {i: [0, 1, 0]}\ncommand: exit {{i}}")
	u.mailed("Name=" + run + " failed: 1 failed, 2 succeeded Failed")
	u.heard("restarted", "succeeded", "failed")

	u.sees("dispatch doctor --job job.yaml", 0, "notify.url took a test message from node", "mails me@lab", "!s3cret")
	u.mailed("Name=dispatch doctor test Began")
	u.heard("restarted", "succeeded", "failed", "test")
	// Nothing listens at this port of the lab's own login node.
	u.sees("dispatch doctor --job --set notify.url=http://login:8766/s3cret", 0, "warning  notify", "cannot connect", "!s3cret")
	u.sees("grep -r s3cret .dispatch/runs", 1)
}

func TestTheLastJobDiesWithItsNode(t *testing.T) {
	u := onReal(t, cluster.Options{Nodes: 2, SlurmdTimeout: 10 * time.Second, KillWait: 30 * time.Second})
	run := u.submit(`
notify: {url: '{{env.HOOK}}', mail: me@lab}
resources: {nodes: 2}
recovery: {lease: 8s}
command: [srun, sleep, '600']`)
	u.awaits("scontrol show job", "MailType=FAIL")
	u.awaits("ls .dispatch/runs/*/units/*/attempt-1; squeue -s", "sleep")
	u.WaitForWatcher(run, "node2", 1)
	u.Crash("node1")
	u.Eventually("the server has heard", func() bool { return u.ReadFile("events") != "" })
	u.says(u.heard("failed")[0], "lost its batch node node1")
	u.mailed("Failed*NODE_FAIL")
	u.sees("dispatch wait", 75)
	u.heard("failed")
}
