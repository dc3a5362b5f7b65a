package supervisor

// The simulation runs the real loop, in virtual time, against a model of Slurm (sim_slurm_test.go), of the disk
// (sim_disk_test.go) and of the nodes (sim_nodes_test.go). A seed chooses the job, the site, every delay and the faults
// (sim_faults_test.go). sim_checks_test.go says what must hold of every history.

import (
	"cmp"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/launcher/launchfile"
)

var (
	histories = flag.Int("histories", 5000, "how many histories to simulate")
	firstSeed = flag.Int("seed", 1, "the seed of the first history")
)

func TestSimulation(t *testing.T) {
	count, shards := *histories, runtime.GOMAXPROCS(0)
	if raceDetector && count == 5000 {
		count = 500 // each takes ten times as long
	}
	for shard := range shards {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+count; seed += shards {
				if s := simulate(t, newSim(seed)); len(s.violations) > 0 {
					t.Fatalf("seed %d: %s\n%s\nrepeat it with: make simulate HISTORIES=1 SEED=%[1]d",
						seed, strings.Join(s.violations, "; "), s.story())
				}
			}
		})
	}
}

// These seeds lie beyond the first 5,000, and each has shown a fault of the supervisor's. A change to the model gives
// them other histories.
func TestRareHistories(t *testing.T) {
	for _, seed := range []int{150611, 239642} {
		if s := simulate(t, newSim(seed)); len(s.violations) > 0 {
			t.Errorf("seed %d: %s\n%s", seed, strings.Join(s.violations, "; "), s.story())
		}
	}
}

func TestASeedRepeatsItsHistory(t *testing.T) {
	for seed := range 50 {
		if first, second := simulate(t, newSim(seed)).story(), simulate(t, newSim(seed)).story(); first != second {
			t.Fatalf("seed %d gave two histories:\n%s\n\n%s", seed, first, second)
		}
	}
}

// A supervisor that believes that its predecessor has stopped skips the wait for the lease.
func TestTheChecksCatchASupervisorThatDoesNotWait(t *testing.T) {
	for seed := range 5000 {
		s := newSim(seed)
		s.distort = func(job *record.Job) { job.Stopped = job.Start }
		if violations := simulate(t, s).violations; len(violations) > 0 && strings.Contains(violations[0], "two attempts are alive") {
			return
		}
	}
	t.Error("no history showed the overlap")
}

// sim is one unit's life. Whatever touches it holds mu, and never waits meanwhile.
type sim struct {
	mu    sync.Mutex
	seed  int
	began time.Time
	scenario

	jobs        []*simJob
	attempts    []*simTask
	cluster     simCluster
	store       simStore
	steering    simSteering
	news        simNews
	evaluations simEvaluations
	// saved is how much work the newest checkpoint holds, and savedAt when it was written.
	saved   time.Duration
	savedAt time.Time
	// The program fails as it starts until outageUntil, and whenever it has badNode.
	outageUntil time.Time
	badNode     string
	// cancelled is when the user cancelled the unit.
	cancelled time.Time
	// distort changes the records that supervisors read.
	distort func(*record.Job)

	// over is closed when no job is queued and no process is left.
	over       chan struct{}
	trace      []traced
	violations []string
}

// scenario is what a seed chooses before the history begins.
type scenario struct {
	work  plan.Work
	kind  commandKind
	nodes int
	// needed is how much work the program has to do, and saveEvery how often it saves by itself.
	needed, saveEvery, saveTime time.Duration

	timeLimit, killWait, graceTime, slurmdTimeout, queueWait time.Duration
	accounting                                               bool
	pace                                                     time.Duration
	// squeueNeedsDisk makes a question hang while the disk does, as on NFS.
	squeueNeedsDisk bool
	// slow makes one call in ten take seconds, so that answers overtake each other.
	slow   bool
	faults []plannedFault
}

type commandKind int

const (
	plainCommand commandKind = iota
	onlyLauncher
	scriptWithLauncher
	stepsWithLauncher
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newSim(seed int) *sim {
	r, second := rand.New(rand.NewPCG(uint64(seed), 0)), time.Second
	c := scenario{
		kind:   pick(r, plainCommand, plainCommand, onlyLauncher, onlyLauncher, scriptWithLauncher, stepsWithLauncher),
		needed: pick(r, 30*second, 100*second, 250*second), saveEvery: pick(r, 20*second, 70*second), saveTime: pick(r, second, 6*second),
		timeLimit: pick(r, 2*time.Minute, 4*time.Minute, time.Hour), killWait: pick(r, 10*second, 30*second),
		graceTime: pick(r, 0, 20*second), slurmdTimeout: pick(r, 15*second, 300*second),
		queueWait: pick(r, second, second, 40*second, 10*time.Minute), accounting: r.IntN(2) == 0, slow: r.IntN(3) == 0,
	}
	c.work.Signal = launchfile.Signal{Name: "TERM", Grace: pick(r, 10*second, 30*second)}
	c.work.Recovery = plan.Recovery{
		Retries: pick(r, 0, 1, 3), MaxJobs: pick(r, 1, 2, 5, 5), SpareNodes: pick(r, 0, 0, 1), Lease: 20 * second,
		HangTimeout: 45 * second, Checkpoints: c.kind != plainCommand,
	}
	c.work.Recovery.OutageWait = pick(r, 0, 2*time.Minute)
	if c.work.Recovery.Checkpoints && r.IntN(3) == 0 {
		c.work.Recovery.MaxJobs, c.work.Recovery.PreemptionsAreFree = 2, true
	}
	c.nodes = pick(r, 1, 2, 3) + c.work.Recovery.SpareNodes
	if c.kind == onlyLauncher {
		c.work.Command.Argv = []string{"launch", "train"}
	}
	c.faults = planFaults(r, c.needed)
	c.work.OnCheckpoint.Every = seed % 3
	c.work.Recovery.ContinueOn = pick(r, nil, nil, nil, nil, []string{"preempted", "node-lost"}, []string{"time-limit"})
	c.work.Recovery.Checkpoints = c.work.Recovery.Checkpoints || r.IntN(2) == 0
	if seed%4 == 3 {
		c.work.Recovery.HangTimeout, c.work.Recovery.StallAfter = 0, 10*second
		c.timeLimit = min(c.timeLimit, 10*time.Minute) // a hang with no save lasts as long
	}
	if policy := &c.work.Recovery; policy.SpareNodes == 0 && policy.Retries > 0 && c.nodes > 1 && r.IntN(2) == 0 {
		policy.MinNodes = 1 + r.IntN(c.nodes-1)
	}
	return &sim{seed: seed, scenario: c}
}

// simulate plays a history to its end, and checks it.
func simulate(t *testing.T, s *sim) *sim {
	synctest.Test(t, func(*testing.T) {
		s.began, s.over = time.Now(), make(chan struct{})
		s.store.records, s.store.requests = map[record.Turn]*record.Job{}, map[record.Turn][]record.Request{}
		s.locked(func() {
			s.submit(record.Turn{Round: 1, Number: 1}, nil)
			for _, fault := range s.faults {
				s.after(fault.at, func() { s.deal(fault) })
			}
		})
		select {
		case <-s.over:
		case <-time.After(24 * time.Hour):
			s.locked(func() { s.violate("the history does not end") })
		}
		s.locked(func() {
			s.checkOutcome()
			for _, job := range s.jobs {
				job.killSupervisor()
			}
		})
	})
	return s
}

func (s *sim) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// after changes the model later.
func (s *sim) after(d time.Duration, do func()) { time.AfterFunc(d, func() { s.locked(do) }) }

// roll returns a number that depends on the seed, the time and what it is for. Unlike a shared generator's, it does
// not depend on the order in which goroutines get to run.
func (s *sim) roll(what string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(what))
	return rand.NewPCG(uint64(s.seed)^h.Sum64(), uint64(time.Now().UnixNano())).Uint64()
}

// upTo returns a delay to the nanosecond, so that hardly any two things happen at once.
func (s *sim) upTo(most time.Duration, what string) time.Duration {
	return 1 + time.Duration(s.roll(what)%uint64(most))
}

// latency is upTo for a call, which on a slow site sometimes takes far longer.
func (s *sim) latency(usual time.Duration, what string) time.Duration {
	if s.slow && s.roll("slow"+what)%10 == 0 {
		usual = 4 * time.Second
	}
	return s.upTo(usual, what)
}

// checkOver closes over when nothing is left.
func (s *sim) checkOver() {
	busy := slices.ContainsFunc(s.jobs, func(j *simJob) bool { return !j.Ended() || j.alive }) ||
		slices.ContainsFunc(s.attempts, func(t *simTask) bool { return t.alive })
	select {
	case <-s.over:
	default:
		if !busy {
			close(s.over)
		}
	}
}

type traced struct {
	at     time.Duration
	format string
	args   []any
}

func (s *sim) note(format string, args ...any) {
	s.trace = append(s.trace, traced{time.Since(s.began), format, args})
}

func (s *sim) violate(format string, args ...any) {
	s.note("VIOLATION: "+format, args...)
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

func (s *sim) story() string {
	lines := []string{fmt.Sprintf(
		"kind %d on %d nodes, %+v, grace %s; needs %s; limit %s, KillWait %s, GraceTime %s, SlurmdTimeout %s, queue %s, accounting %t",
		s.kind, s.nodes, s.work.Recovery, s.work.Signal.Grace, s.needed, s.timeLimit, s.killWait, s.graceTime, s.slurmdTimeout, s.queueWait, s.accounting)}
	slices.SortStableFunc(s.trace, func(a, b traced) int { return cmp.Or(cmp.Compare(a.at, b.at), strings.Compare(a.format, b.format)) })
	for _, t := range s.trace {
		lines = append(lines, fmt.Sprintf("%9.3f  ", t.at.Seconds())+fmt.Sprintf(t.format, t.args...))
	}
	return strings.Join(lines, "\n")
}
