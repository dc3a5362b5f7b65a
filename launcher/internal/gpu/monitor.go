package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"dispatch-slurm/launcher/usage"
)

// The values of Health.
const (
	OK     = "ok"
	Absent = "absent"
	Off    = "off"
	Faulty = "faulty"
)

const (
	// self runs this very binary, even if its file has been replaced.
	self = "/proc/self/exe"
	// timeoutVariable sets how long a driver call may take, and how long memory may go on draining.
	timeoutVariable = "DISPATCH_GPU_TIMEOUT"
	defaultTimeout  = 30 * time.Second
	// crashPause is the time between tries of a driver that keeps crashing.
	crashPause = time.Minute
)

// ErrRequired is wrapped by the error for a node that cannot give the check that gpu.health
// requires. That is bad configuration. The message names NVML, and leaves the node to the caller.
var ErrRequired = errors.New("gpu.health is required")

// Options configures a Monitor.
type Options struct {
	Devices Devices
	// Health is gpu.health: off, optional or required.
	Health string
	// Restart says that an earlier attempt may have used these GPUs, so that Start waits while the
	// memory in use on them is falling.
	Restart bool
	// Probe is a command that calls Serve. Default: this binary with ProbeCommand. A test binary that
	// makes devices visible must set it, or handle that argument in TestMain.
	Probe []string

	timeout, drain, interval time.Duration
}

// Monitor watches a node's GPUs during one attempt. Its methods are safe for concurrent use.
type Monitor struct {
	options  Options
	findings chan Finding
	checks   chan chan struct{}
	cancel   context.CancelFunc
	done     chan struct{} // closed when nothing is being watched

	// Start and then watch own these.
	probe *probe
	// watchable says that there is a driver to ask, and no fault yet.
	watchable bool

	mutex    sync.Mutex
	examiner *examiner
	health   string
	fault    *Finding
	samples  []usage.GPUSample
	pid      int
}

// Start checks the GPUs, and goes on watching them until Close or the first fault. A fault that it
// finds is not an error: see Fault. The error wraps ErrRequired, or is ctx's, which only governs
// Start itself.
//
// Without NVIDIA devices it returns at once and starts nothing, unless the check is required.
// Otherwise it takes as long as the driver does to start, and a minute if the driver hangs.
// A driver that hangs is then a fault if the check is required, and otherwise a suspicion.
func Start(ctx context.Context, options Options) (*Monitor, error) {
	setting := os.Getenv(timeoutVariable)
	timeout, _ := time.ParseDuration(setting)
	options.timeout = cmp.Or(options.timeout, max(timeout, 0), defaultTimeout)
	options.drain = cmp.Or(options.drain, options.timeout)
	if options.Probe == nil {
		options.Probe = []string{self, ProbeCommand}
	}
	watching, cancel := context.WithCancel(context.Background())
	m := &Monitor{
		options: options, examiner: newExaminer(options.Health == "required"), cancel: cancel, health: Absent,
		findings: make(chan Finding, 64), checks: make(chan chan struct{}), done: make(chan struct{}),
	}
	if setting != "" && timeout <= 0 {
		m.report(Finding{Message: fmt.Sprintf("%s=%q is not a duration such as 2m; using %v", timeoutVariable, setting, options.timeout)})
	}
	err := m.begin(ctx)
	m.examiner.started = true
	if err != nil || !m.watchable {
		cancel()
		m.dropProbe()
		close(m.done)
	} else {
		go m.watch(watching)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Monitor) begin(ctx context.Context) error {
	devices, required := m.options.Devices, m.options.Health == "required"
	var r reading
	switch {
	case m.options.Health == "off":
		m.health = Off
		return nil
	case !required && (devices.AMD || len(devices.IDs) == 0):
		return nil
	case devices.AMD:
		r.Absent = "NVML cannot check AMD's GPUs"
	case len(devices.IDs) == 0 && !devices.unrestricted:
		r.Absent = "NVML has no GPU to check, since " + cudaVariable + " names none"
	default:
		r = m.read(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case r.Absent != "" && required:
		return fmt.Errorf("%w, but %s; ask for nodes with NVIDIA GPUs, or set gpu: {health: optional}", ErrRequired, r.Absent)
	}
	m.absorb(r)
	if m.options.Restart {
		return m.awaitDrain(ctx, r)
	}
	return nil
}

// awaitDrain waits while the memory in use is falling. r is the latest reading.
func (m *Monitor) awaitDrain(ctx context.Context, r reading) error {
	var memory drain
	deadline := time.Now().Add(m.options.drain)
	for m.watchable && memory.falling(r, time.Now()) && time.Now().Before(deadline) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
		r = m.read(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		m.absorb(r)
	}
	if occupied := r.occupied(); len(occupied) > 0 && m.watchable {
		m.report(Finding{Message: fmt.Sprintf("%s still has %.1f GiB in use; starting all the same",
			occupied[0].label(), *occupied[0].Sample.Memory/(1<<30))})
	}
	return nil
}

func (m *Monitor) watch(ctx context.Context) {
	defer close(m.done)
	defer m.dropProbe()
	started := time.Now()
	for m.watchable {
		interval := crashPause
		if m.probe != nil {
			// A short job gets some samples too.
			interval = min(m.probe.interval, time.Second+time.Since(started)/10)
		}
		var asked chan struct{}
		select {
		case <-time.After(cmp.Or(m.options.interval, interval)):
		case asked = <-m.checks:
		case <-ctx.Done():
			return
		}
		r := m.read(ctx)
		if ctx.Err() != nil {
			return
		}
		m.absorb(r)
		if asked != nil {
			close(asked)
		}
	}
}

// read gets a reading, with a new probe if need be. The probe's own troubles become part of it.
func (m *Monitor) read(ctx context.Context) reading {
	crash, kills := "", 0
	for {
		if m.probe == nil {
			p, err := startProbe(slices.Concat(m.options.Probe, m.options.Devices.IDs))
			if err != nil {
				return reading{Absent: fmt.Sprintf("the process that calls NVML cannot start (%v)", err)}
			}
			m.setProbe(p)
		}
		r, err := m.probe.read(ctx, m.options.timeout)
		greeted := m.probe.greeted
		if err == nil {
			r.Crash = crash
			return r
		}
		if errors.Is(err, errSilent) && greeted {
			// The probe is kept. A new one would wait behind the same call, and lose the Xids that this one holds.
			return reading{Unanswered: fmt.Sprintf("the GPU driver is slow or hangs: NVML gave %v", err)}
		}
		m.dropProbe()
		switch {
		case ctx.Err() != nil:
			return reading{}
		case errors.Is(err, errKilled) && kills < 2:
			kills++
		case errors.Is(err, errKilled), !greeted:
			return reading{Absent: fmt.Sprintf("the process that calls NVML does not run (%v)", err)}
		case crash != "":
			return reading{Unanswered: fmt.Sprintf("the GPU driver keeps crashing in NVML (%v)", err)}
		default:
			crash = err.Error()
		}
	}
}

func (m *Monitor) setProbe(p *probe) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.probe, m.pid = p, 0
	if p != nil {
		m.pid = p.process.Pid
	}
}

func (m *Monitor) dropProbe() {
	if m.probe != nil {
		m.probe.abandon()
		m.setProbe(nil)
	}
}

func (m *Monitor) absorb(r reading) {
	var samples []usage.GPUSample
	for _, d := range r.Devices {
		if d.Sample.UUID != "" {
			samples = append(samples, d.Sample)
		}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.samples, m.watchable = samples, r.Absent == ""
	if r.Absent != "" {
		m.health = Absent
		m.report(Finding{Message: "the GPUs are not being checked: " + r.Absent})
	} else if !r.troubled() {
		m.health = OK
	}
	for _, finding := range m.examiner.examine(r, time.Now()) {
		m.report(finding)
		if finding.Fault {
			m.health, m.fault, m.samples, m.watchable = Faulty, &finding, nil, false
		}
	}
}

// report never blocks, and keeps the last place in the channel for the fault.
func (m *Monitor) report(finding Finding) {
	if finding.Fault || len(m.findings) < cap(m.findings)-1 {
		m.findings <- finding
	}
}

// Findings delivers every finding, including those of Start and Check. At most one is a Fault, and it
// is the last. The channel is never closed.
func (m *Monitor) Findings() <-chan Finding { return m.findings }

// Check takes a reading now, and returns Fault. It is for when a worker has failed, and takes
// milliseconds unless the driver hangs; if ctx ends first it returns what was known before.
func (m *Monitor) Check(ctx context.Context) *Finding {
	answered := make(chan struct{})
	for checks := m.checks; ; checks = nil {
		select {
		case checks <- answered:
			continue
		case <-answered:
		case <-m.done:
		case <-ctx.Done():
		}
		return m.Fault()
	}
}

// Fault returns the finding that condemned the node, or nil.
func (m *Monitor) Fault() *Finding {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.fault
}

// Suspicion returns a sign of trouble that healthy nodes show too, such as a repeated Xid or a silent driver,
// or "". It is a fault only if the workers have failed as well.
func (m *Monitor) Suspicion() string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.examiner.suspicion(time.Now())
}

// Health returns OK, Absent, Off or Faulty. It is Absent until the driver has given a reading.
func (m *Monitor) Health() string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.health
}

// Samples returns the latest readings without blocking. It suits usage.Options.GPUs.
func (m *Monitor) Samples() []usage.GPUSample {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.samples
}

// PID returns the probe's process id, or 0. An agent that kills its descendants should spare the
// probe until after Check, or lose the Xids that it has collected. It may reap the probe.
func (m *Monitor) PID() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.pid
}

// Close stops the watch. It does not wait for the probe, which also ends by itself when the agent dies.
func (m *Monitor) Close() {
	m.cancel()
	<-m.done
}
