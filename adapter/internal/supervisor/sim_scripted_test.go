package supervisor

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// scripted plays one chosen history, in which a plain command needs 100 s on a quick site. Its job starts within the
// first second.
func scripted(t *testing.T, adjust func(*sim), script ...plannedFault) *sim {
	t.Helper()
	s := newSim(0)
	s.kind, s.work.Command.Argv, s.work.Recovery.Checkpoints, s.work.Recovery.MaxJobs = plainCommand, nil, false, 2
	s.needed, s.timeLimit, s.queueWait, s.slow, s.faults = 100*time.Second, time.Hour, time.Second, false, script
	if adjust != nil {
		adjust(s)
	}
	if simulate(t, s); len(s.violations) > 0 {
		t.Fatal(s.story())
	}
	return s
}

// at plans the named fault for a time, and a length, in seconds.
func at(seconds float64, name string, length int) plannedFault {
	i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
	return plannedFault{faults[i], time.Duration(seconds * float64(time.Second)), time.Duration(length) * time.Second}
}

// when returns the time of the first line of the story whose format holds the text.
func (s *sim) when(t *testing.T, text string) time.Duration {
	t.Helper()
	i := slices.IndexFunc(s.trace, func(line traced) bool { return strings.Contains(line.format, text) })
	if i < 0 {
		t.Fatalf("nothing says %q:\n%s", text, s.story())
	}
	return s.trace[i].at
}

func TestAJobIsCancelledWhileItsFirstRecordCannotBeWritten(t *testing.T) {
	full := func(s *sim) { s.store.fullUntil = time.Now().Add(time.Hour) }
	s := scripted(t, full, at(20, "scancel", 0))
	if s.when(t, "exits") > 21*time.Second || len(s.attempts) > 0 || len(s.jobs) > 1 {
		t.Error(s.story())
	}
}

func TestASignalForTheProgramDoesNotWaitForASilentController(t *testing.T) {
	silence := plannedFault{fault{"silence", func(j *simJob, _ time.Duration) { extend(&j.offlineUntil, 12*time.Second) }}, 20 * time.Second, 0}
	signal := plannedFault{fault{"USR1", func(j *simJob, _ time.Duration) { j.signal(10) }}, 21 * time.Second, 0}
	if s := scripted(t, nil, silence, signal); s.when(t, "gets signal") > 22*time.Second {
		t.Error(s.story())
	}
}

func TestCONTLeadsToAQuestionAlthoughAnEarlierOneIsOpen(t *testing.T) {
	var before, after int
	step := func(seconds time.Duration, do func(*simJob)) plannedFault {
		return plannedFault{fault{"step", func(j *simJob, _ time.Duration) { do(j) }}, seconds * time.Second, 0}
	}
	s := scripted(t, nil,
		step(20, func(j *simJob) {
			before = j.questions
			extend(&j.offlineUntil, 3*time.Second)
			j.signal(syscall.SIGCONT)
		}),
		step(21, func(j *simJob) { j.signal(syscall.SIGCONT) }),
		step(40, func(j *simJob) { after = j.questions }))
	// The first question never reaches the controller.
	if after-before != 1 {
		t.Errorf("the second CONT led to %d questions:\n%s", after-before, s.story())
	}
}

func TestAHangingDiskDoesNotHoldUpARestart(t *testing.T) {
	retries := func(s *sim) { s.work.Recovery.Retries = 1 }
	s := scripted(t, retries, at(20, "the disk hangs", 300), at(21, "a worker crashes", 0))
	if len(s.attempts) != 2 || s.attempts[1].since.Sub(s.began) > 30*time.Second || !s.attempts[1].finished {
		t.Error(s.story())
	}
	if final := s.store.jobs()[0].Final; final == nil || final.Reason != "succeeded" {
		t.Errorf("the success was not recorded once the disk was back:\n%s", s.story())
	}
}

func TestAHangingDiskStopsNothingThoughAPollHangsWithIt(t *testing.T) {
	nfs := func(s *sim) { s.squeueNeedsDisk, s.needed = true, 5*time.Minute }
	poll := plannedFault{fault{"CONT", func(j *simJob, _ time.Duration) { j.signal(syscall.SIGCONT) }}, 21 * time.Second, 0}
	if s := scripted(t, nfs, at(20, "the disk hangs", 200), poll); len(s.attempts) != 1 || !s.attempts[0].finished {
		t.Error(s.story())
	}
}

func TestStepsThatWaitForTheControllerHaveNotHung(t *testing.T) {
	steps := func(s *sim) { s.kind = stepsWithLauncher }
	for start := 1.0; start < 7; start += 0.5 {
		if s := scripted(t, steps, at(start, "the controller is away", 90)); len(s.attempts) != 1 {
			t.Fatal(s.story())
		}
	}
}

func TestASuspendedAttemptCarriesOn(t *testing.T) {
	short := func(s *sim) { s.timeLimit, s.work.Signal.Grace = 2*time.Minute, 10*time.Second }
	for _, seconds := range []int{3, 40, 600} {
		if s := scripted(t, short, at(20, "suspension", seconds)); len(s.attempts) != 1 || !s.attempts[0].finished {
			t.Error(s.story())
		}
	}
}

func TestARunningJobAsksSlurmAtMostOnceAMinute(t *testing.T) {
	s := scripted(t, func(s *sim) { s.needed = 50 * time.Minute })
	// One question comes at the start and one at the end.
	if asked := s.jobs[0].questions - 2; asked > 50 || asked < 30 {
		t.Errorf("it asked %d times in 50 minutes", asked)
	}
}

func TestASuspensionPastTheOldLimitDoesNotNeedAQuickAnswer(t *testing.T) {
	short := func(s *sim) { s.timeLimit, s.work.Signal.Grace = 3*time.Minute, 10*time.Second }
	suspension := plannedFault{fault{"suspension, then silence", func(j *simJob, length time.Duration) {
		j.suspend(length)
		extend(&j.s.cluster.downUntil, length+30*time.Second)
	}}, 20 * time.Second, 10 * time.Minute}
	if s := scripted(t, short, suspension); len(s.attempts) != 1 || !s.attempts[0].finished {
		t.Error(s.story())
	}
}

func TestAJobThatIsItsOwnSuccessorStopsWhenItIsCutOff(t *testing.T) {
	refused := func(s *sim) {
		s.cluster.refusesUntil, s.slurmdTimeout, s.needed, s.work.Recovery.MaxJobs = time.Now().Add(time.Hour), 15*time.Second, 5*time.Minute, 5
	}
	// scripted fails if two attempts are alive at once.
	if s := scripted(t, refused, at(30, "the batch node is cut off from the disk too", 200)); len(s.attempts) != 2 {
		t.Error(s.story())
	}
}
