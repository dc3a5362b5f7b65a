package signals

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/testdata/cluster"
)

// A role is how a job runs a tree.
type role string

const (
	command role = "command"
	step    role = "step"
	worker  role = "worker"
)

var roles = []role{command, step, worker}

// work returns the part of a job file that runs text in this role.
func (r role) work(text string) string {
	return fmt.Sprintf(map[role]string{
		command: "command: %s", step: "steps: [{name: work, command: %s}]", worker: "launch: {train: {command: %s}}",
	}[r], text)
}

// A tree is a way to start a program that takes a while to save on USR1.
type tree struct {
	name string
	// command is the job file's, and script the body of ./run.sh. In both, SAVER stands for the program.
	command, script string
	// after is what the script prints after the save. A role that prints something else is in except.
	after  string
	except map[role]string
	// warned says that a plain command's log names the script as going on.
	warned bool
	// only limits the roles.
	only []role
	// anyTracker says that a step saves even where Slurm signals the whole tree.
	anyTracker bool
}

const runScript = "[./run.sh]"

var trees = []tree{
	{name: "the program alone", command: "[SAVER]", anyTracker: true},
	{name: "timeout", command: "[timeout, 1h, SAVER]", anyTracker: true},
	{name: "nested wrappers", command: "[env, A=b, timeout, 1h, nice, timeout, 2h, SAVER]"},
	{name: "bash text", command: `"timeout 1h SAVER; echo next"`, anyTracker: true},
	{
		name: "a script with no trap", command: runScript, script: "SAVER; echo next",
		except: map[role]string{command: "next"}, warned: true, anyTracker: true,
	},
	{name: "a script that stops itself", command: runScript, script: "trap 'echo trapped; exit 75' USR1\nSAVER; echo next", after: "trapped"},
	{name: "an EXIT trap", command: runScript, script: "trap 'echo cleanup' EXIT\nSAVER; echo next", after: "next cleanup", warned: true},
	{
		name: "an EXIT trap in a script that stops itself", command: runScript,
		script: "trap 'echo cleanup' EXIT\ntrap 'exit 75' USR1\nSAVER; echo next", after: "cleanup",
	},
	{
		name: "an EXIT trap in bash text", command: `"trap 'echo cleanup' EXIT; SAVER; echo next"`,
		after: "cleanup", except: map[role]string{worker: "next cleanup"},
	},
	{
		name: "an EXIT trap above a background job", command: runScript,
		script: "trap 'echo cleanup' EXIT\nSAVER & wait", after: "cleanup", warned: true,
	},
	{name: "a pipe", command: `"SAVER | tee /dev/null | while read -r line; do echo \"$line\"; done; echo next"`},
	{name: "a background job of bash text", command: `"SAVER & wait; echo next"`},
	{
		name: "a script that passes the signal on", command: runScript,
		script: "trap 'kill -USR1 $!; wait; echo trapped; exit' USR1\nSAVER & wait", after: "trapped", only: []role{worker},
	},
	{
		name: "an EXIT trap above srun", command: runScript,
		script: "trap 'echo cleanup' EXIT\nsrun SAVER", after: "cleanup", warned: true, only: []role{command},
	},
}

// trial is one job of a tree.
type trial struct {
	tree
	role     role
	dir, run string
}

func submit(c *cluster.Cluster, tree tree, role role, dir string) trial {
	words := strings.Fields("standin --wait 1:never --save-on USR1 --save-every 0 --save-time 500ms")
	separator := " "
	if strings.HasPrefix(tree.command, "[") {
		separator = ", "
	}
	c.WriteFile(dir+"/run.sh", "#!/bin/bash\n"+strings.ReplaceAll(tree.script, "SAVER", strings.Join(words, " ")))
	c.WriteFile(dir+"/job.yaml", "resources: {time: 1h, mem: 1G}\nsignal: {name: USR1, grace: 56s}\nrecovery: {maxJobs: 1}\n"+
		role.work(strings.ReplaceAll(tree.command, "SAVER", strings.Join(words, separator))))
	run := strings.TrimSpace(c.Shell("cd " + dir + " && dispatch submit job.yaml").Stdout)
	return trial{tree, role, dir, run}
}

var printed = regexp.MustCompile(`(?m)^(?:(saved) checkpoint-1|rank 0 got (\d+ signals)|(next|cleanup|trapped))$`)

func (r trial) check(t *testing.T, log string) {
	var got []string
	for _, match := range printed.FindAllStringSubmatch(log, -1) {
		got = append(got, match[1]+match[2]+match[3])
	}
	after, differs := r.except[r.role]
	if !differs {
		after = r.after
	}
	if want := strings.TrimSpace("saved 1 signals " + after); strings.Join(got, " ") != want {
		t.Errorf("%s, as a %s: got %q, want %q:\n%s", r.name, r.role, got, want, log)
	}
	if warned := strings.Contains(log, "run.sh has no trap for SIGUSR1"); warned != (r.warned && r.role == command) {
		t.Errorf("%s, as a %s: warned is %v:\n%s", r.name, r.role, warned, log)
	}
}

// testTrees runs every tree in every role at once, up to the save before a time limit. Slurm's tracker matters
// only to steps, whose signal comes through Slurm.
func testTrees(t *testing.T, start cluster.Start, tracker string) {
	c := start(t, cluster.Options{Nodes: 3, Proctrack: tracker})
	var trials []trial
	for i, tree := range trees {
		for _, role := range roles {
			applies := tree.only == nil || slices.Contains(tree.only, role)
			if applies && (tracker == "cgroup" || role == step && tree.anyTracker) {
				trials = append(trials, submit(c, tree, role, fmt.Sprint(role, i)))
			}
		}
	}
	for _, trial := range trials {
		c.CutLimit(c.WaitForWorker(trial.dir+"/out", 0, 1).Job, time.Now().Add(60*time.Second))
	}
	c.AssertClean()
	for _, trial := range trials {
		trial.check(t, c.ReadFile(".dispatch/runs/"+trial.run+"/output.log"))
	}
}

func TestTreesOnFakeSlurm(t *testing.T) {
	t.Parallel()
	for _, tracker := range []string{"cgroup", "linuxproc", "pgid"} {
		t.Run(tracker, func(t *testing.T) {
			t.Parallel()
			testTrees(t, cluster.Fake, tracker)
		})
	}
}
