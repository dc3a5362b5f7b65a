package recovery

import (
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
)

func launchFails(nodeAndCause string) func(*Evidence) {
	return func(e *Evidence) {
		e.Remains.LastLines = []string{"srun: error: Task launch for StepId=7.1 failed on node " + nodeAndCause}
	}
}

// facts each add one thing to the evidence of a plain command that exited 0 on the nodes a, b and c.
var facts = map[string]func(*Evidence){
	"launcher":      func(e *Evidence) { e.Work.Command.Argv = []string{"launch", "train"} },
	"bash":          func(e *Evidence) { e.Work.Command.Bash = "srun train; touch done" },
	"exit 3":        func(e *Evidence) { e.Exit.Code = 3 },
	"exit 137":      func(e *Evidence) { e.Exit.Code = 137 },
	"hung":          func(e *Evidence) { e.Hung = true },
	"b lost":        func(e *Evidence) { e.Lost = append(e.Lost, "b") },
	"c lost":        func(e *Evidence) { e.Lost = append(e.Lost, "c") },
	"unkillable":    func(e *Evidence) { e.Remains.Unkillable = true },
	"kernel kill":   func(e *Evidence) { e.Remains.OutOfMemory = true },
	"srun says so":  func(e *Evidence) { e.Remains.LastLines = []string{"srun: error: a: task 0: Out Of Memory"} },
	"a unreached":   launchFails("a: Communication connection failure"),
	"b unreached":   launchFails("b: Socket timed out on send/recv operation"),
	"b refuses":     launchFails("b: Invalid job credential"),
	"no Slurm":      func(e *Evidence) { e.SlurmUnreachable = true },
	"got TERM":      func(e *Evidence) { e.GotTerm = true },
	"near limit":    func(e *Evidence) { e.OwnSignalDue = true },
	"no done file":  func(e *Evidence) { e.DoneFile = DoneFile{Name: "done"} },
	"old done":      func(e *Evidence) { e.DoneFile = DoneFile{Name: "done", Exists: true} },
	"fresh done":    func(e *Evidence) { e.DoneFile = DoneFile{Name: "done", Exists: true, Fresh: true} },
	"saw TERM":      func(e *Evidence) { e.Signal = Sighting{"SIGTERM", epoch.Add(-time.Minute)} },
	"saw old TERM":  func(e *Evidence) { e.Signal = Sighting{"SIGTERM", epoch.Add(-time.Hour)} },
	"saw USR2":      func(e *Evidence) { e.Signal = Sighting{"SIGUSR2", epoch} },
	"preempted":     func(e *Evidence) { e.JobEnding = Describe(record.Preempted, "7", epoch) },
	"cancelled":     func(e *Evidence) { e.JobEnding = Describe(record.Cancelled, "7", epoch) },
	"a written off": func(e *Evidence) { e.JobEnding = batchNodeLost("7", "a", epoch) },
	"other step failed": func(e *Evidence) {
		e.Exit = Exit{Code: 4, Failure: record.NewEnding(record.WorkerFailed, 4, "step serve failed"), Node: "c", NotFromTraining: true}
	},
	"steps succeeded": func(e *Evidence) { e.Exit.NotFromTraining = true },
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		facts  string
		result record.Reason // the launcher's, about rank 5 on b
		want   record.Reason
		says   string
		node   string
	}{
		{"", "", record.Succeeded, "exited 0", ""},
		{"exit 3", "", record.WorkerFailed, "the command failed with exit code 3", ""},
		{"launcher, exit 137", "", record.WorkerFailed, "the launcher was killed by SIGKILL", ""},
		{"launcher, exit 3", record.WorkerFailed, record.WorkerFailed, "rank 5", "b"},
		{"", record.WorkerFailed, record.WorkerFailed, "rank 5", "b"},
		{"exit 3", record.Succeeded, record.WorkerFailed, "the command", ""},
		{"exit 137, kernel kill", "", record.OutOfMemory, "ran out of memory", ""},
		{"exit 3, srun says so", "", record.OutOfMemory, "ran out of memory", ""},
		{"kernel kill", "", record.Succeeded, "", ""},

		{"exit 137, hung", "", record.Hung, "hangTimeout", ""},
		{"exit 137, hung, b lost", "", record.Hung, "", ""},
		{"exit 137, hung, unkillable", "", record.NodeLost, "node a cannot be killed", ""},
		{"b lost", "", record.NodeLost, "node b was silent", "b"},
		{"exit 3, b unreached", "", record.NodeLost, "srun could not reach node b", "b"},
		{"exit 3, a unreached", "", record.NodeLost, "srun could not reach node a", ""},
		{"exit 3, b refuses", "", record.WorkerFailed, "exit code 3", ""},
		{"b unreached", "", record.Succeeded, "", ""},
		{"b lost, no Slurm", "", record.NodeLost, "node b was silent", "b"},
		{"b lost, c lost, no Slurm", "", record.NodeLost, "batch node a was cut off", ""},
		{"b lost, c lost, a written off", "", record.NodeLost, "lost its batch node a", "a"},
		{"launcher, b lost", record.Succeeded, record.Succeeded, "", "b"},

		{"preempted", "", record.Preempted, "was preempted", ""},
		{"preempted, exit 3", "", record.Preempted, "", ""},
		{"preempted, old done", "", record.Preempted, "", ""},
		{"preempted, fresh done", "", record.Succeeded, "", ""},
		{"preempted, fresh done, bash, saw TERM", "", record.Preempted, "", ""},
		{"preempted, launcher", record.Succeeded, record.Succeeded, "", "b"},
		{"preempted, launcher, got TERM", record.Succeeded, record.Preempted, "", ""},
		{"preempted, launcher, exit 3", record.GPUFault, record.GPUFault, "", "b"},
		{"cancelled, launcher, exit 3", record.GPUFault, record.Cancelled, "", ""},
		{"no done file", "", record.Unfinished, "without writing done", ""},
		{"old done", "", record.Succeeded, "", ""},

		{"saw TERM", "", record.Interrupted, "was sent SIGTERM", ""},
		{"saw old TERM", "", record.Succeeded, "", ""},
		{"saw USR2", "", record.Succeeded, "", ""},
		{"saw USR2, near limit", "", record.TimeLimit, "", ""},
		{"launcher, saw TERM", record.Succeeded, record.Succeeded, "", "b"},
		{"launcher, exit 3", record.Interrupted, record.Interrupted, "", "b"},
		{"launcher, exit 3, near limit", record.Interrupted, record.TimeLimit, "", ""},

		{"other step failed", record.WorkerFailed, record.WorkerFailed, "step serve", "c"},
		{"other step failed", record.NodeLost, record.NodeLost, "rank 5", "b"},
		{"steps succeeded", record.Interrupted, record.Succeeded, "", ""},
	} {
		work := &plan.Work{Signal: launchfile.Signal{Name: "TERM"}}
		e := Evidence{Work: work, Now: epoch, SlurmJob: "7", BatchNode: "a", Nodes: []string{"a", "b", "c"}}
		for _, fact := range slices.DeleteFunc(strings.Split(c.facts, ", "), func(fact string) bool { return fact == "" }) {
			facts[fact](&e)
		}
		if c.result != "" {
			e.Result = &link.Result{Reason: c.result, Message: "rank 5 on b", Node: "b"}
		}
		got := Judge(e)
		if got.Ending.Reason != c.want || !strings.Contains(got.Ending.Message, c.says) || got.Node != c.node || !got.Ending.Time.Equal(epoch) {
			t.Errorf("%s, with the result %q: got %+v on %q; want %s on %q", c.facts, c.result, got.Ending, got.Node, c.want, c.node)
		}
	}
}
