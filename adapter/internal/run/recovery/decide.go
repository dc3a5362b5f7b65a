// Package recovery decides what follows when an attempt or a Slurm job ends. It is pure: processes,
// clocks and Slurm stay with its callers.
package recovery

import (
	"fmt"
	"slices"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/terminal"
)

// Action is what to do next.
type Action int

// The actions.
const (
	Stop    Action = iota
	Restart        // a new attempt in the same allocation
	NextJob
)

// Decision is an action with its grounds.
type Decision struct {
	Action Action
	// Why completes a sentence that starts with the cause. It is empty where the cause says it all.
	Why string
	// Cause is the ending that the decision answers.
	Cause record.Ending
	// Delay is how long to wait before a Restart.
	Delay time.Duration
	// Hold has the allocation wait for dispatch restart. The caller records that in the last attempt, and asks again.
	Hold bool
	// GiveUpNode is a node that later attempts must not use, or "". The caller records it in the last attempt.
	GiveUpNode string
}

// Final returns the unit's outcome after a Stop.
func (d Decision) Final() *record.Ending {
	final := d.Cause
	if d.Why != "" {
		final.Message += "; " + d.Why
	}
	return &final
}

// Preemptions spend no budget, so these bound them.
const (
	mostPreemptionsWithoutProgress = 100
	mostJobs                       = 1000
)

// Decide says what follows the last of jobs, which are a unit's Slurm jobs in one round. That job has
// an Ending, or its last attempt has one.
func Decide(policy plan.Recovery, jobs []record.Job) Decision {
	jobs = Settle(jobs)
	s := situation{policy: policy, jobs: jobs, job: &jobs[len(jobs)-1], cause: causeOf(&jobs[len(jobs)-1])}
	over := s.job.Ending
	if over != nil && s.cause.Reason != record.Succeeded && slices.Contains([]record.Reason{record.Cancelled, record.Unknown, record.Paused}, over.Reason) {
		return Decision{Action: Stop, Cause: *over}
	}
	if decision, steered := s.afterRestart(); steered {
		return decision
	}
	switch s.cause.Reason {
	case record.WorkerFailed, record.Hung:
		if isJudgedHang(&s.cause) {
			return s.afterJudgedHang()
		}
		return s.afterCrash()
	case record.BadConfig:
		return s.afterBadConfig()
	case record.Diverged:
		return s.afterDivergence()
	case record.Interrupted:
		return s.afterOutsideFault(true)
	case record.NodeLost, record.GPUFault:
		return s.afterOutsideFault(len(s.cause.BadNodes) > 0)
	case record.TimeLimit, record.Unfinished, record.SupervisorLost:
		return s.afterOutsideFault(false)
	case record.Preempted:
		if _, preemptions := withoutProgress(jobs); policy.Checkpoints && preemptions >= mostPreemptionsWithoutProgress {
			return s.stop("gave up after %d preemptions with no new checkpoint", preemptions)
		}
		return s.nextJob()
	case record.SetupFailed:
		// Setup that passed in the job before may have failed for this job's nodes.
		if setupPassedLastTime(jobs[:len(jobs)-1]) && policy.OutageWait > 0 {
			return s.afterOutsideFault(false)
		}
	}
	return s.stop("")
}

// setupPassedLastTime looks back past the jobs that ended in their setup for another cause.
func setupPassedLastTime(jobs []record.Job) bool {
	for _, job := range slices.Backward(jobs) {
		if len(job.Attempts) > 0 || job.Ending != nil && job.Ending.Reason == record.SetupFailed {
			return len(job.Attempts) > 0
		}
	}
	return false
}

// situation is what Decide goes by. job is the last of jobs.
type situation struct {
	policy plan.Recovery
	jobs   []record.Job
	job    *record.Job
	cause  record.Ending
}

func (s situation) stop(format string, args ...any) Decision {
	return Decision{Action: Stop, Why: fmt.Sprintf(format, args...), Cause: s.cause}
}

func (s situation) giveUp() Decision {
	if s.policy.Checkpoints {
		return s.stop("gave up after %s with no new checkpoint (recovery.retries)", terminal.Count(s.restartsSpent(), "restart"))
	}
	return s.stop("gave up after %s (recovery.retries)", terminal.Count(s.restartsSpent(), "restart"))
}

func (s situation) restart() Decision {
	return Decision{Action: Restart, Why: "restarting in the same allocation", Cause: s.cause}
}

func (s situation) nextJob() Decision {
	switch {
	case jobsCounted(s.policy, s.jobs) >= s.policy.MaxJobs:
		return s.stop("no further Slurm job, since recovery.maxJobs is %d", s.policy.MaxJobs)
	case !s.continuesOn(s.cause.Reason) && !s.continuesOn(s.jobReason()):
		return s.stop("no further Slurm job, since recovery.continueOn does not have %s", s.jobReason())
	case s.policy.PreemptionsAreFree && JobsUsed(s.jobs) >= mostJobs:
		return s.stop("no further Slurm job after %d; set recovery.maxJobs to allow more", mostJobs)
	}
	return Decision{Action: NextJob, Why: "going on in the next Slurm job", Cause: s.cause}
}

func (s situation) continuesOn(reason record.Reason) bool {
	return len(s.policy.ContinueOn) == 0 || slices.Contains(s.policy.ContinueOn, string(reason))
}

// jobReason is why the allocation is given up. A crash would be retried in it, were it not for its time limit.
func (s situation) jobReason() record.Reason {
	if s.job.Ending != nil {
		return s.job.Ending.Reason
	}
	return s.cause.Reason
}

// restartsSpent is what counts against recovery.retries.
func (s situation) restartsSpent() int {
	if s.policy.Checkpoints {
		tries, _ := withoutProgress(s.jobs)
		return tries - 1
	}
	return len(charged(s.job.Attempts)) - 1 + movedRestarts(s.jobs)
}

// canRestart reports whether another attempt fits into this allocation, without the node named.
func (s situation) canRestart(without string) bool {
	job := *s.job
	job.DeadSpares = append(slices.Clip(job.DeadSpares), without)
	// A start may need the memory that has been given back, and the next job has all of it again.
	betterInNextJob := job.Shrunk && s.nextJob().Action == NextJob && (job.Standby == nil || job.Standby.Error == "")
	return job.Ending == nil && WorkNodes(s.policy, &job) != nil && !betterInNextJob
}

// afterOutsideFault follows an ending that is not the program's doing. nodesAreFit says that a restart could help.
func (s situation) afterOutsideFault(nodesAreFit bool) Decision {
	hasRestarts := s.restartsSpent() < s.policy.Retries
	switch {
	case !hasRestarts && s.policy.Checkpoints:
		return s.giveUp()
	case hasRestarts && nodesAreFit && s.canRestart(""):
		return s.restart()
	}
	return s.nextJob()
}

// afterCrash follows a failure or a hang of the program.
func (s situation) afterCrash() Decision {
	policy, attempts, code := s.policy, Attempts(s.jobs), s.cause.ExitCode
	if s.cause.Reason == record.WorkerFailed && code != nil && slices.Contains(policy.FatalExitCodes, *code) {
		return s.stop("exit code %d is in recovery.fatalExitCodes", *code)
	}
	if policy.Retries == 0 {
		return s.stop("")
	}
	if same := sameFailures(attempts); same > max(policy.Retries, 3)+1 {
		return s.stop("gave up after the same failure just after each of %d starts (recovery.retries)", same)
	}
	restartsLeft, bad := policy.Retries-s.restartsSpent(), nodeToGiveUp(s.jobs)
	// A spare takes a suspect's place at once. Another Slurm job costs a wait in the queue, so it is the last resort.
	hasSpare := bad != "" && s.canRestart(bad)
	switch {
	case hasSpare && (restartsLeft > 0 || policy.Checkpoints):
		return withoutNode(bad, s.restart())
	case restartsLeft <= 0 && bad != "" && policy.Checkpoints && s.nextJob().Action == NextJob:
		return withoutNode(bad, s.nextJob())
	case restartsLeft <= 0:
		return s.giveUp()
	case !s.canRestart(""):
		return s.nextJob()
	}
	decision := s.restart()
	if decision.Delay = restartDelay(policy, attempts, restartsLeft); decision.Delay >= time.Second {
		decision.Why += fmt.Sprintf(" in %s, in case the cause passes (recovery.outageWait)", decision.Delay.Round(time.Second))
	}
	return decision
}

func withoutNode(node string, decision Decision) Decision {
	decision.GiveUpNode = node
	decision.Why += ", without " + node + ", where alone the program keeps failing"
	return decision
}

// movedRestarts counts the attempts of the shrunk jobs just before the last, which a crash moved on.
func movedRestarts(jobs []record.Job) int {
	moved := 0
	for _, job := range slices.Backward(jobs[:len(jobs)-1]) {
		if !job.Worked {
			continue
		}
		if !job.Shrunk || job.Ending == nil || job.Ending.Reason != record.WorkerFailed && job.Ending.Reason != record.Hung {
			break
		}
		moved += len(charged(job.Attempts))
	}
	return moved
}

// causeOf returns the ending of the job's last attempt, or the job's own if it had none, or ended between two.
func causeOf(job *record.Job) record.Ending {
	if n := len(job.Attempts); n > 0 && (job.Ending == nil || !job.Attempts[n-1].Restarted) {
		return *job.Attempts[n-1].Ending
	}
	return *job.Ending
}

// NeedsStandby reports whether another job could follow the last of jobs, which has just begun to work.
func NeedsStandby(policy plan.Recovery, jobs []record.Job) bool {
	return policy.PreemptionsAreFree && JobsUsed(jobs) < mostJobs || JobsUsed(jobs) < policy.MaxJobs
}

// jobsCounted counts the settled jobs that count against recovery.maxJobs.
func jobsCounted(policy plan.Recovery, jobs []record.Job) int {
	return JobsUsed(slices.DeleteFunc(slices.Clone(jobs), func(job record.Job) bool {
		return policy.PreemptionsAreFree && isPreempted(job.Ending)
	})) - shortfall(policy, jobs)
}

func isPreempted(ending *record.Ending) bool {
	return ending != nil && ending.Reason == record.Preempted
}

// JobsUsed counts the jobs that took the work over.
func JobsUsed(jobs []record.Job) int {
	used := 0
	for _, job := range jobs {
		if job.Worked {
			used++
		}
	}
	return used
}

// BadNodes lists the nodes that were lost, had a faulty GPU or were given up in the given jobs.
func BadNodes(jobs ...record.Job) []string {
	var nodes []string
	for _, job := range jobs {
		if job.GivenUpBefore != "" {
			nodes = append(nodes, job.GivenUpBefore)
		}
		endings := []*record.Ending{job.Before, job.Ending}
		for _, attempt := range job.Attempts {
			endings = append(endings, attempt.Ending)
			if attempt.GivenUpNode != "" {
				nodes = append(nodes, attempt.GivenUpNode)
			}
		}
		for _, ending := range endings {
			if ending != nil {
				nodes = append(nodes, ending.BadNodes...)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// WorkNodes returns the nodes for the job's next attempt, or nil if too few good ones are left. A batch
// node with a faulty GPU is left out of the work, and goes on supervising.
func WorkNodes(policy plan.Recovery, job *record.Job) []string {
	good := GoodNodes(job)
	needed := max(len(job.Nodes)-policy.Dispensable(len(job.Nodes)), 1)
	if len(good) < needed {
		return nil
	} else if policy.MinNodes > 0 {
		return good
	}
	return good[:needed]
}

// GoodNodes returns those of the job's nodes that have not failed it.
func GoodNodes(job *record.Job) []string {
	bad := append(BadNodes(record.Job{Attempts: job.Attempts}), job.DeadSpares...)
	return slices.DeleteFunc(slices.Clone(job.Nodes), func(node string) bool { return slices.Contains(bad, node) })
}
