package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dispatch-slurm/launcher/checkpoint"
	"dispatch-slurm/launcher/internal/coordinator"
	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/launchfile"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stream"
	"dispatch-slurm/launcher/yamlfile"
)

// Options say what to train, and where.
type Options struct {
	Scheduler Scheduler
	// File is the launch file. Default: the supervisor's, else launch.yaml.
	File string
	// Args are added to the program's arguments.
	Args []string
	// Stdout gets the workers' output, and Stderr the launcher's own messages.
	Stdout, Stderr io.Writer
}

// Train runs one attempt to its end, and tells Stderr how it ended. Under a supervisor it reports
// through the link as well. It takes TERM, INT, HUP and the save signal for orders to stop.
func Train(options Options) link.Result {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Output that nobody reads any more is lost, and ends nothing.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer signal.Stop(signals)
	stdout := stream.NewSpool(options.Stdout, 5*time.Second, output.GatherTime)
	stderr := stream.NewSpool(options.Stderr, 5*time.Second, output.GatherTime)
	// The coordinator must not wait for a message of its own.
	notes := stderr.Impatient()

	var result link.Result
	supervisor, brief, err := dialSupervisor(options.Scheduler.Here().Job)
	conclude := func(report link.Report) {
		result = *report.Result
		supervisor.report(report)
	}
	var attempt coordinator.Attempt
	if err == nil {
		attempt, err = options.attempt(brief)
	}
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		conclude(link.Report{Result: &link.Result{Reason: link.BadConfig, ExitCode: 64, Message: first}})
		supervisor.close()
		if problems, placed := errors.AsType[yamlfile.Problems](err); placed {
			fmt.Fprintln(options.Stderr, problems) // with no prefix, so that editors can jump to them
		} else {
			fmt.Fprintf(options.Stderr, "launch: %v\n", err)
		}
		return result
	}

	orders, over := make(chan link.Order), make(chan struct{})
	defer close(over)
	if attempt.Signal != syscall.SIGURG && attempt.Signal != syscall.SIGWINCH {
		signal.Notify(signals, attempt.Signal)
	}
	go orderOnSignal(signals, attempt.Config.Signal.Grace, orders, over)
	if supervisor != nil {
		attempt.Samples = supervisor.samples
		go supervisor.forward(orders, over)
	}
	attempt.Orders, attempt.Conclude, attempt.Hurry = orders, conclude, supervisor != nil
	attempt.Note = func(message string) { fmt.Fprintf(notes, "launch: %s\n", message) }
	attempt.Report = func(progress link.Progress) { supervisor.report(link.Report{Progress: progress}) }
	attempt.SignalsAll = sync.OnceValues(func() (bool, error) { return signalsAll(options.Scheduler, attempt.Config, attempt.Note) })
	go func() { _, _ = attempt.SignalsAll() }() // while the agents start
	agents := options.step(attempt)
	agents.stdout, agents.stderr = stdout, notes
	attempt.Agents = agents.run

	coordinator.Run(attempt)
	supervisor.close()
	stdout.Flush()
	_, _ = io.WriteString(stderr, summary(result, attempt.Brief.Dir))
	stderr.Flush()
	return result
}

// Validate reads a launch file, and returns all of its faults.
func Validate(file string) error {
	config, _, err := load(file, link.Brief{})
	if err == nil && config.Checkpoint != nil {
		_, err = checkpoint.Open(*config.Checkpoint)
	}
	return err
}

// load returns the launch document, and its text.
func load(file string, brief link.Brief) (*launchfile.Config, []byte, error) {
	name, data := cmp.Or(file, "launch.yaml"), []byte(brief.Config)
	if file != "" || len(data) == 0 {
		opened, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil, fmt.Errorf("%s does not exist; write it, or name another launch file with -f", name)
		} else if err != nil {
			return nil, nil, err
		}
		defer opened.Close()
		// Load refuses a file long before this size.
		if data, err = io.ReadAll(io.LimitReader(opened, 64<<20)); err != nil {
			return nil, nil, err
		}
	}
	config, err := launchfile.Load(name, data, brief.Values)
	return config, data, err
}

// attempt fills in what the brief leaves open.
func (o Options) attempt(brief link.Brief) (attempt coordinator.Attempt, err error) {
	brief.Values.Env = os.LookupEnv
	here := o.Scheduler.Here()
	attempt = coordinator.Attempt{Brief: brief, Here: here.Name, ID: os.Getenv("DISPATCH_ATTEMPT")}
	attempt.Brief.Args = slices.Concat(brief.Args, o.Args)
	var document []byte
	if attempt.Config, document, err = load(o.File, brief); err != nil {
		return attempt, err
	}
	if attempt.Config.Checkpoint != nil {
		attempt.Author = o.author(document, brief, here.Job)
	}
	attempt.Signal = unix.SignalNum("SIG" + attempt.Config.Signal.Name)
	if attempt.ID == "" {
		attempt.ID = "launch-" + strings.ToLower(rand.Text()[:10])
	}
	if len(brief.Nodes) == 0 {
		attempt.Job = here.Job
		attempt.Brief.Nodes, err = o.Scheduler.Nodes()
	}
	return attempt, err
}

func (o Options) step(attempt coordinator.Attempt) step {
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	return step{
		scheduler: o.Scheduler, nodes: attempt.Brief.Nodes,
		options: slices.Concat(attempt.Brief.Srun, attempt.Config.Train.Srun), argv: []string{self, agentCommand},
	}
}

// orderOnSignal turns signals into orders. Only a second Ctrl-C kills, since schedulers repeat their TERM.
func orderOnSignal(signals <-chan os.Signal, grace time.Duration, orders chan<- link.Order, over <-chan struct{}) {
	for impatient := false; ; {
		var order link.Order
		select {
		case sig := <-signals:
			order = link.Order{Grace: grace, Delivered: sig == syscall.SIGTERM}
			if sig == syscall.SIGINT && impatient {
				order.Grace = 0
			}
			impatient = impatient || sig == syscall.SIGINT
		case <-over:
			return
		}
		select {
		case orders <- order:
		case <-over:
			return
		}
	}
}

// signalsAll asks the scheduler only if there is a save for its signals to disturb.
func signalsAll(scheduler Scheduler, config *launchfile.Config, note func(string)) (bool, error) {
	if config.Signal.Grace == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	all, err := scheduler.SignalsAll(ctx)
	if err != nil && config.Checkpoint != nil {
		return false, fmt.Errorf("cannot tell which processes get a signal when the job ends, so a save could be torn: %w; or train without a save on a signal, with signal: {grace: 0s}", err)
	}
	if all && config.Signal.Name != "TERM" {
		note(fmt.Sprintf("warning: on this cluster a preemption or cancel sends TERM to the workers themselves; to save then, they must handle TERM as well as %s", config.Signal.Name))
	}
	return all, nil
}
