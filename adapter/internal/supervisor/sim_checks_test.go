package supervisor

import (
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
)

// checkStart is called when an attempt's workers are about to start.
func (s *sim) checkStart(t *simTask) {
	for _, other := range s.attempts {
		if other.alive {
			s.violate("two attempts are alive: %d and %d", other.Number, t.Number)
		}
	}
	s.checkSteering(t)
	if s.cancelled.IsZero() {
		return
	}
	// Only the job that was running may start anything, and only until the news can have reached it.
	if t.j.Start.After(s.cancelled) && !s.cancelWasForgotten() && !s.cancelCameAsTheJobLeft() {
		s.violate("job %s started attempt %d after the cancel", t.j.ID, t.Number)
	}
	if !t.j.termed.IsZero() && time.Since(t.j.termed) > 3*time.Second {
		s.violate("job %s started attempt %d long after TERM", t.j.ID, t.Number)
	}
}

// cancelWasForgotten is the gap that docs/recovery.md describes: the supervisor had recorded another ending and never
// heard of the scancel, and without accounting Slurm has forgotten it.
func (s *sim) cancelWasForgotten() bool {
	return !s.store.marked && slices.ContainsFunc(s.jobs, func(j *simJob) bool {
		recorded := s.store.records[j.turn]
		cancelled := j.finalState == "CANCELLED" || j.Restarts > 0 && j.State == "CANCELLED"
		return cancelled && j.report(s.accounting) == nil &&
			recorded != nil && recorded.Ending != nil && recorded.Ending.Reason != record.Cancelled
	})
}

// cancelCameAsTheJobLeft is another such gap: a job that had lost a node had let its standby start and exited, and Slurm
// had yet to hear of the exit. A requeue hides a scancel behind it, so that gap begins with the job's last question.
func (s *sim) cancelCameAsTheJobLeft() bool {
	return !s.store.marked && slices.ContainsFunc(s.jobs, func(j *simJob) bool {
		missed := j.finalState == "CANCELLED" && j.exitedAt.Before(s.cancelled) ||
			j.finalState == "REVOKED" && j.exitedAt.Before(s.cancelled.Add(5*time.Second))
		return missed && len(j.deadNodes) > 0 && !j.exitedAt.IsZero()
	})
}

// checkOutcome is called when the history has ended.
func (s *sim) checkOutcome() {
	jobs := slices.DeleteFunc(s.store.jobs(), func(job record.Job) bool { return job.Version == 0 })
	if len(jobs) == 0 {
		return
	}
	// status concludes a job that had no successor to do it.
	last := &jobs[len(jobs)-1]
	if last.Final == nil {
		last.Ending = recovery.Conclude(last, s.job(last.SlurmJob).report(true))
	}
	jobs = recovery.Settle(jobs)
	s.checkBudgets(jobs)
	s.checkSizes(jobs)
	s.checkContinueOn(jobs)
	for _, job := range jobs {
		for _, attempt := range job.Attempts {
			s.checkReason(s.start(job), attempt)
		}
	}
	s.checkFinal(jobs)
	s.checkNews(jobs)
	s.checkEvaluations(jobs)
}

func (s *sim) checkBudgets(jobs []record.Job) {
	policy, worked := s.work.Recovery, 0
	for _, j := range s.jobs {
		// One that has lost the disk before any attempt cannot be counted by the next, and has run nothing.
		unrecorded := j.task == nil && !j.disklessUntil.IsZero()
		if j.worked && !unrecorded && (!policy.PreemptionsAreFree || !slices.Contains(j.causes, record.Preempted)) {
			worked++
		}
	}
	if worked > policy.MaxJobs {
		s.violate("%d jobs worked, and maxJobs is %d", worked, policy.MaxJobs)
	}
	// An attempt whose record died with its node, or came so late that its number was used again, cannot be counted by
	// the next job.
	recorded := func(t *simTask) bool {
		later := s.attempts[slices.Index(s.attempts, t)+1:]
		return !slices.ContainsFunc(later, func(next *simTask) bool { return next.Number == t.Number }) && slices.ContainsFunc(jobs, func(job record.Job) bool {
			return job.SlurmJob == t.j.ID && slices.ContainsFunc(job.Attempts, func(a record.Attempt) bool { return a.Number == t.Number && !a.Restarted && !wasJudgedHung(a) })
		})
	}
	tries := 0
	for i, t := range s.attempts {
		if !policy.Checkpoints && i > 0 && t.j != s.attempts[i-1].j {
			tries = 0
		}
		if recorded(t) && (!policy.Checkpoints || !slices.Contains(t.j.causes, record.Preempted)) {
			tries++
		}
		if tries > policy.Retries+1+s.nodesLeft(jobs) {
			s.violate("attempt %d is try %d with nothing to show, and retries is %d", t.Number, tries, policy.Retries)
		}
		if policy.Checkpoints && len(t.progress.Published) > 0 {
			tries = 0
		}
	}
}

// checkContinueOn makes sure that work followed a Slurm job only for a reason that is listed.
func (s *sim) checkContinueOn(jobs []record.Job) {
	allowed := s.work.Recovery.ContinueOn
	listed := func(ending *record.Ending) bool {
		return ending != nil && slices.Contains(allowed, string(ending.Reason))
	}
	for i, job := range jobs {
		if len(allowed) == 0 || len(job.Attempts) == 0 || len(recovery.Attempts(jobs[i+1:])) == 0 {
			continue
		}
		if !listed(job.Ending) && !listed(job.Attempts[len(job.Attempts)-1].Ending) {
			s.violate("the work went on after job %s (%+v), and continueOn is %v", job.SlurmJob, job.Ending, allowed)
		}
	}
}

// nodesLeft counts the moves off a node on which the program kept failing. Each allows one more try.
func (s *sim) nodesLeft(jobs []record.Job) int {
	return len(slices.DeleteFunc(recovery.Attempts(jobs), func(a record.Attempt) bool { return a.GivenUpNode == "" }))
}

// checkReason holds an attempt's recorded reason to what the model did to it, or to its job.
func (s *sim) checkReason(j *simJob, attempt record.Attempt) {
	truths := slices.Clone(j.causes)
	if i := slices.IndexFunc(s.attempts, func(t *simTask) bool { return t.j == j && t.Number == attempt.Number }); i >= 0 {
		t := s.attempts[i]
		truths = append(truths, t.causes...)
		if t.finished {
			truths = append(truths, record.Succeeded)
		}
	}
	if attempt.Ending == nil {
		s.violate("attempt %d has no reason", attempt.Number)
		return
	}
	ending := *attempt.Ending
	switch ending.Reason {
	case record.TimeLimit:
		if !ending.Time.Before(j.Start.Add(s.timeLimit - s.work.Signal.Grace - 3*time.Second)) {
			return
		}
	case record.Cancelled:
		if !s.cancelled.IsZero() {
			return
		}
	case record.Paused:
		if !s.steering.paused.IsZero() {
			return
		}
	case record.NodeLost:
		// A node that has reached neither Slurm nor the disk must take itself for lost.
		if !j.offlineUntil.IsZero() || !s.cluster.downUntil.IsZero() && strings.Contains(ending.Message, "cut off") {
			return
		}
	case record.Unknown:
		if !s.accounting && len(j.causes) > 0 {
			return
		}
	case record.SupervisorLost:
		// Its last record never reached the disk.
		if s.store.records[j.turn].Phase != "ended" {
			return
		}
	}
	if !slices.Contains(truths, ending.Reason) {
		s.violate("attempt %d is recorded as %s (%s), and what happened was %v", attempt.Number, ending.Reason, ending.Message, truths)
	}
}

// checkFinal makes sure that the unit has not ended without cause.
func (s *sim) checkFinal(jobs []record.Job) {
	last := jobs[len(jobs)-1]
	j, final := s.start(last), last.Final
	switch {
	case final == nil:
		gaveUp := !last.Worked || recovery.Decide(s.work.Recovery, jobs).Action == recovery.Stop
		if j.exited && last.Phase == "ended" && !gaveUp && s.cancelled.IsZero() && !s.standbyFailed(j) {
			s.violate("job %s left the unit to a next job, and none came", j.ID)
		}
	case final.Reason == record.Succeeded && !slices.ContainsFunc(s.attempts, func(t *simTask) bool { return t.finished }):
		s.violate("the unit succeeded, and its work is not finished")
	case final.Reason == record.Cancelled && s.cancelled.IsZero():
		s.violate("the unit is cancelled, and nobody cancelled it: %s", final.Message)
	case final.Reason == record.Paused && s.steering.paused.IsZero():
		s.violate("the unit is paused, and nobody paused it")
	case final.Reason == record.SetupFailed:
		s.violate("setup is blamed, and it never fails by itself: %s", final.Message)
	case len(s.faults) == 0 && s.timeLimit == time.Hour && final.Reason != record.Succeeded:
		s.violate("nothing went wrong, and the unit ended as %s", final.Reason)
	}
}

// standbyFailed reports that the job's standby could not be queued, or met a fault before it had a record.
func (s *sim) standbyFailed(j *simJob) bool {
	if claimed := s.store.records[j.turn.Next()]; claimed != nil && claimed.Version == 0 {
		return slices.ContainsFunc(s.jobs, func(next *simJob) bool { return next != j && len(next.causes) > 0 })
	}
	// A standby may have been replaced.
	standbys := slices.DeleteFunc(slices.Clone(s.jobs), func(next *simJob) bool { return next.turn != j.turn.Next() })
	if len(standbys) == 0 {
		standby := s.store.records[j.turn].Standby
		return standby != nil && standby.Error != ""
	}
	return slices.ContainsFunc(standbys, func(next *simJob) bool { return len(next.causes) > 0 })
}
