package supervisor

// This file adds dispatch update, restart and pause to the model.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
)

// simSteering is what the user has asked for.
type simSteering struct {
	// change counts the changes, and lastRigid is the latest that a queued job cannot be given.
	change, lastRigid int
	paused            time.Time
	restarts          int
}

var steeringFaults = []fault{
	{"dispatch update", func(j *simJob, _ time.Duration) { j.s.steering.change++; j.nudge() }},
	{"dispatch update, with other nodes", func(j *simJob, _ time.Duration) {
		j.s.steering.change++
		j.s.steering.lastRigid = j.s.steering.change
		j.nudge()
	}},
	{"dispatch restart", func(j *simJob, _ time.Duration) { j.askForRestart() }},
	{"dispatch restart, with broken code", func(j *simJob, length time.Duration) {
		j.s.steering.change++
		extend(&j.s.outageUntil, length)
		j.askForRestart()
	}},
	{"dispatch pause", func(j *simJob, _ time.Duration) {
		if j.s.steering.paused.IsZero() {
			j.s.steering.paused = time.Now()
		}
		j.causes = append(j.causes, record.Paused)
		j.nudge()
	}},
}

func (j *simJob) nudge() {
	if j.reachable() && !time.Now().Before(j.s.cluster.downUntil) {
		j.signal(syscall.SIGCONT)
	}
}

func (j *simJob) askForRestart() {
	s := j.s
	s.steering.restarts++
	s.store.requests[j.turn] = append(s.store.requests[j.turn], record.Request{Kind: record.Restart, ID: fmt.Sprint(s.steering.restarts)})
	j.causes = append(j.causes, record.Restarted)
	j.nudge()
}

// outdated is what a job that starts finds out.
func (j *simJob) outdated() string {
	if j.change < j.s.steering.lastRigid {
		return "its nodes have changed"
	}
	return ""
}

func (d simDisk) Policy() (policy plan.Recovery, err error) {
	d.access("policy", func() { policy = d.s.work.Recovery })
	return policy, nil
}

func (d simDisk) Settings(_ context.Context, have int) (changed *settings, err error) {
	d.access("settings", func() {
		if d.s.steering.change > have {
			changed = &settings{run: &record.Run{}, work: &d.s.work}
		}
	})
	return changed, nil
}

func (simNodes) EndServices(context.Context) {}

func (simNodes) Switch(context.Context, *record.Run, *plan.Work) {}

func (m simSlurm) AmendStandby(_ context.Context, id string, from int) (amended event.StandbyAmended) {
	amended.Err = m.request("amend", func() {
		amended.Change, amended.NeedsNewJob = m.s.steering.change, from < m.s.steering.lastRigid && m.s.job(id).Pending()
	})
	return amended
}

func (m simSlurm) Retire(ctx context.Context, id string) { _ = m.Cancel(ctx, id, false) }

// checkSteering is called when an attempt's workers are about to start.
func (s *sim) checkSteering(t *simTask) {
	if paused := s.steering.paused; !paused.IsZero() && t.j.Start.After(paused) {
		s.violate("job %s started attempt %d after the pause", t.j.ID, t.Number)
	}
}

func withLauncher(s *sim) {
	s.kind, s.work.Command.Argv, s.work.Recovery.Checkpoints = onlyLauncher, []string{"launch", "train"}, true
	s.needed, s.saveEvery, s.saveTime, s.work.Recovery.Retries, s.work.Recovery.OutageWait = 100*time.Second, time.Hour, time.Second, 0, 0
}

func TestARestartSavesStaysAndSpendsNoBudget(t *testing.T) {
	s := scripted(t, withLauncher, at(20, "dispatch restart", 0), at(40, "dispatch restart", 0))
	jobs := s.store.jobs()
	if len(jobs) != 1 || len(s.attempts) != 3 || jobs[0].Final.Reason != record.Succeeded || len(jobs[0].Served) != 2 {
		t.Fatal(s.story())
	}
	if second := s.attempts[1]; second.from == 0 || second.since.Sub(s.began) > 22*time.Second {
		t.Errorf("it took more than the save and a second, or lost work:\n%s", s.story())
	}
}

func TestBrokenCodeHoldsTheAllocationForAnotherRestart(t *testing.T) {
	s := scripted(t, withLauncher, at(20, "dispatch restart, with broken code", 60), at(200, "dispatch restart", 0))
	if jobs := s.store.jobs(); len(jobs) != 1 || len(s.attempts) != 3 || jobs[0].Final.Reason != record.Succeeded {
		t.Error(s.story())
	}
	patient := func(s *sim) { withLauncher(s); s.work.Recovery.Retries = 3 }
	s = scripted(t, patient, at(20, "dispatch restart, with broken code", 3000))
	job := s.store.jobs()[0]
	if waited := job.Attempts[2].Start.Sub(job.Attempts[1].Start); waited < recovery.HoldTime || job.Final.Reason != record.WorkerFailed {
		t.Error(s.story())
	}
	if slices.ContainsFunc(job.Attempts, func(a record.Attempt) bool { return a.Avoided != nil }) {
		t.Errorf("it fell back from a good save:\n%s", s.story())
	}
}

func TestWhatComesInARestartsGraceWins(t *testing.T) {
	slow := func(s *sim) { withLauncher(s); s.saveTime, s.work.Recovery.Retries = 6*time.Second, 1 }
	for name, want := range map[string]record.Reason{"preemption": record.Succeeded, "scancel": record.Cancelled, "dispatch pause": record.Paused} {
		s := scripted(t, slow, at(20, "dispatch restart", 0), at(21, name, 0))
		if jobs := s.store.jobs(); len(jobs[0].Attempts) != 1 || jobs[len(jobs)-1].Final.Reason != want {
			t.Errorf("%s:\n%s", name, s.story())
		}
	}
}

func TestAPauseSavesAndLeavesNoJob(t *testing.T) {
	s := scripted(t, withLauncher, at(20, "dispatch pause", 0))
	if jobs := s.store.jobs(); len(jobs) != 1 || jobs[0].Final.Reason != record.Paused || s.saved == 0 || !s.jobs[1].Start.IsZero() {
		t.Error(s.story())
	}
	s = scripted(t, withLauncher, at(20, "dispatch pause", 0), at(20.5, "dispatch cancel", 0))
	if s.store.jobs()[0].Final.Reason != record.Cancelled {
		t.Errorf("the cancel did not win:\n%s", s.story())
	}
}

func TestAStandbyIsReplacedOrReplacesItself(t *testing.T) {
	again := func(s *sim) { withLauncher(s); s.work.Recovery.Retries = 1 }
	s := scripted(t, again, at(20, "dispatch update, with other nodes", 0), at(40, "preemption", 0))
	if jobs := s.store.jobs(); len(jobs) != 2 || jobs[1].SlurmJob != "3" || !s.jobs[1].Start.IsZero() {
		t.Error(s.story())
	}
	s = scripted(t, again, at(10, "sbatch is refused", 5), at(20, "dispatch update, with other nodes", 0), at(40, "preemption", 0))
	jobs := s.store.jobs()
	if len(jobs) != 3 || jobs[1].Worked || !strings.Contains(jobs[1].Ending.Message, "leaves the work") || jobs[2].Final.Reason != record.Succeeded {
		t.Error(s.story())
	}
}

func TestAJobKeepsToItsShareOfTheSitesRequests(t *testing.T) {
	s := scripted(t, func(s *sim) { s.needed, s.pace = 50*time.Minute, 5*time.Minute })
	// One question comes at the start, one at the end, and one before the standby is cancelled.
	if asked := s.jobs[0].questions - 3; asked > 5 || len(s.jobs) != 2 {
		t.Errorf("it asked %d times in 50 minutes:\n%s", asked, s.story())
	}
}

func TestARestartIsServedWheneverItComes(t *testing.T) {
	for seconds := 1.0; seconds < 6; seconds += 0.01 {
		s := scripted(t, withLauncher, at(seconds, "dispatch restart", 0))
		if job := s.store.jobs()[0]; len(job.Served) != 1 || job.Final.Reason != record.Succeeded {
			t.Fatal(s.story())
		}
	}
}
