// Package worker runs one node's share of an attempt: it starts the processes, signals them, reports
// how they end, and leaves nothing running.
package worker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"dispatch-slurm/launcher/internal/gpu"
	"dispatch-slurm/launcher/internal/output"
	"dispatch-slurm/launcher/internal/proc"
	"dispatch-slurm/launcher/internal/runner"
	"dispatch-slurm/launcher/internal/wire"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/progress"
	"dispatch-slurm/launcher/usage"
)

// killPatience is how long a killed process may take to go. Freeing a large GPU's memory takes many seconds.
const killPatience = time.Minute

// Host is what the scheduler knows about this node.
type Host struct {
	Name string
	CPUs int
	// Whole says that no scheduler shares the machine out.
	Whole bool
	// CheckShare, if set, says whether the agent got all that the job has here.
	CheckShare func() (warning string, err error)
	// Environment adapts the agent's environment for one process.
	Environment func(env []string, process runner.Process, start wire.Start) []string
}

// Crew is the workers of one node. None of its methods but Release waits for a process or a disk.
type Crew struct {
	host     Host
	console  io.Writer
	welcome  wire.Welcome
	report   func(wire.Up)
	memory   *Memory
	devices  gpu.Devices
	monitor  atomic.Pointer[gpu.Monitor]
	recorder atomic.Pointer[usage.Recorder]
	samples  atomic.Pointer[samples]

	// starting is held while processes are being started, which a hanging file system can prolong.
	starting sync.Mutex
	// dumping is held until the stacks are saved, which may be after their workers have ended.
	dumping sync.Mutex
	workers atomic.Pointer[[]*worker]
	running sync.WaitGroup
	saving  atomic.Bool
	killed  atomic.Bool
	finish  sync.Once
}

// NewCrew returns a Crew whose output goes to console.
func NewCrew(host Host, console io.Writer) *Crew {
	c := &Crew{host: host, console: console}
	c.workers.Store(new([]*worker))
	return c
}

// Inspect reports Ready or a Problem. Everything that the Crew has to say later goes to report too.
func (c *Crew) Inspect(welcome wire.Welcome, report func(wire.Up)) {
	c.welcome, c.report, c.memory = welcome, report, WatchMemory()
	go func() {
		ready, problem := c.inspect()
		if problem != nil {
			report(wire.Up{Problem: problem})
			return
		}
		report(wire.Up{Ready: &ready})
	}()
}

// Start reports Started or a Problem, an Exit for each process, and then Done.
func (c *Crew) Start(start wire.Start) {
	c.starting.Lock()
	go func() {
		problem := c.startAll(start)
		c.starting.Unlock()
		if problem != nil {
			c.report(wire.Up{Problem: problem})
			c.Kill()
			return
		}
		c.report(wire.Up{Started: true})
		go c.reapOrphans()
		c.keepSendingSamples()
		c.finish.Do(c.sweep)
	}()
}

func (c *Crew) startAll(start wire.Start) *wire.Problem {
	how, gloo := runner.Named(start.Job.Runner), glooInterface(start)
	c.record()
	samples := c.newSamples(start.Job.Nodes)
	c.samples.Store(samples)
	for _, process := range how.Processes(start.Job, start.Place) {
		if c.killed.Load() {
			break
		}
		process.Defaults = append(process.Defaults, gloo...)
		w := &worker{Process: process, crew: c, nested: how.Nested}
		w.progress = progress.NewReader(samples.parser, process.Rank, samples.collector)
		if err := w.start(start); err != nil {
			return c.startProblem(process.Argv[0], err)
		}
		c.workers.Store(new(append(slices.Clone(*c.workers.Load()), w)))
		c.running.Go(w.wait)
	}
	return nil
}

func (c *Crew) startProblem(program string, err error) *wire.Problem {
	problem := &wire.Problem{Reason: link.ReasonForNoStart(err), Code: 126}
	advice := err.Error()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		problem.Code, advice = 127, "it is not on PATH; check its name, and that its environment is activated"
	case errors.Is(err, fs.ErrNotExist):
		problem.Code, advice = 127, "it, or the interpreter in its #! line, does not exist there"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC):
		advice = "it is not an executable program; name its interpreter first, as in [python, train.py]"
	}
	problem.Message = fmt.Sprintf("cannot run %q on %s: %s", program, c.host.Name, advice)
	return problem
}

func (c *Crew) environment(process runner.Process, start wire.Start) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == wire.InvitationVariable || name == link.AddressVariable
	})
	// Of two entries with one name, os/exec keeps the later.
	env := slices.Concat(process.Defaults, c.host.Environment(inherited, process, start), process.Env)
	if process.Device != "" {
		env = append(env, c.devices.Only(process.Local)...)
	}
	return env
}

func (c *Crew) path(format string, rank int) string {
	if c.welcome.Dir == "" {
		return ""
	}
	return filepath.Join(c.welcome.Dir, fmt.Sprintf(format, rank))
}

// awaited reports whether a worker's own goroutine will collect pid.
func (c *Crew) awaited(pid int) bool {
	return slices.ContainsFunc(*c.workers.Load(), func(w *worker) bool { return w.pid == pid && !w.ended.Load() })
}

func (c *Crew) reapOrphans() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	for range ended {
		time.Sleep(5 * time.Second)
		proc.Reap(c.awaited)
	}
}

// Save tells the Crew that the grace has begun, and if send is true gives each worker the save signal.
func (c *Crew) Save(send bool) {
	c.saving.Store(true)
	if !send {
		return
	}
	go func() {
		c.starting.Lock()
		defer c.starting.Unlock()
		table := proc.Snapshot()
		for _, w := range *c.workers.Load() {
			w.signal(table, c.welcome.Signal)
		}
	}()
}

// Hold stops every process, or with false continues them.
func (c *Crew) Hold(stop bool) { proc.Hold(stop) }

// Kill kills every process, and reports Done when they have gone.
func (c *Crew) Kill() {
	c.killed.Store(true)
	kill := func() {
		table := sync.OnceValue(proc.Snapshot)
		for _, w := range *c.workers.Load() {
			w.kill(table)
		}
	}
	kill()
	go c.finish.Do(func() {
		output.Within(killPatience, func() {
			c.starting.Lock()
			defer c.starting.Unlock()
			kill()
			c.running.Wait()
		})
		c.sweep()
	})
}

func (c *Crew) sweep() {
	c.dumping.Lock()
	defer c.dumping.Unlock()
	for _, w := range *c.workers.Load() {
		// An ended worker's id may be another's by now. On Linux, Sweep finds what it left.
		if runtime.GOOS != "linux" || !w.ended.Load() {
			_ = syscall.Kill(-w.pid, syscall.SIGKILL)
		}
	}
	c.checkGPUs()
	if left := proc.Sweep(killPatience, c.awaited); len(left) > 0 {
		c.report(wire.Up{Problem: &wire.Problem{Reason: link.NodeLost, Code: 75,
			Message: fmt.Sprintf("process %d (%s) on %s does not die when killed", left[0].PID, left[0].Name, c.host.Name)}})
	}
	c.sendSamples((*progress.Reader).Close)
	c.report(wire.Up{Done: true})
}

// LastOutput returns when a worker last printed, or zero.
func (c *Crew) LastOutput() time.Time {
	var latest time.Time
	for _, w := range *c.workers.Load() {
		if last, _ := w.stream.Times(); last.After(latest) {
			latest = last
		}
	}
	return latest
}

// Release writes the output that is left.
func (c *Crew) Release(release wire.Release) {
	var closing sync.WaitGroup
	for _, w := range *c.workers.Load() {
		closing.Go(func() { w.stream.Close(release.Failed && w.Rank != release.Blamed) })
	}
	if recorder := c.recorder.Load(); recorder != nil {
		_ = recorder.Stop(time.Second)
	}
	closing.Wait()
}
