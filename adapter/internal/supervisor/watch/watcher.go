package watch

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/queue"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/launcher/proc"
	"dispatch-slurm/launcher/usage"
)

// guards is how many watchers act when the batch node dies. More would only crowd the controller.
const guards = 3

// watcher is one node's side of the watch.
type watcher struct {
	run  *record.Run
	key  record.Key
	turn record.Turn
	node string
	// plain says that there are no agents, so that recording and ending attempts is this process's work.
	plain    bool
	attempt  int
	recorder *usage.Recorder
}

// Argv returns the command that runs [Main] for one of a unit's jobs.
func Argv(run *record.Run, key record.Key, turn record.Turn, plain bool) []string {
	return []string{run.Binary, "watch", run.Dir, key.Stage, strconv.Itoa(key.Index), turn.String(), strconv.FormatBool(plain)}
}

// Main is a watcher's life. Its arguments come from [Argv].
func Main(args []string) error {
	if len(args) != 5 {
		return exit.Usagef("watch is started by a job's supervisor")
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU)
	signal.Ignore(syscall.SIGPIPE)
	w := &watcher{key: record.Key{Stage: args[1]}, node: allocation.Scheduler{}.Here().Name, plain: args[4] == "true"}
	w.key.Index, _ = strconv.Atoi(args[2])
	w.turn, _ = record.ParseTurn(args[3])
	var err error
	if w.run, err = record.OpenRun(args[0]); err != nil {
		return err
	}
	policy := w.run.Stage(w.key.Stage).Recovery

	beats, answers := make(chan string), make(chan string, 16)
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			beats <- lines.Text()
		}
	}()
	go func() {
		for answer := range answers {
			fmt.Println(w.node, answer)
		}
	}()
	// This lease is short by the time between two checks, so that it is found to be over before the supervisor's is.
	lease := NewLease(policy.Lease-Interval(policy.Lease), time.Now())
	for ticks := time.Tick(Interval(policy.Lease)); ; {
		select {
		case beat := <-beats:
			attempt, err := strconv.Atoi(beat)
			if err != nil {
				w.leaveAttempt(false)
				return nil
			}
			w.follow(attempt)
			lease.Renew(time.Now())
			offer(answers, beat)
		case sig := <-signals:
			offer(answers, unix.SignalName(sig.(syscall.Signal)))
		case <-ticks:
			if lease.Expired(time.Now()) && recovers(policy) {
				w.leaveAttempt(true)
				if policy.SpareNodes > 0 {
					return w.guard(policy.Lease)
				}
				return fmt.Errorf("the supervisor has been silent for %s", policy.Lease)
			}
		}
	}
}

// offer sends without waiting, since a supervisor that has stopped reading must not stop the watcher.
func offer(answers chan<- string, answer string) {
	select {
	case answers <- answer:
	default:
	}
}

func (w *watcher) attemptID() string { return w.run.UnitID(w.key) + "." + strconv.Itoa(w.attempt) }

func (w *watcher) follow(attempt int) {
	if attempt == w.attempt {
		return
	}
	w.leaveAttempt(true)
	if w.attempt = attempt; w.plain && attempt > 0 {
		w.recorder = usage.Start(usage.Options{
			Dir: w.run.AttemptDir(w.key, attempt), Node: w.node, Processes: usage.WithEnvironment("DISPATCH_ATTEMPT", w.attemptID()),
		})
	}
}

func (w *watcher) leaveAttempt(kill bool) {
	if w.recorder == nil {
		return
	}
	if kill {
		// A node that cannot kill them never answers, and so counts as lost.
		proc.Mark{Variable: "DISPATCH_ATTEMPT", Value: w.attemptID()}.Kill(context.Background())
	}
	_ = w.recorder.Stop(time.Second) // a report without samples says so
	w.recorder, w.attempt = nil, 0
}

// guard ends a job whose batch node has died. Under --no-kill Slurm would leave it running until its time
// limit, and the standby waiting.
func (w *watcher) guard(lease time.Duration) error {
	ctx := context.Background()
	var client slurm.Client
	for ; ; time.Sleep(Interval(lease)) {
		jobs, err := w.run.Jobs(w.key)
		i := slices.IndexFunc(jobs, func(job record.Job) bool { return job.Turn == w.turn && job.Version > 0 })
		if err != nil || i < 0 {
			continue
		}
		job := jobs[i]
		// The others exit 0, since a failure would end the guards too.
		if place := slices.Index(job.Nodes, w.node); place < 1 || place > guards || job.Lost != nil && job.Lost.By != w.node {
			return nil
		}
		word, err := client.Job(ctx, job.SlurmJob)
		if err != nil {
			continue // it may be this node that is cut off
		} else if word == nil || !word.Running() {
			return nil
		}
		// A node that answers may have been rebooted, and one that writes may be cut off from all but the disk.
		if time.Since(job.Updated) < record.Heartbeat+lease && Probe(ctx, job.Nodes[0], lease/2, "--mem=0") == nil {
			return fmt.Errorf("the supervisor has been silent for %s", lease)
		}
		if err := w.run.SaveLost(w.key, w.turn, &record.Lost{Node: job.Nodes[0], By: w.node, Time: time.Now()}); err != nil {
			continue // without the record the standby would take the job's end for a cancel
		}
		if round, err := w.run.Round(w.turn.Round); err == nil && job.Standby != nil && job.Standby.Job != "" {
			order := queue.Next(w.run, round, w.key, w.turn, os.Environ())
			if order.KeepOff(ctx, job.Standby.Job, job.Nodes[:1], append(recovery.BadNodes(job), job.Standby.Exclude...)) == nil {
				order.StartEarly(ctx, job.Standby.Job)
			}
		}
		if client.Cancel(ctx, job.SlurmJob) == nil {
			return nil
		}
	}
}

// Probe runs a step that does nothing on the node.
func Probe(ctx context.Context, node string, patience time.Duration, options ...string) error {
	ctx, cancel := context.WithTimeout(ctx, max(patience, 2*time.Second))
	defer cancel()
	return slurm.OnEach(ctx, []string{node}, os.Environ(), append(options, "--job-name=dispatch-probe", "--gres=none", "--input=none"), "true").Run()
}
