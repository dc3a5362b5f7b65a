// Package supervisor is the batch step of every job. It finds out whether work is due, queues the standby, runs setup
// and then attempts, and acts on package recovery's decision after each.
//
// Start with loop.go. One goroutine owns the job's state, and moves it through named phases. Whatever can block (Slurm,
// the disk, a process) is behind the interfaces of world.go, runs on another goroutine, and reports by [event.Event].
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/evaluate"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/adapter/internal/supervisor/joblog"
	"dispatch-slurm/adapter/internal/supervisor/shell"
	"dispatch-slurm/adapter/internal/supervisor/task"
	"dispatch-slurm/adapter/internal/supervisor/workspace"
)

// Supervise runs one Slurm job of a unit, and returns the job's exit code. args are the script's own.
func Supervise(work *plan.Work, args []string) (int, error) {
	id := slurm.OwnJob()
	if id == "" {
		return 0, exit.Usagef("this script runs only as a Slurm job; hand it to sbatch")
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	events, post := newEvents(ctx)
	postSignals(post)
	unit, err := openUnit(work, id, args)
	if err != nil {
		return 0, err
	}
	work, outdated, err := unit.takeChanges(ctx, work)
	if err != nil {
		return 0, err
	}
	log := joblog.New()
	defer log.Flush()
	job := record.Job{Turn: unit.turn, SlurmJob: id, SlurmNumber: os.Getenv("SLURM_JOB_ID"), Nodes: ownNodes()}
	job.Restarts, job.Change = slurm.OwnRestarts(), unit.run.Change()
	job.Output, job.Error = log.Places()
	unitID, env := unit.run.UnitID(unit.key), os.Environ()
	nodes := &workspace.Workspace{Run: unit.run, Key: unit.key, Turn: unit.turn, SubmitEnv: env, Job: task.Job{
		Work: work, ID: id, Nodes: job.Nodes, Site: unit.round.Site, Dir: unit.run.JobDir(unit.key, unit.turn),
		Values: work.Values(unit.run.ID, unitID, unit.key.Index), Binary: unit.run.Binary, Log: log, Post: post,
	}}
	if evaluation := unit.run.Evaluation; evaluation != nil {
		nodes.Values = evaluation.Values
	}
	own := recovery.OwnJob{
		ID: id, Options: unit.stage().Options, Signal: work.Signal, KillWait: unit.round.Site.KillWait,
		Restarts: job.Restarts, Requeueable: job.Restarts > 0 || unit.round.Site.Prolog.Requeues,
	}
	lifeline := &slurm.Lifeline{ID: id, Number: job.SlurmNumber}
	defer time.AfterFunc(time.Second, lifeline.Prepare).Stop() // out of the way of the job's start
	l := newLoop(job, events, &world{
		ctx: ctx, post: post, logf: log.Printf, work: work, runID: unit.run.ID, unitID: unitID, atStart: slurm.OwnTimes(),
		own: own, backupFor: unit.backupFor, outdated: outdated, pace: unit.round.Site.Pace(unit.stage()),
		slurm: &realSlurm{
			unit: unit, id: id, lifeline: lifeline, restarts: job.Restarts, started: time.Now(), nodes: job.Nodes, env: env, post: post,
		},
		disk: &realDisk{unit: unit, log: log}, nodes: nodes,
	})
	beforeSetup, _ := shell.Session{Env: env}.WithJobEnv(work.Env, nodes.Values, false) // what can be set will do
	audience := newRealAudience(unit, id, func() shell.Session { return nodes.Environment(beforeSetup) }, log.Printf)
	l.inform(audience, audience.mail)
	l.evaluations.evaluator = func() evaluator {
		return realEvaluator{evaluate.Unit{Run: nodes.CurrentRun(unit.run), Round: unit.round, Key: unit.key, Work: l.work, Env: env}}
	}
	code, err := l.run()
	if unit.run.Evaluation != nil && l.final != nil {
		evaluate.Finish(ctx, unit.run, l.final.Reason == record.Succeeded, log.Printf)
	}
	return code, err
}

// postSignals catches signals rather than ignores them, so that the programs that the job starts have their defaults.
func postSignals(post event.Post) {
	received := make(chan os.Signal, 8)
	signal.Notify(received, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGTSTP, syscall.SIGCONT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		for sig := range received {
			post(event.Signalled{Signal: sig.(syscall.Signal)})
		}
	}()
}

func ownNodes() []string {
	if nodes, _ := (allocation.Scheduler{}).Nodes(); len(nodes) > 0 {
		return nodes
	}
	return []string{allocation.Scheduler{}.Here().Name}
}

// unit says which job of which unit this is.
type unit struct {
	run   *record.Run
	round *record.Round
	key   record.Key
	turn  record.Turn
	// backupFor, and the change that the job was queued with, are from the ticket.
	backupFor  string
	queuedWith int
}

func (u unit) stage() *record.Stage { return u.run.Stage(u.key.Stage) }

// openUnit finds the run, and which of its units this job is for.
func openUnit(work *plan.Work, id string, args []string) (unit, error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	ticket, err := queue.ParseTicket(args)
	if err != nil {
		return unit{}, exit.With(exit.Usage, err)
	}
	u := unit{turn: ticket.Turn, key: record.Key{Stage: work.Stage}, backupFor: ticket.BackupFor, queuedWith: ticket.Change}
	if len(work.Sweep) > 0 {
		index, err := strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_ID"))
		u.key.Index = index + ticket.Offset
		if err != nil || u.key.Index >= work.Sweep.Size() {
			return u, exit.Usagef("the sweep has the points 0 to %d, and this job is not one of them", work.Sweep.Size()-1)
		}
	}
	if ticket.RunDir == "" {
		if ticket.RunDir, err = recordDirectRun(context.WithoutCancel(ctx), work, id); err != nil {
			return u, fmt.Errorf("cannot record the run: %w", err)
		}
	}
	pause := func(d time.Duration) bool { return slurm.Pause(ctx, d) }
	err = retry(record.CachePatience, pause, func() (err error) {
		if u.run, err = record.OpenRun(ticket.RunDir); err == nil {
			u.round, err = u.run.Round(u.turn.Round)
		}
		if err == nil && u.round.Version == 0 {
			err = fs.ErrNotExist
		}
		return err
	})
	if err != nil {
		return u, exit.Usagef("cannot read the run's records: %v; compute nodes must share DISPATCH_HOME", err)
	}
	if u.stage() == nil {
		return u, exit.Usagef("%s has no stage %q", u.run.ID, u.key.Stage)
	}
	if slurm.OwnRestarts() == 0 {
		return u, nil
	}
	err = retry(diskPatience, pause, func() error {
		jobs, err := u.run.Jobs(u.key)
		u.turn = recovery.TurnAfterRequeue(ticket.Turn, id, jobs)
		return err
	})
	if u.turn != ticket.Turn {
		u.backupFor = "" // it has taken that job's place already
	}
	return u, err
}

// recordDirectRun makes a run for a script that the user gave to sbatch. It is one Slurm job with no
// standby. The elements of an array share a run, which the first of them records.
func recordDirectRun(ctx context.Context, work *plan.Work, id string) (dir string, err error) {
	work.Recovery.MaxJobs = 1
	home, err := record.DefaultHome()
	if err != nil {
		return "", err
	}
	array, suffix := len(work.Sweep) > 0, ""
	if array {
		suffix = "j" + slurm.ArrayID(id)
	}
	run := &record.Run{ID: record.RunID(work.Name, suffix), Name: work.Name, Created: time.Now(), Direct: true}
	run.Stages = []record.Stage{record.NewStage(&plan.Stage{Work: *work})}
	if run.Binary, err = home.InstallBinary(); err != nil {
		return "", err
	}
	if err := home.ClaimRun(run); errors.Is(err, fs.ErrExist) && array {
		return run.Dir, nil
	} else if err != nil {
		return "", err
	}
	config, err := slurm.Client{}.Config(ctx)
	if err != nil {
		config = slurm.DefaultConfig()
	}
	round := &record.Round{
		Number: 1, Created: run.Created, Complete: true, Site: record.SiteOf(config),
		Submissions: []record.Submission{{
			Stage: work.Stage, Indexes: fmt.Sprintf("0-%d", work.Sweep.Size()-1), Array: array, Job: slurm.ArrayID(id),
		}},
	}
	return run.Dir, errors.Join(run.ClaimRound(1), run.SaveRound(round), run.Save())
}
