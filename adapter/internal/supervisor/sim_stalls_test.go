package supervisor

import (
	"strings"
	"testing"
	"time"

	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/run/recovery"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
	"dispatch-slurm/launcher/stacks"
)

// TakeStacks finds a program that works somewhere else each time, and one that is stuck always on the same line.
func (t *simTask) TakeStacks(saves []link.Checkpoint) (taken event.StacksTaken) {
	s := t.j.s
	if taken.Err = (simNodes{t.j}).request("stacks", func() {}); taken.Err != nil {
		return taken
	}
	s.locked(func() {
		taken.Look.Time, taken.HasSave = time.Now(), len(saves) > 0
		node := stacks.Node{Name: t.Brief.Nodes[0]}
		if t.alive {
			node.Programs = []stacks.Program{{Node: node.Name, Rank: new(0), Stack: stacks.Stack{{File: "train.py", Line: 1}}}}
			node.Meters = []stacks.Meter{{PID: 1, Sum: 1, Restless: !t.stuck}}
		}
		taken.Look.Nodes = []stacks.Node{node}
		if len(t.j.deadNodes) > 0 {
			taken.Look.Silent = t.j.deadNodes[:1]
		}
	})
	return taken
}

func wasJudgedHung(attempt record.Attempt) bool {
	return attempt.Ending != nil && attempt.Ending.Reason == record.Hung && attempt.Ending.Cause == record.Stalled
}

// stalling plays a history in which a launcher saves every 20 s, and returns its attempts.
func stalling(t *testing.T, script ...plannedFault) (*sim, []record.Attempt) {
	s := scripted(t, func(s *sim) {
		s.kind, s.work.Command.Argv, s.saveEvery = onlyLauncher, []string{"launch", "train"}, 20*time.Second
		policy := &s.work.Recovery
		policy.Checkpoints, policy.Retries, policy.HangTimeout, policy.StallAfter = true, 1, 0, 10*time.Second
	}, script...)
	return s, recovery.Attempts(s.store.jobs())
}

func TestHangsAtOnePlaceGetLongerAndSpendNoRetry(t *testing.T) {
	const hang = "the workers hang"
	s, attempts := stalling(t, at(35, hang, 0), at(105, hang, 0), at(235, hang, 0))
	if len(attempts) != 4 || attempts[3].Ending.Reason != record.Succeeded {
		t.Fatal(s.story())
	}
	for i, attempt := range attempts[:3] {
		want, took := time.Minute<<i, attempt.Ending.Time.Sub(s.attempts[i].stuckAt)
		if !wasJudgedHung(attempt) || took < want || took > want+3*time.Second {
			t.Errorf("attempt %d ended after %v, and should after %v: %+v", i+1, took, want, attempt.Ending)
		}
	}
}

func TestASuspensionIsNoStallAndNoPause(t *testing.T) {
	if s, attempts := stalling(t, at(35, "suspension", 600)); len(attempts) != 1 || attempts[0].Pauses.Starting > 5*time.Second {
		t.Errorf("%+v\n%s", attempts, s.story())
	}
}

func TestNoHangIsFoundWhileTheStacksCannotBeTaken(t *testing.T) {
	s, attempts := stalling(t, at(34, "the controller is away", 300), at(35, "the workers hang", 0))
	if !wasJudgedHung(attempts[0]) || attempts[0].Ending.Time.Sub(s.began) < 374*time.Second {
		t.Errorf("%+v\n%s", attempts[0].Ending, s.story())
	}
}

func TestAStallOutlivesTheLastWordsOfItsProgram(t *testing.T) {
	complains := plannedFault{fault{"NCCL's watchdog speaks", func(j *simJob, _ time.Duration) { j.task.stuckAt = time.Now() }}, 70 * time.Second, 0}
	s, attempts := stalling(t, at(35, "the workers hang", 0), complains, at(75, "a worker crashes", 0))
	first := attempts[0]
	if first.Ending.Reason != record.WorkerFailed || first.Stall == nil || !strings.Contains(first.Stall.Message, "train.py:1") || first.Pauses.Starting > 5*time.Second {
		t.Errorf("%+v\n%s", first, s.story())
	}
}
