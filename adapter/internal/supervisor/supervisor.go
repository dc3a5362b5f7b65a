// Package supervisor is the batch step of every job. It finds out whether work is due, queues the
// standby, runs setup and then attempts, and acts on package recovery's decision after each.
//
// Its life is a straight line, in this file. Beside it run the monitor (Slurm's word, signals, the time
// limit), the fence (has another job taken over?), the standby's submission and the watchers; all that they
// do to the line is to set the job's ending and to interrupt what is running.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/badnodes"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/supervisor/container"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/launcher/placeholder"
	"dispatch-slurm/launcher/proc"
)

type supervisor struct {
	work  *plan.Work
	run   *record.Run
	stage *record.Stage
	round *record.Round
	key   record.Key
	turn  record.Turn
	id    string // the Slurm job's
	// earlier holds the unit's jobs before this one, of all rounds.
	// It does not change once attempts have begun, and is read before that by the standby's submission.
	earlier   []record.Job
	earlierMu sync.Mutex
	// inputRound is the latest round in which a unit that this one needs ran too.
	inputRound int
	// submitEnv is the environment as it was before env and setup.
	submitEnv []string
	values    placeholder.Values
	session   shell.Session
	wrapping  container.Wrapping

	// signalled is the last signal that reached the running command from outside.
	signalled atomic.Pointer[sighting]

	client  slurm.Client
	output  *joblog.Log
	journal *journal
	monitor *monitor
	standby *standby
	watch   *watch
}

// Supervise runs one Slurm job of a unit, and returns the job's exit code. args are the script's own.
func Supervise(work *plan.Work, args []string) (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := &supervisor{work: work, id: slurm.OwnJob(), submitEnv: os.Environ(), output: joblog.New()}
	defer s.output.Flush()
	if s.id == "" {
		return 0, exit.Usagef("this script runs only as a Slurm job; hand it to sbatch")
	}
	s.monitor = newMonitor(s)
	if err := s.open(ctx, args); err != nil {
		return 0, err
	}
	before, ours, err := s.awaitTurn(ctx)
	if err != nil || !ours {
		return 0, err
	}
	s.standby = newStandby(s)
	go s.monitor.run(ctx)

	final, due := s.due(ctx, before)
	if due {
		final = s.serve(ctx)
	} else if final != nil && recovery.JobsUsed(s.history()) > 0 {
		s.returnOutputs(ctx, nil) // the job before may have died first
	}
	defer s.markEnd()
	return s.leave(ctx, final), nil
}

// history returns the jobs of this round, this one last.
func (s *supervisor) history() []record.Job {
	s.earlierMu.Lock()
	defer s.earlierMu.Unlock()
	return append(record.InRound(s.earlier, s.turn.Round), s.journal.read())
}

// serve does the unit's work in this allocation. It returns the unit's outcome, or nil if the next job goes on.
func (s *supervisor) serve(ctx context.Context) *record.Ending {
	s.journal.commit(func(job *record.Job) { job.Worked, job.Phase = true, "setup" })
	if recovery.JobsUsed(s.history()) < s.work.Recovery.MaxJobs {
		s.standby.start(ctx)
	}
	go s.fence(ctx)
	s.watch = startWatch(ctx, s)
	defer s.watch.stop()
	defer s.killAll(ctx, s.mark())

	s.awaitPredecessor(ctx)
	s.inputRound = s.findInputRound()
	shift := s.beginShift()
	failure, setUp := s.prepare(ctx)
	if failure != nil {
		// If Slurm is ending the job, it is that which made setup fail.
		_ = s.monitor.consult(ctx)
		if s.monitor.termed.Load() {
			_ = s.monitor.consult(ctx) // sets the ending, with or without an answer
		} else {
			s.monitor.end(failure)
		}
	}
	decision := s.attempts(ctx)
	ending := decision.Cause
	s.monitor.end(&ending)
	// Slurm will say why it is ending this job. The standby, or else status, acts on that.
	if ending.Reason == record.Unknown || s.standby.tookOver() {
		decision.Action = recovery.NextJob
	} else if decision.Action == recovery.NextJob {
		decision = s.standby.handOver(ctx, decision)
	}
	if decision.Action == recovery.Stop {
		s.standby.cancel(ctx)
	}
	if setUp {
		s.teardown(ctx, &decision.Cause)
	}
	s.returnOutputs(ctx, shift)
	if decision.Action == recovery.NextJob {
		return nil
	}
	return decision.Final()
}

// attempts starts the command until the decision is not to restart it.
func (s *supervisor) attempts(ctx context.Context) recovery.Decision {
	for {
		s.monitor.checkMarker()
		if s.journal.read().Ending == nil {
			s.rememberBadNodes(s.attempt(ctx))
			s.noticeShrink()
		}
		decision := recovery.Decide(s.work.Recovery, s.history())
		s.journal.update(func(job *record.Job) {
			if n := len(job.Attempts); n > 0 {
				job.Attempts[n-1].Decision = decision.Why
			}
		})
		if decision.Action != recovery.Stop {
			s.output.Printf("%s; %s", decision.Cause.Message, decision.Why)
		}
		if decision.Action != recovery.Restart {
			return decision
		}
		s.monitor.awaitController(ctx)
	}
}

// noticeShrink finds out whether dispatch shrink has lowered the job's memory. srun would go on asking
// for the old amount, and be refused.
func (s *supervisor) noticeShrink() {
	shrunk := make(chan bool, 1)
	go func() { shrunk <- s.run.Shrunk(s.key, s.turn) }()
	select {
	case yes := <-shrunk:
		if yes {
			s.journal.note(func(job *record.Job) { job.Shrunk = true })
			s.session = s.session.Without(slurm.MemoryVariables...)
		}
	case <-time.After(2 * time.Second): // a disk that hangs must not hold a restart up
	}
}

// markEnd records where this job's part ends in files that other runs may append to.
func (s *supervisor) markEnd() {
	job := s.journal.read()
	if strings.HasPrefix(job.Output.Path, s.run.Dir+"/") && job.Error.Path == "" {
		return
	}
	s.output.Flush()
	stdout, stderr := s.output.Places()
	job.Output.Seal(stdout.Offset)
	job.Error.Seal(stderr.Offset)
	s.journal.commit(func(now *record.Job) { now.Output, now.Error = job.Output, job.Error })
}

func (s *supervisor) rememberBadNodes(ending *record.Ending) {
	if err := badnodes.Remember(s.run.Home(), s.round.Site.Name, s.run.UnitID(s.key), ending); err != nil {
		s.output.Printf("cannot remember the bad node: %v", err)
	}
}

// mark finds the unit's processes.
func (s *supervisor) mark() proc.Mark {
	return proc.Mark{Variable: "DISPATCH_UNIT", Value: s.run.UnitID(s.key)}
}

// killAll kills this node's processes that have the mark, and reports whether they are gone.
func (s *supervisor) killAll(ctx context.Context, mark proc.Mark) bool {
	ctx, cancel := context.WithTimeout(ctx, s.work.Recovery.Lease)
	defer cancel()
	return mark.Kill(ctx)
}

// leave writes the job's last record, and returns its exit code.
func (s *supervisor) leave(ctx context.Context, final *record.Ending) int {
	s.journal.commit(func(job *record.Job) { job.Phase, job.Stopped, job.Final = "ended", time.Now(), final })
	job := s.journal.read()
	if final == nil && job.Worked {
		s.standby.release(ctx)
	}
	if job.Worked || final != nil {
		s.tendDependents(ctx, final != nil)
	}
	switch {
	case final == nil && job.Worked:
		return exit.Interrupted
	case final == nil:
		return 0
	case final.Reason == record.Succeeded:
		s.output.Printf("%s succeeded", s.run.UnitID(s.key))
		return 0
	}
	s.output.Printf("%s ended (%s): %s", s.run.UnitID(s.key), final.Reason, final.Message)
	switch {
	case final.Reason == record.Skipped:
		return 0
	case final.ExitCode == nil:
		return exit.Failure
	}
	return *final.ExitCode
}

// warn records a fault that does not stop the work.
func (s *supervisor) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	s.journal.update(func(job *record.Job) {
		if !slices.Contains(job.Warnings, warning) && len(job.Warnings) < 20 {
			job.Warnings = append(job.Warnings, warning)
			s.output.Printf("warning: %s", warning)
		}
	})
}

func ending(reason record.Reason, code int, format string, args ...any) *record.Ending {
	return &record.Ending{Reason: reason, ExitCode: &code, Message: fmt.Sprintf(format, args...), Time: time.Now()}
}

func badConfig(err error) *record.Ending {
	if coded, ok := errors.AsType[*exit.Error](err); ok {
		err = coded.Err
	}
	return ending(record.BadConfig, exit.Usage, "%v", err)
}
