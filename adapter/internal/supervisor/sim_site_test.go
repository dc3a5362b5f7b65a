package supervisor

// This file adds requeues and failed Prologs to the model. Each start of a requeued job is a simJob of its own.

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
)

// simRequeue is what Slurm keeps of a job from one start to the next.
type simRequeue struct {
	ticket      record.Turn
	requeueable bool
	// former is the start before this one, or nil.
	former *simJob
}

var siteFaults = []fault{
	bySlurm("an administrator requeues the job", func(j *simJob) { j.requeueable = true; j.requeue(record.Preempted) }),
	{"a requeue, and scancel", func(j *simJob, length time.Duration) {
		s := j.s
		if !time.Now().Before(s.cluster.downUntil) {
			j.requeueable = true
			j.requeue(record.Preempted)
			s.byController(length/4, func() {
				if again := s.job(j.ID); !again.Ended() && !again.Completing() {
					s.cancel()
					again.terminate("CANCELLED", "", record.Cancelled)
				}
			})
		}
	}},
	{"a limit on submitted jobs", func(j *simJob, _ time.Duration) { extend(&j.s.cluster.refusesUntil, 24*time.Hour) }},
	{"a Prolog will fail", func(j *simJob, _ time.Duration) { j.s.cluster.prologFailures++ }},
}

// requeue ends a job that is running, and queues its next start.
func (j *simJob) requeue(cause record.Reason) {
	s := j.s
	again := &simJob{s: s, turn: j.ticket, behind: j, change: j.change, dead: make(chan struct{})}
	again.ID, again.State, again.Restarts = j.ID, "PENDING", j.Restarts+1
	again.simRequeue = simRequeue{ticket: j.ticket, requeueable: j.requeueable, former: j}
	for _, other := range s.jobs {
		if other.behind == j {
			other.behind = again
		}
	}
	s.jobs = append(s.jobs, again)
	s.note("job %s is requeued", j.ID)
	// Whatever ends it, the record may name the requeue.
	j.causes = append(j.causes, record.Preempted)
	j.terminate("REVOKED", "", cause)
	s.schedule()
}

// requeuedBySlurm requeues a job that is about to be ended, if Slurm would.
func (j *simJob) requeuedBySlurm(state string, cause record.Reason) bool {
	// Half of the sites cancel what they preempt.
	due := j.requeueable && (state == "NODE_FAIL" || state == "PREEMPTED" && j.s.seed%2 == 0)
	if due {
		j.requeue(cause)
	}
	return due
}

// meetProlog has Slurm cancel a job that has just started, if a Prolog is to fail on one of its other nodes.
func (j *simJob) meetProlog() {
	s := j.s
	if s.cluster.prologFailures == 0 || len(j.nodes) < 2 {
		return
	}
	s.cluster.prologFailures--
	s.byController(s.upTo(time.Second, "prolog"), func() {
		if j.Running() && j.task == nil && !j.requeueable {
			s.note("the Prolog of job %s fails", j.ID)
			j.FailedProlog = &slurm.PrologFailure{Node: j.nodes[1], Time: time.Now()}
			j.terminate("CANCELLED", "", record.NodeLost)
		}
	})
}

// cleared reports that the job has ended, and is no longer COMPLETING from an earlier start either.
func (j *simJob) cleared() bool { return j.Ended() && (j.former == nil || j.former.cleared()) }

// start returns the start of a Slurm job that wrote a record.
func (s *sim) start(job record.Job) *simJob {
	return s.jobs[slices.IndexFunc(s.jobs, func(j *simJob) bool { return j.ID == job.SlurmJob && j.Restarts == job.Restarts })]
}

func (simSlurm) CancelBackup(context.Context) {}

func (m simSlurm) AllowRequeue(_ context.Context, allowed bool) (refusal error) {
	err := m.request("update", func() {
		if j := m.s.job(m.ID); j.Running() || j.Pending() {
			j.requeueable = allowed
		} else {
			refusal = errors.New("the job has already finished")
		}
	})
	return errors.Join(err, refusal)
}

// Requeue takes a step on what Slurm said a moment before, as the real one does.
func (m simSlurm) Requeue(ctx context.Context, order requeueOrder) error {
	for range 4 {
		report, err := m.Job(ctx, m.ID)
		if err != nil {
			return err
		}
		step := recovery.NextRequeueStep(m.Restarts, report)
		switch {
		case step == recovery.RequeueDone, step == recovery.RequeueRunning && order.onlyIfEnding:
			return nil
		case step == recovery.RequeueCancelled:
			return errCancelled
		case step == recovery.RequeueTooLate, step == recovery.RequeueIfPreempted && !m.s.accounting:
			return errors.New("it has ended already")
		}
		cancelled := false
		err = m.request("requeue", func() {
			j := m.s.job(m.ID)
			cancelled = step == recovery.RequeueIfPreempted && j.finalState == "CANCELLED"
			if !cancelled && j.requeueable && (j.Running() || j.Completing() && step != recovery.RequeueRunning) {
				j.requeue(record.Preempted)
			}
		})
		if err != nil {
			return err
		} else if cancelled {
			return errCancelled
		}
	}
	return errors.New("scontrol requeue has had no effect")
}

func TestAUnitWithoutAStandbyGoesOn(t *testing.T) {
	for _, name := range []string{"preemption", "the batch node loses power", "the time limit is moved"} {
		for seed := range 2 {
			refuses := func(s *sim) {
				s.seed, s.accounting, s.graceTime, s.needed, s.work.Recovery.MaxJobs = seed, true, 0, 10*time.Minute, 3
				s.work.Recovery.SpareNodes, s.work.Recovery.MinNodes, s.cluster.refusesUntil = 0, 0, time.Now().Add(time.Hour)
			}
			s := scripted(t, refuses, at(20, name, 0))
			if jobs := s.store.jobs(); len(jobs) != 2 || jobs[1].SlurmJob != "1" || jobs[1].Final.Reason != record.Succeeded {
				t.Errorf("%s:\n%s", name, s.story())
			}
		}
	}
}

func TestARequeuedJobReplacesItsStandby(t *testing.T) {
	s := scripted(t, func(s *sim) { s.work.Recovery.MaxJobs = 3 }, at(20, "an administrator requeues the job", 0))
	jobs := s.store.jobs()
	if len(jobs) != 2 || !strings.Contains(jobs[1].Before.Message, "requeued") || jobs[1].Standby.Job == jobs[0].Standby.Job {
		t.Error(s.story())
	}
	if old := s.job(jobs[0].Standby.Job); old.State != "CANCELLED" || !old.Start.IsZero() {
		t.Errorf("the first standby was left:\n%s", s.story())
	}
}
