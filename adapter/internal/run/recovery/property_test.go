package recovery

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/link"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

// simulation plays a unit through random faults, as a supervisor and its standbys would. The program
// has a last step, and may have a bug that strikes at one step every time.
type simulation struct {
	t      *rapid.T
	policy plan.Recovery
	jobs   []record.Job
	now    time.Time
	saves  map[int64]time.Time
	bugAt  int64

	cancelled bool
	fruitless int // attempts in a row that published nothing
}

const lastStep = 12

func (s *simulation) job() *record.Job { return &s.jobs[len(s.jobs)-1] }

// attempt runs one, and returns Slurm's word on the job if the fault ends that too.
func (s *simulation) attempt() (word string) {
	if s.cancelled {
		s.t.Fatal("an attempt starts after a cancel")
	}
	earlier := Attempts(Settle(s.jobs))
	if slices.ContainsFunc(earlier, func(a record.Attempt) bool { return a.Ending == nil }) {
		s.t.Fatal("an attempt starts while another has not ended")
	}
	job := s.job()
	s.now = s.now.Add(time.Minute)
	attempt := record.Attempt{Start: s.now, Nodes: WorkNodes(s.policy, job)}
	if len(attempt.Nodes) != 2 || slices.ContainsFunc(BadNodes(record.Job{Attempts: job.Attempts}), func(n string) bool { return slices.Contains(attempt.Nodes, n) }) {
		s.t.Fatalf("an attempt starts on %v", attempt.Nodes)
	}
	avoid, avoided := Fallback(s.policy, earlier)
	attempt.Avoided = avoided
	step := int64(0)
	for saved, at := range s.saves {
		if c := (link.Checkpoint{Path: fmt.Sprint(saved), Step: saved, Time: at}); saved > step && !slices.Contains(avoid, c) {
			step, attempt.Progress.ResumedFrom = saved, &c
		}
	}

	fault := rapid.SampledFrom([]record.Reason{
		record.WorkerFailed, record.WorkerFailed, record.Hung, record.NodeLost, record.GPUFault, record.TimeLimit, record.Preempted,
		record.Interrupted, record.Unfinished, record.SupervisorLost, record.Cancelled,
	}).Draw(s.t, "fault")
	for range rapid.IntRange(0, 5).Draw(s.t, "steps") {
		if step+1 == s.bugAt {
			fault = record.WorkerFailed
			break
		}
		if step++; s.policy.Checkpoints {
			s.saves[step] = s.now.Add(time.Second)
			attempt.Progress.Published = append(attempt.Progress.Published, link.Checkpoint{Path: fmt.Sprint(step), Step: step, Time: s.saves[step]})
		}
		if step == lastStep {
			fault = record.Succeeded
			break
		}
	}
	if len(attempt.Progress.Published) > 0 {
		s.fruitless = 0
	} else if fault != record.Preempted {
		s.fruitless++
	}
	attempt.Ending = &record.Ending{Reason: fault, ExitCode: new(1), Time: s.now.Add(2 * time.Second)}
	switch fault {
	case record.NodeLost, record.GPUFault:
		attempt.Ending.BadNodes = attempt.Nodes[1:]
	case record.SupervisorLost:
		attempt.Ending, word = nil, rapid.SampledFrom([]string{"FAILED", "NODE_FAIL", "CANCELLED", "FORGOTTEN"}).Draw(s.t, "word")
	case record.TimeLimit, record.Preempted, record.Cancelled:
		job.Ending, s.cancelled = attempt.Ending, fault == record.Cancelled
	}
	job.Attempts = append(job.Attempts, attempt)
	return word
}

// play returns the last decision.
func (s *simulation) play() Decision {
	var before *record.Ending
	for {
		s.jobs = append(s.jobs, record.Job{Worked: true, Before: before, Nodes: []string{"a", "b", "c", "d"}[:2+s.policy.SpareNodes]})
		word := ""
		for word == "" {
			if len(Attempts(s.jobs)) > 2000 {
				s.t.Fatal("the history does not end")
			}
			if word = s.attempt(); word != "" {
				break
			}
			switch decision := Decide(s.policy, s.jobs); decision.Action {
			case Stop:
				return decision
			case NextJob:
				s.job().Ending = &decision.Cause
				word = rapid.SampledFrom([]string{"FAILED", "PREEMPTED", "FORGOTTEN", "CANCELLED"}).Draw(s.t, "word")
			case Restart:
				if s.job().Ending != nil {
					s.t.Fatal("an attempt starts in a job that is ending")
				}
			}
		}
		// The standby's turn.
		s.cancelled = s.cancelled || word == "CANCELLED"
		before = Conclude(s.job(), &slurm.Job{State: word})
		concluded := slices.Clone(s.jobs)
		concluded[len(concluded)-1].Ending = before
		switch decision := Decide(s.policy, concluded); decision.Action {
		case Stop:
			return decision
		case Restart:
			s.t.Fatal("a restart in a job that has ended")
		}
	}
}

func TestRandomFaultHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{t: t, now: epoch, saves: map[int64]time.Time{}, bugAt: rapid.Int64Range(0, 2*lastStep).Draw(t, "bugAt"), policy: plan.Recovery{
			Retries: rapid.IntRange(0, 6).Draw(t, "retries"), MaxJobs: rapid.IntRange(1, 8).Draw(t, "maxJobs"),
			SpareNodes: rapid.IntRange(0, 2).Draw(t, "spares"), Checkpoints: rapid.Bool().Draw(t, "checkpoints"),
		}}
		last := s.play()
		if len(s.jobs) > s.policy.MaxJobs {
			t.Fatalf("%d jobs ran", len(s.jobs))
		}
		if s.cancelled != (last.Cause.Reason == record.Cancelled) {
			t.Fatalf("cancelled is %v, and the unit ends as %s", s.cancelled, last.Cause.Reason)
		}
		if s.policy.Checkpoints && s.fruitless > s.policy.Retries+1 {
			t.Fatalf("%d attempts in a row saved nothing", s.fruitless)
		}
		for _, job := range s.jobs {
			if !s.policy.Checkpoints && len(job.Attempts) > 1+s.policy.Retries {
				t.Fatalf("one job had %d attempts", len(job.Attempts))
			}
		}
	})
}
