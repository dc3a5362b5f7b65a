package watch

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/adapter/internal/exit"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/slurm/allocation"
	"dispatch-slurm/launcher/proc"
	"dispatch-slurm/launcher/usage"
)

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
	// earlyProbe gets the result of probeEarly. It is nil while the supervisor is being heard.
	earlyProbe chan bool
}

// Argv returns the command that runs [Main] for one of a unit's jobs.
func Argv(run *record.Run, key record.Key, turn record.Turn, plain bool) []string {
	return []string{run.Binary, "watch", run.Dir, key.Stage, strconv.Itoa(key.Index), turn.String(), strconv.FormatBool(plain), strconv.Itoa(run.Change())}
}

// Main is a watcher's life. Its arguments come from [Argv].
func Main(args []string) error {
	if len(args) != 6 {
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
	if change, _ := strconv.Atoi(args[5]); change > 0 {
		changes, err := w.run.Changes()
		if err != nil {
			return err
		}
		w.run = w.run.As(changes.UpTo(change), w.key)
	}
	policy := w.run.Stage(w.key.Stage).Recovery

	beats, answers := make(chan string, 16), make(chan string, 16)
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
	// There is no lease before the first beat, which waits for the slowest node's Prolog.
	var lease *Lease
	var heard time.Time
	// termed says that Slurm may be ending the job. lingering says that the watch is over, but for reporting the loss.
	termed, lingering := false, false
	// recovers comes with each beat. Where the unit cannot go on after losing a node, a silent supervisor stops nothing.
	recovers := false
	for ticks := time.Tick(Interval(policy.Lease)); ; {
		select {
		case beat := <-beats:
			var attempt int
			if _, err := fmt.Sscan(beat, &attempt, &recovers); err != nil || lingering {
				w.leaveAttempt(false)
				return nil
			}
			w.follow(attempt)
			heard, w.earlyProbe = time.Now(), nil
			// This lease is shorter than the supervisor's by one check, so that it is found to be over first.
			lease = NewLease(policy.Lease-Interval(policy.Lease), heard)
			offer(answers, strconv.Itoa(attempt))
		case sig := <-signals:
			offer(answers, unix.SignalName(sig.(syscall.Signal)))
			termed = termed || sig == syscall.SIGTERM
		case <-ticks:
			if termed && lease != nil && time.Since(heard) > 2*Interval(policy.Lease) {
				if termed = false; w.mustReportLoss() {
					w.reportLoss()
				}
				if lingering {
					return nil
				}
			}
			if lease == nil || lingering || !recovers {
				continue
			}
			if !lease.Expired(time.Now()) {
				if w.earlyProbe == nil && lease.Left() < 3*Interval(policy.Lease) {
					w.probeEarly(policy.Lease)
				}
				continue
			}
			hadAttempt := w.recorder != nil
			w.leaveAttempt(true)
			hadAttempt = w.killServices() || hadAttempt
			if w.guard(policy, heard, func() bool { return len(beats) > 0 }) == nothingToDo {
				if lingering = w.mustReportLoss(); lingering {
					continue
				}
				return nil // a failure would end the other guards too
			}
			// If the supervisor is back and nothing was killed here, the watch simply goes on.
			if len(beats) == 0 || hadAttempt {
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
			Dir: w.run.AttemptDir(w.key, attempt), Node: w.node,
			Processes: usage.WithEnvironment("DISPATCH_ATTEMPT", w.attemptID()).Or(ServiceVariable, w.run.UnitID(w.key)),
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
