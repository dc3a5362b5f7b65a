package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
)

const (
	// cachePatience outlasts NFS's attribute cache.
	cachePatience = 75 * time.Second
	// accountingPatience is how long a standby waits for the only word on whether its unit was cancelled.
	accountingPatience = 2 * time.Minute
	// diskPatience is how long a job that cannot record anything holds its nodes in the hope that this passes.
	diskPatience = 10 * time.Minute
)

// persist calls try until it succeeds, patience runs out or the job is told to end.
func (s *supervisor) persist(ctx context.Context, patience time.Duration, try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		err := try()
		if err == nil || time.Now().After(deadline) || !s.monitor.pause(ctx, pause) {
			return err
		}
	}
}

// open finds the run, and which of its units this job is for.
func (s *supervisor) open(ctx context.Context, args []string) error {
	ticket, err := queue.ParseTicket(args)
	if err != nil {
		return exit.With(exit.Usage, err)
	}
	s.turn, s.key = ticket.Turn, record.Key{Stage: s.work.Stage}
	if len(s.work.Sweep) > 0 {
		index, err := strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_ID"))
		if s.key.Index = index + ticket.Offset; err != nil || s.key.Index >= s.work.Sweep.Size() {
			return exit.Usagef("the sweep has the points 0 to %d, and this job is not one of them", s.work.Sweep.Size()-1)
		}
	}
	if ticket.RunDir == "" {
		if ticket.RunDir, err = s.recordDirectRun(ctx); err != nil {
			return fmt.Errorf("cannot record the run: %w", err)
		}
	}
	err = s.persist(ctx, cachePatience, func() (err error) {
		if s.run, err = record.OpenRun(ticket.RunDir); err == nil {
			s.round, err = s.run.Round(s.turn.Round)
		}
		if err == nil && s.round.Version == 0 {
			err = fs.ErrNotExist
		}
		return err
	})
	if err != nil {
		return exit.Usagef("cannot read the run's records: %v; compute nodes must share DISPATCH_HOME", err)
	}
	if s.stage = s.run.Stage(s.key.Stage); s.stage == nil {
		return exit.Usagef("%s has no stage %q", s.run.ID, s.key.Stage)
	}
	s.values = s.work.Values(s.run.ID, s.run.UnitID(s.key), s.key.Index)
	return nil
}

// recordDirectRun makes a run for a script that the user gave to sbatch. It is one Slurm job with no
// standby. The elements of an array share a run, which the first of them records.
func (s *supervisor) recordDirectRun(ctx context.Context) (dir string, err error) {
	s.work.Recovery.MaxJobs = 1
	home, err := record.DefaultHome()
	if err != nil {
		return "", err
	}
	array, suffix := len(s.work.Sweep) > 0, ""
	if array {
		suffix = "j" + slurm.ArrayID(s.id)
	}
	run := &record.Run{ID: record.RunID(s.work.Name, suffix), Name: s.work.Name, Created: time.Now(), Direct: true}
	run.Stages = []record.Stage{record.NewStage(&plan.Stage{Work: *s.work})}
	if run.Binary, err = home.InstallBinary(); err != nil {
		return "", err
	}
	if err := home.ClaimRun(run); errors.Is(err, fs.ErrExist) && array {
		return run.Dir, nil
	} else if err != nil {
		return "", err
	}
	config, err := s.client.Config(ctx)
	if err != nil {
		config = slurm.DefaultConfig()
	}
	round := &record.Round{
		Number: 1, Created: run.Created, Complete: true, Site: record.SiteOf(config),
		Submissions: []record.Submission{{
			Stage: s.key.Stage, Indexes: fmt.Sprintf("0-%d", s.work.Sweep.Size()-1), Array: array, Job: slurm.ArrayID(s.id),
		}},
	}
	return run.Dir, errors.Join(run.ClaimRound(1), run.SaveRound(round), run.Save())
}

// awaitTurn claims this job's turn and starts its record. It returns how the job before it ended, if
// there was one in this round. The turn is not ours if the unit has ended, or another job has it.
func (s *supervisor) awaitTurn(ctx context.Context) (before *record.Ending, ours bool, err error) {
	if later, err := s.run.Rounds(); err == nil && slices.ContainsFunc(later, func(round *record.Round) bool {
		return round.Number > s.turn.Round && round.Submission(s.key) != nil
	}) {
		return nil, false, nil
	}
	if s.turn.Number == 1 {
		err = s.persist(ctx, cachePatience, s.readEarlier)
	} else if before, err = s.concludePredecessor(ctx); before == nil {
		return nil, false, err
	}
	if err != nil {
		return nil, false, err
	}
	taken := false
	err = s.persist(ctx, diskPatience, func() error {
		err := s.run.ClaimTurn(s.key, s.turn)
		if taken = errors.Is(err, fs.ErrExist); taken {
			return nil
		}
		return err
	})
	if taken {
		s.output.Printf("another Slurm job has this turn of %s, so this one does nothing", s.run.UnitID(s.key))
		return nil, false, nil
	}
	if err == nil {
		s.journal = newJournal(s.run.JobPath(s.key, s.turn), s.newRecord(before), s.output)
		err = s.persist(ctx, diskPatience, s.journal.write)
	}
	if err != nil {
		return nil, false, fmt.Errorf("cannot record this job, so it runs nothing: %w; make room, then run 'dispatch retry %s'", err, s.run.ID)
	}
	go s.journal.run(ctx)
	return before, true, nil
}

func (s *supervisor) readEarlier() error {
	jobs, err := s.run.Jobs(s.key)
	if err != nil {
		return err
	}
	s.earlierMu.Lock()
	defer s.earlierMu.Unlock()
	s.earlier = slices.DeleteFunc(jobs, func(job record.Job) bool { return job.Version == 0 || job.Turn.Compare(s.turn) >= 0 })
	return nil
}

func (s *supervisor) newRecord(before *record.Ending) record.Job {
	nodes, _ := allocation.Scheduler{}.Nodes()
	if len(nodes) == 0 {
		nodes = []string{allocation.Scheduler{}.Here().Name}
	}
	job := record.Job{
		Turn: s.turn, SlurmJob: s.id, SlurmNumber: os.Getenv("SLURM_JOB_ID"), Nodes: nodes, Start: time.Now(), Phase: "waiting", Before: before,
	}
	job.Output, job.Error = s.output.Places()
	return job
}

// concludePredecessor waits until Slurm has ended the job before this one, or has begun to, and says how
// it ended. It returns nil if that job ended the unit, or if this one is told to end first.
func (s *supervisor) concludePredecessor(ctx context.Context) (*record.Ending, error) {
	started := time.Now()
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		if err := s.persist(ctx, cachePatience, func() error {
			err := s.readEarlier()
			if n := len(s.earlier); err == nil && (n == 0 || s.earlier[n-1].Turn.Next() != s.turn) {
				err = errors.New("cannot find the record of the job before this one")
			}
			return err
		}); err != nil {
			return nil, err
		}
		last := &s.earlier[len(s.earlier)-1]
		if last.Final != nil {
			return nil, nil
		}
		word, err := status.NewView(ctx).Word(s.run, s.round, last.SlurmJob)
		if errors.Is(err, status.ErrAccountingDown) && time.Since(started) > accountingPatience {
			err = nil
		}
		// Slurm hides a job's final state, which may be CANCELLED, while the job is COMPLETING. It can stay so
		// for minutes on a dead node, and then its supervisor, or its watcher, has said why it ended.
		over := word == nil || word.Ended() || word.Completing() && (last.Lost != nil || last.Over())
		if err == nil && over && s.readEarlier() == nil {
			if last = &s.earlier[len(s.earlier)-1]; last.Final != nil {
				return nil, nil
			}
			ending := recovery.Conclude(last, word)
			vague := ending.Reason == record.Unknown || ending.Reason == record.SupervisorLost
			if !vague || !s.run.Home().Cached() || time.Since(started) > cachePatience {
				return ending, nil
			}
		}
		if !s.monitor.pause(ctx, pause) {
			return nil, nil
		}
	}
}

// due reports whether this job has work to do. If not, final is the unit's outcome, or nil if a later job takes over.
func (s *supervisor) due(ctx context.Context, before *record.Ending) (final *record.Ending, due bool) {
	jobs := record.InRound(s.earlier, s.turn.Round)
	if n := len(jobs); n > 0 && jobs[n-1].Worked {
		jobs[n-1].Ending = before
		if before.Reason == record.NodeLost && s.earlier[len(s.earlier)-1].Ending == nil {
			s.rememberBadNodes(before)
		}
		decision := recovery.Decide(s.work.Recovery, jobs)
		if decision.Action == recovery.Stop {
			return decision.Final(), false
		}
		if own := s.earlier[len(s.earlier)-1].Ending; own == nil || own.Reason == record.Unknown {
			s.output.Printf("%s; %s", before.Message, decision.Why) // it had no chance to say so
		}
	} else if n > 0 && before.Reason == record.Cancelled {
		return before, false
	} else if len(s.stage.Needs) > 0 {
		if final, due := s.awaitNeeds(ctx); !due {
			return final, false
		}
	}
	if s.monitor.checkMarker() {
		return s.journal.read().Ending, false
	}
	return nil, true
}

// awaitPredecessor waits until no worker of an earlier job can be alive. One that has not said that it
// stopped has a lease's time, from this job's claim, to see that claim or to find itself cut off; and its
// workers on other nodes may have had their lease renewed until then.
func (s *supervisor) awaitPredecessor(ctx context.Context) {
	unconfirmed := func(jobs []record.Job) bool {
		for _, job := range slices.Backward(jobs) {
			if job.Worked && job.Turn.Compare(s.turn) < 0 {
				return job.Stopped.IsZero()
			}
		}
		return false
	}
	if !unconfirmed(s.earlier) {
		return
	}
	lease := s.work.Recovery.Lease
	wait := lease + 2*fenceTick(lease) + leaseMargin(lease)
	s.output.Printf("the job before this one did not say that its workers had stopped; waiting up to %s for their lease to run out", wait.Round(time.Second))
	for deadline := time.Now().Add(wait); time.Now().Before(deadline) && s.monitor.pause(ctx, cmp.Or(lease/20, time.Second)); {
		if jobs, err := s.run.Jobs(s.key); err == nil && !unconfirmed(jobs) {
			break
		}
	}
	// A job that was cut off has gone on recording until now.
	_ = s.persist(ctx, lease, s.readEarlier) // what was read before stands otherwise
}
