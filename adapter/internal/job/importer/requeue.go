package importer

import (
	"slices"
	"strings"
)

// This file says when the job goes on in a further Slurm job, where the script had Slurm start it again.

const newJobID = "it has another SLURM_JOB_ID there, where a requeue kept it, so a program that names its saves' folder after that id must use DISPATCH_UNIT"

// lastRequeueOption returns "requeue" or "no-requeue", whichever sbatch obeyed, or "".
func (j *job) lastRequeueOption() string {
	for _, option := range slices.Backward(j.asked) {
		if strings.HasSuffix(option.Name, "requeue") {
			return option.Name
		}
	}
	return ""
}

// goOn lets the job continue in further Slurm jobs.
func (j *job) goOn(line int, what string) {
	if j.maxJobs == 0 {
		j.maxJobs = 20
		j.notes.add(line, lifted, "%s is now recovery.maxJobs: the work starts again in a new Slurm job after preemption or a lost node, and also at the time limit, with a signal shortly before it", what)
		j.notes.add(line, changed, "when the work goes on in a new Slurm job, %s", newJobID)
	}
}

// isWarningSignal reports whether a signal is one that a program can only have asked for in order to act on it, as Lightning
// does when it saves and requeues its job. TERM and INT stop any program.
func isWarningSignal(name string) bool { return !among("TERM INT QUIT KILL", name) }

// settleRequeue follows the body, whose traps and search for a checkpoint may have settled it already.
func (j *job) settleRequeue() {
	protected := !j.checkpoint.isEmpty()
	name, _, batchOnly, _ := j.requestedSignal()
	line := j.own["signal"].Line
	switch {
	case j.maxJobs > 0:
	case j.lastRequeueOption() == "no-requeue" && protected:
		j.maxJobs = 1
		j.notes.add(j.own["no-requeue"].Line, kept, "--no-requeue is now recovery.maxJobs: 1; remove that, and the work goes on after a time limit, preemption or a lost node")
	case j.lastRequeueOption() == "no-requeue":
	case protected:
		j.notes.add(0, changed, "with checkpoint, the work goes on in a new Slurm job after a time limit, preemption or a lost node, unless you set recovery.maxJobs: 1; %s", newJobID)
	case j.signal != nil && batchOnly && pattern(`(?m)^[^#\n]*\bscontrol +requeue`).MatchString(j.command.bash):
		j.goOn(line, "the requeue")
	case j.signal != nil && name != "" && !batchOnly && isWarningSignal(name):
		j.goOn(line, "the requeue that a program such as Lightning asks for on "+name)
		j.notes.add(line, warning, "if the program does not go on from its save by itself, it now starts from nothing after each time limit; "+
			"then write recovery.continueOn: [preempted, node-lost]")
	default:
		j.keepsRequeue = true
		j.notes.add(0, kept, "Slurm's default requeue is now recovery.continueOn: after preemption or a lost node the job starts again in a new Slurm job; %s", newJobID)
	}
}
