package supervisor_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/status"
	"dispatch-slurm/testdata/cluster"
)

// A world is where the fault cases run: fakeslurm with standin, or real Slurm with PyTorch.
type world struct {
	start cluster.Start
	// program returns the trainer's first words, and its checkpoint section. saves asks for one that saves on TERM.
	program func(c *cluster.Cluster, saves bool) (words, checkpoint string)
	digest  func(t *testing.T, saves bool) string
	steps   int
	// second scales the times that a case chooses.
	second time.Duration
	// lease is a line for recovery. On real Slurm the default stands, since the promised times depend on it.
	lease string
}

var fake = world{
	start: cluster.Fake, steps: 20, second: 100 * time.Millisecond, lease: "lease: 3s",
	program: func(*cluster.Cluster, bool) (string, string) {
		return "standin", `framework: generic, pattern: "checkpoint-{step}", complete: [done]`
	},
	digest: func(*testing.T, bool) string { return cluster.Digest(20) },
}

// A scene is one run on a cluster of its own.
type scene struct {
	*cluster.Cluster
	t     *testing.T
	w     world
	home  string // DISPATCH_HOME
	run   string
	saves bool
}

func (w world) scene(t *testing.T, options cluster.Options) *scene {
	if options.KillWait == 0 {
		options.KillWait = max(20*w.second, 10*time.Second) // or KILL races with the supervisor's last acts
	}
	c := w.start(t, options)
	return &scene{Cluster: c, t: t, w: w, home: c.Path(".dispatch")}
}

// training describes a launch job whose trainer works in out, and waits after step 12 for the file go if it is gated.
type training struct {
	resources, recovery, train, launch, job string
	flags                                   string
	gated, saves                            bool
}

func (s *scene) train(job training) {
	s.t.Helper()
	s.saves = job.saves
	words, checkpoint := s.w.program(s.Cluster, job.saves)
	steps := s.w.steps
	if job.saves {
		steps = 20 // it stands still at its gate, whereas ddp.py only slows down there
	}
	words += fmt.Sprintf(" --dir out --steps %d %s", steps, job.flags)
	if job.gated {
		words += " --wait 12:go"
	}
	if job.saves {
		words += " --save-on TERM --save-every 0"
	}
	command, _ := json.Marshal(strings.Fields(words))
	if !strings.Contains(job.resources, "nodes") {
		job.resources = "nodes: 2, " + job.resources
	}
	s.submit(fmt.Sprintf(`resources: {%s}
recovery: {%s}
env: {HF_HUB_OFFLINE: 1, OMP_NUM_THREADS: 1}
launch:
  train: {command: %s, procsPerNode: 1, %s}
  checkpoint: {root: out, resumeFlag: --resume, %s}
  %s
%s`, job.resources, strings.Trim(s.w.lease+", "+job.recovery, ", "), command, job.train, checkpoint, job.launch, job.job))
}

func (s *scene) submit(job string) {
	s.t.Helper()
	s.WriteFile("job.yaml", job)
	s.run = s.MustRun("dispatch", "submit", "job.yaml")
}

func (s *scene) unit() *status.Unit {
	s.t.Helper()
	var document struct{ Runs []status.Run }
	if err := json.Unmarshal([]byte(s.MustRun("dispatch", "status", s.run, "--json")), &document); err != nil {
		s.t.Fatal(err)
	}
	return document.Runs[0].Units[0]
}

// running waits for the record of the first attempt, which is written while the attempt runs.
func (s *scene) running() (unit *status.Unit) {
	s.t.Helper()
	s.Eventually("the attempt is recorded", func() bool { unit = s.unit(); return len(unit.Attempts) > 0 })
	return unit
}

func (s *scene) log() string { return s.ReadFile(s.logPath()) }

func (s *scene) logPath() string { return ".dispatch/runs/" + s.run + "/output.log" }

// protected waits until the trainer is at its gate, and its attempt and the standby are on record. It returns the rank's worker.
func (s *scene) protected(rank int) cluster.Worker {
	s.t.Helper()
	worker := s.WaitForWorker("out", rank, 12)
	s.standby()
	run, err := record.OpenRun(filepath.Join(s.home, "runs", s.run))
	if err != nil {
		s.t.Fatal(err)
	}
	s.Eventually("the attempt and the standby are on record", func() bool {
		jobs, _ := run.Jobs(record.Key{})
		return slices.ContainsFunc(jobs, func(job record.Job) bool {
			return job.SlurmNumber == worker.Job && job.Ending == nil && len(job.Attempts) > 0 && job.Standby != nil && job.Standby.Job != ""
		})
	})
	return worker
}

func (s *scene) standby() (id string) {
	s.t.Helper()
	s.Eventually("the standby is queued", func() bool {
		if pending := s.Jobs("PENDING"); len(pending) > 0 {
			id = pending[0]
		}
		return id != ""
	})
	return id
}

// successor waits for a worker of another attempt than old's, and opens the gate.
func (s *scene) successor(old cluster.Worker) (next cluster.Worker) {
	s.t.Helper()
	s.Eventually("workers run again", func() bool {
		workers := s.Workers("out")
		next = workers[len(workers)-1]
		return next.Attempt != old.Attempt
	})
	s.WriteFile("go", "")
	return next
}

// ends waits for the run, and checks its exit code, its state and the reasons of its attempts.
func (s *scene) ends(code int, state status.State, reasons ...string) *status.Unit {
	s.t.Helper()
	result := s.Run("dispatch", "wait", s.run)
	unit := s.unit()
	var got []string
	for _, attempt := range unit.Attempts {
		if attempt.Reason == nil {
			got = append(got, "no reason")
		} else {
			got = append(got, string(*attempt.Reason))
		}
	}
	if diff := cmp.Diff(reasons, got); diff != "" || result.Code != code || unit.State != state {
		s.t.Fatalf("the run is %s with code %d, want %s with %d: %s\n%s", unit.State, result.Code, state, code, unit.Message, diff)
	}
	return unit
}

// finishes checks that training ends as if nothing had happened, after attempts that ended for the given reasons.
func (s *scene) finishes(reasons ...string) *status.Unit {
	s.t.Helper()
	unit := s.ends(0, status.Succeeded, append(reasons, "succeeded")...)
	if got, want := s.Final("out").Digest, s.w.digest(s.t, s.saves); got != want {
		s.t.Errorf("the digest is %s, and %s without faults", got, want)
	}
	s.AssertNoOverlap("out")
	return unit
}

func (s *scene) contains(what, text string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			s.t.Errorf("%s lacks %q:\n%s", what, want, text)
		}
	}
}

func (s *scene) within(what string, since, at time.Time, limit time.Duration) {
	s.t.Helper()
	s.t.Logf("%s after %s", what, at.Sub(since).Round(100*time.Millisecond))
	if s.IsReal() && at.Sub(since) > limit {
		s.t.Errorf("%s after %s, which is more than %s", what, at.Sub(since), limit)
	}
}

type faultCase struct {
	name    string
	options func(w world) cluster.Options
	play    func(s *scene)
}

func (w world) play(t *testing.T, cases []faultCase, admit func(*testing.T)) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			admit(t)
			var options cluster.Options
			if c.options != nil {
				options = c.options(w)
			}
			s := w.scene(t, options)
			c.play(s)
			s.AssertClean()
		})
	}
}

func allCases() (cases []faultCase) {
	for _, group := range [][]faultCase{nodeCases, signalCases(), failureCases, cancelCases(), plainCases(), callCases, programCases} {
		cases = append(cases, group...)
	}
	return cases
}
